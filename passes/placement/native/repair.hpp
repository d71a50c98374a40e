// Lowers a placement by solving again a window of time around a buffer that sticks out. The
// buffers that reach beyond the window stay where they are, so a repair costs in proportion to
// its window, however large the problem.
#pragma once

#include "best.hpp"
#include "effort.hpp"
#include "lifetime_index.hpp"
#include "parts.hpp"

namespace placement {

class Repair : public Improver {
 public:
  // The buffers must be sorted by `begin`.
  Repair(const Problem& problem, Effort& effort, Random& random);
  void improve(Best& best) override;

 private:
  // The buffers that are live during a span.
  struct Window {
    Span span;
    std::vector<Index> loose;     // To be placed again.
    std::vector<Index> partners;  // They stay, but a loose buffer may overlap them.
    std::vector<Index> fixed;
  };
  // A window as a problem of its own.
  struct Posed {
    Problem problem;
    Offsets guide;
    std::vector<std::pair<Index, Index>> loose;  // (in the window, in the whole)
  };

  bool lower_to(Bytes limit, Offsets& offsets);
  Window window_around(Index culprit, Index reach, const Offsets& offsets, Bytes limit);
  std::vector<Piece> obstacles(const Window& window, const Offsets& offsets, Bytes limit);
  Posed pose(const Window& window, const Offsets& offsets, Bytes limit);
  std::optional<Offsets> fit_within(const Posed& posed, Bytes limit);

  const Problem& problem_;
  Effort& effort_;
  Random& random_;
  LifetimeIndex lifetimes_;
  Excerpt excerpt_;
  Stride stride_;
};

}  // namespace placement
