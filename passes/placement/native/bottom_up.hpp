// The second greedy family: always place a buffer that can sit lowest.
#pragma once

#include <optional>

#include "effort.hpp"
#include "problem.hpp"

namespace placement {

// Finds the most urgent unplaced buffer whose lifetime lies within a range: a k-d tree over
// the points (begin, end).
class Waiting {
 public:
  static constexpr Index kNone = std::numeric_limits<Index>::max();

  Waiting(const Problem& problem, Effort& effort);
  // Makes every unpinned buffer wait again. A buffer's rank is its position in `order`.
  void reset(const std::vector<Index>& order);
  // Removes the buffer of lowest rank within [begin, end), and returns it or kNone.
  Index take_within(Index begin, Index end);

 private:
  struct Point {
    Index begin, end, buffer, rank;
  };
  // What is known of the waiting points under a node.
  struct Summary {
    Index latest_begin = -1, earliest_end = kNone;
    Index rank = kNone, point = 0;  // The most urgent.
  };

  void split(Index first, Index width, bool by_begin);
  void summarise(Index node);
  void find(Index node, Index begin, Index end, Summary& best);

  Effort& effort_;
  Index problem_size_;
  std::vector<Point> points_;
  std::vector<Summary> nodes_;
  Index leaves_ = 1;
};

// Takes near-linear time on any problem. It sees each buffer as a full rectangle and starts
// above all pins, so where there are pins, gaps or overlaps it is valid but wasteful.
class BottomUp {
 public:
  BottomUp(const Problem& problem, Effort& effort);

  // Among buffers that can sit equally low, the earliest in `order` goes first. Gives nothing
  // if the effort runs out, unless it `must_finish`.
  std::optional<Offsets> pack(const std::vector<Index>& order, bool must_finish = false);

 private:
  const Problem& problem_;
  Effort& effort_;
  Waiting waiting_;
};

}  // namespace placement
