#include "repair.hpp"

#include <utility>

#include "exact.hpp"
#include "order.hpp"
#include "reorder.hpp"

namespace placement {
namespace {

constexpr Index kMostLoose = 10'000;
constexpr Index kMostForExactSearch = 500;
constexpr Steps kStepsPerBuffer = 5000;
constexpr Index kShortestReach = 8, kReaches = 10;  // Each reach is twice the one before.

// Cuts the union of some rectangles, which may overlap, into few that don't.
std::vector<Piece> outline(std::vector<Piece> pieces, Span span, Effort& effort) {
  std::sort(pieces.begin(), pieces.end(), [](auto& a, auto& b) { return a.low < b.low; });
  std::vector<std::vector<Extent>> columns(span.end - span.begin);
  for (const Piece& piece : pieces) {
    for (Index s = piece.begin; s < piece.end; ++s) {
      std::vector<Extent>& column = columns[s - span.begin];
      if (!column.empty() && column.back().high >= piece.low) {
        column.back().high = std::max(column.back().high, piece.high);
      } else {
        column.push_back({piece.low, piece.high});
      }
    }
    effort.spend(30 + piece.end - piece.begin);
  }
  std::vector<Piece> blocks;
  std::vector<Index> open, still_open;
  for (Index s = span.begin; s < span.end; ++s) {
    auto at = open.begin();
    for (const auto [low, high] : columns[s - span.begin]) {
      while (at != open.end() && blocks[*at].low < low) ++at;
      const bool goes_on = at != open.end() && blocks[*at].low == low && blocks[*at].high == high;
      if (!goes_on) blocks.push_back({s, s, low, high});
      still_open.push_back(goes_on ? *at : count(blocks) - 1);
      ++blocks[still_open.back()].end;
    }
    effort.spend(20 + 4 * count(still_open));
    open = std::exchange(still_open, {});
  }
  return blocks;
}

}  // namespace

Repair::Repair(const Problem& problem, Effort& effort, Random& random)
    : problem_(problem), effort_(effort), random_(random), lifetimes_(problem), excerpt_(problem) {
  for (Index b = 0; b < problem.size(); ++b) lifetimes_.insert(b);
}

Repair::Window Repair::window_around(Index culprit, Index reach, const Offsets& offsets,
                                     Bytes limit) {
  const Buffer& centre = problem_.buffers[culprit];
  Window window;
  window.span.begin = std::max(0, centre.begin - reach / 4 - random_.below(reach));
  window.span.end = std::min(problem_.sections, centre.end + reach / 4 + random_.below(reach));
  // Sometimes only the upper layers are loosened.
  const double cut = random_.below(4) == 0 ? static_cast<double>(limit) * random_.uniform() : 0;
  std::vector<Index> staying;
  lifetimes_.for_each_live(window.span.begin, window.span.end, [&](Index b) {
    const Buffer& buffer = problem_.buffers[b];
    const bool inside = window.span.begin <= buffer.begin && buffer.end <= window.span.end;
    const bool high = static_cast<double>(offsets[b] + buffer.size) > cut;
    (inside && high && !buffer.pinned() ? window.loose : staying).push_back(b);
    effort_.spend(10);
  });
  for (const Index b : staying) {
    const auto overlaps = problem_.overlaps[b];
    const bool is_partner = std::any_of(overlaps.begin(), overlaps.end(), [&](const Overlap& o) {
      return std::binary_search(window.loose.begin(), window.loose.end(), o.partner_of(b));
    });
    (is_partner ? window.partners : window.fixed).push_back(b);
  }
  return window;
}

// What the fixed buffers take of the window, as few blocks.
std::vector<Piece> Repair::obstacles(const Window& window, const Offsets& offsets, Bytes limit) {
  std::vector<Piece> pieces;
  for (const Index b : window.fixed) {
    for (const Piece& piece : problem_.pieces[b]) {
      const Piece seen{std::max(piece.begin, window.span.begin),
                       std::min(piece.end, window.span.end), offsets[b] + piece.low,
                       std::min(limit, offsets[b] + piece.high)};
      if (seen.begin < seen.end && seen.low < seen.high) pieces.push_back(seen);
    }
    effort_.spend(count(problem_.pieces[b]));
  }
  return outline(std::move(pieces), window.span, effort_);
}

Repair::Posed Repair::pose(const Window& window, const Offsets& offsets, Bytes limit) {
  const std::vector<Piece> blocks = obstacles(window, offsets, limit);
  std::vector<Index> whole = window.loose;
  whole.insert(whole.end(), window.partners.begin(), window.partners.end());
  const auto by_begin = descending(count(whole) + count(blocks), [&](Index i) {
    return -(i < count(whole) ? problem_.buffers[whole[i]].begin : blocks[i - count(whole)].begin);
  });
  Posed posed;
  for (const Index i : by_begin) {
    if (i >= count(whole)) {
      const Piece& block = blocks[i - count(whole)];
      excerpt_.add_block(block);
      posed.guide.push_back(block.low);
      continue;
    }
    const Index b = whole[i];
    const bool is_loose = i < count(window.loose);
    if (is_loose) posed.loose.emplace_back(count(posed.guide), b);
    excerpt_.add(b, is_loose ? kUnpinned : offsets[b]);
    posed.guide.push_back(offsets[b]);
  }
  posed.problem = excerpt_.build();
  effort_.spend(200 * Steps{posed.problem.size()});
  return posed;
}

std::optional<Offsets> Repair::fit_within(const Posed& posed, Bytes limit) {
  const Problem& local = posed.problem;
  Effort::Turn turn(effort_, kStepsPerBuffer * local.size());
  if (local.size() <= kMostForExactSearch) {
    const auto search = make_search(local, effort_, random_);
    if (!search || search->run(limit, posed.guide) != Verdict::kFits) return std::nullopt;
    return search->offsets();
  }
  Best best;
  best.offer(local, posed.guide);
  best.enough = limit;
  Reorder(local, effort_, random_).improve(best);
  if (!best.reached()) return std::nullopt;
  return best.offsets;
}

// The offsets stay valid throughout, and what was repaired is kept even if this gives up.
bool Repair::lower_to(Bytes limit, Offsets& offsets) {
  const auto top = [&](Index b) { return offsets[b] + problem_.buffers[b].size; };
  std::vector<Index> culprits;
  for (Index b = 0; b < problem_.size(); ++b) {
    if (top(b) > limit) culprits.push_back(b);
  }
  effort_.spend(problem_.size());
  std::stable_sort(culprits.begin(), culprits.end(),
                   [&](Index a, Index b) { return top(a) > top(b); });
  for (const Index culprit : culprits) {
    for (Index tries = 0; top(culprit) > limit; ++tries) {
      if (tries == 2 * kReaches || effort_.exhausted()) return false;
      const Index reach = std::min(problem_.sections, kShortestReach << tries % kReaches);
      const Window window = window_around(culprit, reach, offsets, limit);
      if (count(window.loose) > kMostLoose) continue;
      const Posed posed = pose(window, offsets, limit);
      const std::optional<Offsets> found = fit_within(posed, limit);
      if (!found) continue;
      for (const auto& [local, b] : posed.loose) offsets[b] = (*found)[local];
    }
  }
  return true;
}

void Repair::improve(Best& best) {
  while (!best.settled() && !effort_.exhausted()) {
    if (lower_to(stride_.target(best), best.offsets)) {
      stride_.lengthen();
    } else {
      stride_.shorten();
    }
    best.height = problem_.height(best.offsets);
  }
}

}  // namespace placement
