#include "exact.hpp"

#include "precedence_search.hpp"
#include "valley_search.hpp"

namespace placement {
namespace {

// A node of the valley search takes time in proportion to the problem's size.
constexpr Index kMostForValleys = 6000;

}  // namespace

std::unique_ptr<ExactSearch> make_search(const Problem& problem, Effort& effort, Random& random) {
  if (problem.rectangular) {
    if (problem.size() > kMostForValleys) return nullptr;
    return std::make_unique<ValleySearch>(problem, effort, random);
  }
  auto precedences = list_precedences(problem, effort);
  if (!precedences) return nullptr;
  return std::make_unique<PrecedenceSearch>(problem, std::move(*precedences), effort);
}

Verdict Prober::probe(Bytes capacity, Best& best) {
  const Verdict verdict = search_->run(capacity, best.offsets);
  if (verdict == Verdict::kFits) best.offer(problem_, search_->offsets());
  if (verdict == Verdict::kInfeasible) best.bound = std::max(best.bound, capacity + 1);
  return verdict;
}

void FromBelow::improve(Best& best) {
  while (!best.settled() && !effort_.exhausted()) {
    const Bytes distance = best.height - best.goal();
    const Bytes capacity = best.goal() + std::min(stride_, distance / 2);
    if (probe(capacity, best) == Verdict::kUnknown) {
      stride_ /= 2;
      return;
    }
    stride_ = std::max(2 * std::min(stride_, distance), distance / 16 + 1);
  }
}

void FromAbove::improve(Best& best) {
  while (!best.settled() && !effort_.exhausted()) {
    if (probe(stride_.target(best), best) == Verdict::kFits) {
      stride_.lengthen();
    } else {
      stride_.shorten();
    }
  }
}

}  // namespace placement
