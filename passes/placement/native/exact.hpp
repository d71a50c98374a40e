// Uses the complete searches to close the distance between the best height and the bound.
#pragma once

#include <memory>

#include "best.hpp"
#include "effort.hpp"

namespace placement {

// The search that suits the problem, or null if it is too large for any. The buffers must be
// sorted by `begin`.
std::unique_ptr<ExactSearch> make_search(const Problem& problem, Effort& effort, Random& random);

// Tries the goal itself, which is usually feasible and prunes hardest. Once that is refuted,
// it bisects, to raise the bound.
class FromBelow : public Improver {
 public:
  FromBelow(const Problem& problem, std::unique_ptr<ExactSearch> search, Effort& effort)
      : problem_(problem), search_(std::move(search)), effort_(effort) {}
  void improve(Best& best) override;

 private:
  const Problem& problem_;
  std::unique_ptr<ExactSearch> search_;
  Effort& effort_;
  Bytes stride_ = 0;
};

// Steps down from the best height, in strides that grow while it succeeds.
class FromAbove : public Improver {
 public:
  FromAbove(const Problem& problem, std::unique_ptr<ExactSearch> search, Effort& effort)
      : problem_(problem), search_(std::move(search)), effort_(effort) {}
  void improve(Best& best) override;

 private:
  const Problem& problem_;
  std::unique_ptr<ExactSearch> search_;
  Effort& effort_;
  Stride stride_;
};

}  // namespace placement
