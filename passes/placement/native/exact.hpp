// Uses the complete searches to close the distance between the best height and the bound.
#pragma once

#include <memory>

#include "best.hpp"
#include "effort.hpp"

namespace placement {

// The search that suits the problem, or null if it is too large for any. The buffers must be
// sorted by `begin`.
std::unique_ptr<ExactSearch> make_search(const Problem& problem, Effort& effort, Random& random);

// Asks a search about one capacity after another.
class Prober : public Improver {
 public:
  Prober(const Problem& problem, std::unique_ptr<ExactSearch> search, Effort& effort)
      : effort_(effort), problem_(problem), search_(std::move(search)) {}

 protected:
  // Records the placement or the proof in `best`.
  Verdict probe(Bytes capacity, Best& best);

  Effort& effort_;

 private:
  const Problem& problem_;
  std::unique_ptr<ExactSearch> search_;
};

// Tries the goal itself, which is usually feasible and prunes hardest. Once that is refuted,
// it raises the bound in growing strides.
class FromBelow : public Prober {
 public:
  using Prober::Prober;
  void improve(Best& best) override;

 private:
  Bytes stride_ = 0;
};

// Steps down from the best height.
class FromAbove : public Prober {
 public:
  using Prober::Prober;
  void improve(Best& best) override;

 private:
  Stride stride_;
};

}  // namespace placement
