#pragma once

#include <numeric>

#include "problem.hpp"

namespace placement {

// A set of buffers that lists those live in a range of sections, in linear memory.
class LifetimeIndex {
 public:
  explicit LifetimeIndex(const Problem& problem)
      : buffers_(problem.buffers), by_begin_(problem.size()), leaf_of_(problem.size()) {
    std::iota(by_begin_.begin(), by_begin_.end(), 0);
    std::stable_sort(by_begin_.begin(), by_begin_.end(),
                     [&](Index a, Index b) { return buffers_[a].begin < buffers_[b].begin; });
    while (leaves_ < problem.size()) leaves_ *= 2;
    for (Index i = 0; i < problem.size(); ++i) leaf_of_[by_begin_[i]] = leaves_ + i;
    latest_end_.assign(2 * leaves_, 0);
  }

  void insert(Index b) { set(leaf_of_[b], buffers_[b].end); }
  void erase(Index b) { set(leaf_of_[b], 0); }

  template <class Visit>
  void for_each_live(Index begin, Index end, Visit visit) const {
    descend(1, 0, leaves_, begin, end, visit);
  }

 private:
  void set(Index node, Index end) {
    for (; node > 0 && latest_end_[node] != end; node /= 2) {
      latest_end_[node] = end;
      end = std::max(end, latest_end_[node ^ 1]);
    }
  }

  template <class Visit>
  void descend(Index node, Index first, Index width, Index begin, Index end, Visit& visit) const {
    if (latest_end_[node] <= begin || buffers_[by_begin_[first]].begin >= end) return;
    if (width == 1) return visit(by_begin_[first]);
    descend(2 * node, first, width / 2, begin, end, visit);
    descend(2 * node + 1, first + width / 2, width / 2, begin, end, visit);
  }

  const std::vector<Buffer>& buffers_;
  std::vector<Index> by_begin_, leaf_of_;
  std::vector<Index> latest_end_;  // A binary tree over by_begin_; 0 where it holds no buffer.
  Index leaves_ = 1;
};

}  // namespace placement
