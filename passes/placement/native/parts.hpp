// Cuts a problem into parts that can be solved one at a time without losing any height.
#pragma once

#include "problem.hpp"

namespace placement {

struct Part {
  std::vector<Index> members;  // Sorted by `begin`.
  Bytes base;                  // The offset that the part's own offsets start from.
};

// Where no buffer crosses a moment, the two sides are independent. A buffer that is live
// throughout can go at the bottom, after which the rest may come apart too. Such buffers are in
// no part, and get their `offsets` here.
std::vector<Part> split_into_parts(const Problem& problem, Offsets& offsets);

// Makes a problem of some of another's buffers and the overlaps among them, in the order added.
class Excerpt {
 public:
  explicit Excerpt(const Problem& whole) : whole_(whole), indices_(whole.size(), kAbsent) {}

  void add(Index b, Bytes pin);
  // Adds a pinned rectangle that is no buffer of the whole.
  void add_block(const Piece& block);
  // Leaves the excerpt empty, for another use.
  Problem build();

 private:
  static constexpr Index kAbsent = -1;

  const Problem& whole_;
  ProblemBuilder builder_;
  std::vector<Index> indices_, added_;
};

}  // namespace placement
