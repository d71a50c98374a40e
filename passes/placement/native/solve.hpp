// Runs the algorithms in turn, and keeps the best placement and the best bound.
#pragma once

#include <functional>

#include "effort.hpp"
#include "problem.hpp"

namespace placement {

struct Request {
  Bytes capacity = 0;  // Stop at this height or below; negative to minimise.
  Steps steps = kUnlimited;
  double seconds = std::numeric_limits<double>::infinity();
  std::uint64_t seed = 0;
  // Gets the best height and the bound about ten times a second. It may throw.
  std::function<void(Bytes, Bytes)> progress = [](Bytes, Bytes) {};
};

struct Solution {
  Offsets offsets;
  Bytes height = kInfinity;
  Bytes bound = 0;  // Proved: no placement is lower.
  Steps steps = 0;  // Spent after the greedy start.
};

// Throws PinConflict. `bound` is a height that is of no use to go below.
Solution solve(const Problem& problem, Bytes bound, const Request& request);

}  // namespace placement
