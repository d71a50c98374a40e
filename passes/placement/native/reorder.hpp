// The greedy start, and a local search over the order in which it takes the buffers.
#pragma once

#include "best.hpp"
#include "bottom_up.hpp"
#include "fit.hpp"

namespace placement {

class Reorder : public Improver {
 public:
  Reorder(const Problem& problem, Effort& effort, Random& random);

  // Tries both greedy families under several orders. It always leaves a placement.
  void start(Best& best);
  // Packs again and again, each time giving more urgency to the buffers that stuck out, or to
  // those that are live where they did.
  void improve(Best& best) override;

 private:
  enum class Packer { kBottomUp, kLowestHole, kTightestHole };
  enum class Blame { kCulprits, kBystanders, kBoth };

  bool suits_bottom_up() const { return problem_.rectangular && !problem_.has_pins; }
  BottomUp& bottom_up();
  std::optional<Offsets> pack(Packer packer, const std::vector<Index>& order);
  void begin_series();
  void promote(const Offsets& offsets, Bytes limit);

  const Problem& problem_;
  Effort& effort_;
  Random& random_;
  std::optional<BottomUp> bottom_up_;
  std::optional<Fitter> fitter_;
  std::vector<Bytes> loads_;
  std::vector<Index> busiest_;  // By buffer, the section of its lifetime with the highest load.

  // The series of orders now being tried.
  Packer packer_ = Packer::kBottomUp;
  Blame blame_ = Blame::kBoth;
  std::vector<double> urgency_;
  Bytes series_height_ = kInfinity;
  Steps series_ = 0, patience_ = 0;
};

}  // namespace placement
