#include "solve.hpp"

#include "bottom_up.hpp"
#include "bound.hpp"
#include "fit.hpp"
#include "order.hpp"

namespace placement {

Solution solve(const Problem& problem, Bytes bound, const Request& request) {
  Solution best;
  best.bound = std::max(bound, lower_bound(problem));
  Effort effort(request.seconds, [&] { request.progress(best.height, best.bound); });
  Fitter fitter(problem, effort);
  if (problem.has_pins) {
    if (const auto conflict = fitter.find_pin_conflict()) throw *conflict;
  }
  const auto offer = [&](std::optional<Offsets> offsets) {
    if (offsets && problem.height(*offsets) < best.height) {
      best.height = problem.height(*offsets);
      best.offsets = std::move(*offsets);
    }
    return best.height <= std::max(best.bound, request.capacity);
  };
  BottomUp bottom_up(problem, effort);
  if (offer(bottom_up.pack(order_by(problem, Priority::kLongest), true))) return best;
  effort.limit_to(300'000'000);
  for (const Priority priority :
       {Priority::kLargestThenEarliest, Priority::kLargestThenLatest, Priority::kLargestThenLongest,
        Priority::kArea, Priority::kLatestEnd}) {
    const std::vector<Index> order = order_by(problem, priority);
    if (offer(fitter.fit(order, Hole::kLowest)) || offer(fitter.fit(order, Hole::kTightest)) ||
        offer(bottom_up.pack(order))) {
      break;
    }
  }
  return best;
}

}  // namespace placement
