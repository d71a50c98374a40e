#include "bound.hpp"

#include <numeric>

namespace placement {
namespace {

// Sums amounts over ranges of sections.
class Tally {
 public:
  explicit Tally(Index sections) : changes_(sections + 1, 0) {}

  void add(Index begin, Index end, Bytes amount) {
    changes_[begin] += amount;
    changes_[end] -= amount;
  }
  std::vector<Bytes> sums() && {
    changes_.pop_back();
    std::partial_sum(changes_.begin(), changes_.end(), changes_.begin());
    return std::move(changes_);
  }

 private:
  std::vector<Bytes> changes_;
};

// The most bytes that pairs can share in each section. A union is at least the sum of its
// parts less their pairwise intersections, so the load less this is still a bound.
std::vector<Bytes> shareable(const Problem& problem) {
  Tally tally(problem.sections);
  Bytes headroom = kInfinity;
  for (Index b = 0; b < problem.size(); ++b) {
    for (const Overlap& overlap : problem.overlaps[b]) {
      if (overlap.below != b) continue;
      headroom -= std::min(problem.buffers[b].size, problem.buffers[overlap.above].size);
      if (headroom < 0) return std::vector<Bytes>(problem.sections, kInfinity);
      for_each_meeting(problem, b, overlap.above, [&](const Piece& below, const Piece& above) {
        const Bytes shared = std::min({below.high - above.low - overlap.lead,
                                       below.high - below.low, above.high - above.low});
        if (shared <= 0) return;
        tally.add(std::max(below.begin, above.begin), std::min(below.end, above.end), shared);
      });
    }
  }
  return std::move(tally).sums();
}

// If every piece starts on a multiple of one grain, each but the topmost wastes its last grain.
Bytes padded_bound(const Problem& problem) {
  if (problem.overlaps.total() > 0) return 0;
  Bytes grain = 0;
  for (Index b = 0; b < problem.size() && grain != 1; ++b) {
    grain = std::gcd(grain, problem.buffers[b].alignment);
    for (const Piece& piece : problem.pieces[b]) grain = std::gcd(grain, piece.low);
  }
  if (grain <= 1) return 0;
  Tally tally(problem.sections);
  Bytes most_padding = 0;
  for (Index b = 0; b < problem.size(); ++b) {
    for (const Piece& piece : problem.pieces[b]) {
      const Bytes padded_high = align_up(piece.high, grain);
      tally.add(piece.begin, piece.end, padded_high - piece.low);
      most_padding = std::max(most_padding, padded_high - piece.high);
    }
  }
  const std::vector<Bytes> loads = std::move(tally).sums();
  return *std::max_element(loads.begin(), loads.end()) - most_padding;
}

}  // namespace

std::vector<Bytes> section_loads(const Problem& problem) {
  Tally tally(problem.sections);
  for (Index b = 0; b < problem.size(); ++b) {
    for (const Piece& piece : problem.pieces[b]) {
      tally.add(piece.begin, piece.end, piece.high - piece.low);
    }
  }
  std::vector<Bytes> loads = std::move(tally).sums();
  if (problem.overlaps.total() > 0) {
    const std::vector<Bytes> shared = shareable(problem);
    for (Index s = 0; s < problem.sections; ++s) loads[s] -= std::min(loads[s], shared[s]);
  }
  return loads;
}

Bytes lower_bound(const Problem& problem) {
  Bytes bound = padded_bound(problem);
  for (const Bytes load : section_loads(problem)) bound = std::max(bound, load);
  for (const Buffer& buffer : problem.buffers) {
    bound = std::max(bound, buffer.size + (buffer.pinned() ? buffer.pin : 0));
  }
  return bound;
}

}  // namespace placement
