// Orders in which to take the buffers. No one of them is best on all problems.
#pragma once

#include <numeric>

#include "problem.hpp"

namespace placement {

// The indices below `size`, by descending key(index), and then by index.
template <class Key>
std::vector<Index> descending(Index size, Key key) {
  std::vector<std::pair<decltype(key(0)), Index>> keyed;
  keyed.reserve(size);
  for (Index i = 0; i < size; ++i) keyed.emplace_back(key(i), i);
  std::stable_sort(keyed.begin(), keyed.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Index> order;
  order.reserve(size);
  for (const auto& entry : keyed) order.push_back(entry.second);
  return order;
}

enum class Priority { kLongest, kLargestThenEarliest, kLargestThenLatest, kLargestThenLongest, kArea, kLatestEnd };

inline std::vector<Index> order_by(const Problem& problem, Priority priority) {
  return descending(problem.size(), [&](Index b) -> std::pair<double, double> {
    const Buffer& buffer = problem.buffers[b];
    const double size = static_cast<double>(buffer.size), length = buffer.end - buffer.begin;
    switch (priority) {
      case Priority::kLongest: return {length, size};
      case Priority::kLargestThenEarliest: return {size, -buffer.begin};
      case Priority::kLargestThenLatest: return {size, buffer.end};
      case Priority::kLargestThenLongest: return {size, length};
      case Priority::kArea: return {size * length, size};
      case Priority::kLatestEnd: return {buffer.end, length};
    }
    return {};
  });
}

}  // namespace placement
