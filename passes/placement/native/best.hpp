#pragma once

#include <optional>

#include "problem.hpp"

namespace placement {

// Above this, the sums that the searches form could overflow.
constexpr Bytes kHighestToSearch = Bytes{1} << 60;

// The best placement and the best bound so far, which all the algorithms share.
struct Best {
  Offsets offsets;
  Bytes height = kInfinity;
  Bytes bound = 0;             // Proved: no placement is lower.
  Bytes enough = 0;            // There is no use in going lower than this.
  Bytes hopeless = kInfinity;  // Nor in going on, once the bound has reached this.

  Bytes goal() const { return std::max(bound, enough); }
  bool reached() const { return height <= goal(); }
  bool settled() const { return reached() || bound >= hopeless; }

  // Keeps a placement that is at least as low.
  void offer(const Problem& problem, const Offsets& candidate) {
    const Bytes candidate_height = problem.height(candidate);
    if (candidate_height > height) return;
    height = candidate_height;
    offsets = candidate;
  }
};

// How far below the best height to aim next: further after success, and nearer after failure.
class Stride {
 public:
  Bytes target(const Best& best) const {
    const auto room = static_cast<double>(best.height - 1 - best.goal());
    return best.height - 1 - static_cast<Bytes>(share_ * room);
  }
  void lengthen() { share_ = std::min(0.5, 2 * share_ + 0x1p-10); }
  void shorten() { share_ /= 3; }

 private:
  double share_ = 0.25;
};

// An algorithm that works on the best placement until its turn ends, and later carries on.
class Improver {
 public:
  virtual ~Improver() = default;
  virtual void improve(Best& best) = 0;
};

enum class Verdict { kFits, kInfeasible, kUnknown };

// A complete search: given enough effort, it finds a placement or proves that there is none.
class ExactSearch {
 public:
  virtual ~ExactSearch() = default;
  // `guide` is a placement that exceeds the capacity, but may be nearly right.
  // Whether the pinned buffers are within the capacity is the caller's concern.
  virtual Verdict run(Bytes capacity, const Offsets& guide) = 0;
  // The placement, after kFits.
  virtual const Offsets& offsets() const = 0;
};

}  // namespace placement
