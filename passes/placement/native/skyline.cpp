#include "skyline.hpp"

namespace placement {
namespace {
constexpr Index kNoSupport = -1;
}

Skyline::Skyline(const Problem& problem, Effort& effort)
    : ranks(problem.size()),
      buffers_(problem.buffers),
      effort_(effort),
      words_(problem.size() / 64 + 1),
      unplaced_(words_, 0),
      live_(static_cast<std::size_t>(words_) * problem.sections, 0),
      first_starting_(problem.sections + 1, problem.size()),
      sections_(problem.sections + 1) {
  for (Index b = problem.size() - 1; b >= 0; --b) first_starting_[buffers_[b].begin] = b;
  for (Index s = problem.sections - 1; s >= 0; --s) {
    first_starting_[s] = std::min(first_starting_[s], first_starting_[s + 1]);
  }
  for (Index b = 0; b < problem.size(); ++b) {
    const Buffer& buffer = buffers_[b];
    const Bytes lowest = buffer.pinned() ? buffer.pin : 0;
    positions_.push_back({lowest, lowest});
    account(b, +1);
    for (Index s = buffer.begin; s < buffer.end; ++s) {
      live_[s * words_ + b / 64] |= Word{1} << (b % 64);
      sections_[s].witness = b;
    }
  }
}

// Adds the buffer to the unplaced ones, or takes it away.
void Skyline::account(Index b, int sign) {
  const Buffer buffer = buffers_[b];
  unplaced_[b / 64] ^= Word{1} << (b % 64);
  for (Index s = buffer.begin; s < buffer.end; ++s) {
    sections_[s].remaining += sign * buffer.size;
    sections_[s].crossing += sign;
  }
  sections_[buffer.begin].crossing -= sign;
  effort_.spend(buffer.end - buffer.begin);
}

template <class Visit>
void Skyline::for_each_live(Span span, Visit visit) const {
  const Word* live = &live_[span.begin * words_];
  const auto unplaced_and_live = [&](Index word) { return unplaced_[word] & live[word]; };
  for_each_bit(0, first_starting_[span.begin], unplaced_and_live, visit);
  for_each_starting(span, visit);
}

std::optional<Span> Skyline::place(Index b, Bytes offset) {
  account(b, -1);
  placed_.push_back(b);
  return lift(buffers_[b].span(), offset + buffers_[b].size, b);
}

std::optional<Span> Skyline::raise(Span span, Bytes floor) { return lift(span, floor, kNoSupport); }

// Two buffers with one lifetime, one right on the other, could swap. Only one order is tried.
bool Skyline::belongs_under(Index b, Index support) const {
  const Buffer &upper = buffers_[b], &lower = buffers_[support];
  return upper.begin == lower.begin && upper.end == lower.end && ranks[b] < ranks[support] &&
         upper.alignment == 1 && lower.alignment == 1 && !lower.pinned();
}

// The span must be level. `support` is the buffer whose top is the new floor, if there is one.
std::optional<Span> Skyline::lift(Span span, Bytes floor, Index support) {
  floor_trail_.emplace_back(span, sections_[span.begin].floor);
  for (Index s = span.begin; s < span.end; ++s) sections_[s].floor = floor;

  Span affected = span;
  std::optional<Span> conflict;
  Steps visited = 0;
  for_each_live(span, [&](Index b) {
    ++visited;
    const Buffer& buffer = buffers_[b];
    Position& position = positions_[b];
    const Bytes offset = align_up(floor, buffer.alignment);
    if (offset <= (support == kNoSupport ? position.lowest : position.rest)) return;
    position_trail_.emplace_back(b, position);
    if (offset > position.lowest) {
      position.lowest = offset;
      affected.include(buffer.span());
      if (buffer.pinned() || offset + buffer.size > capacity) {
        const Index shared = std::max(span.begin, buffer.begin);
        conflict = Span{shared, shared + 1};
      }
    }
    if (support == kNoSupport) return;
    position.rest = offset;
    if (belongs_under(b, support)) position.barred_at = offset;
  });
  effort_.spend(3 * visited + affected.end - affected.begin);
  if (conflict) return conflict;
  for (Index s = affected.begin; s < affected.end; ++s) {
    if (!has_room(s)) return explain_overflow(s);
  }
  return std::nullopt;
}

// Whether some buffer can start low enough for the section's others to fit above it.
bool Skyline::has_room(Index s) {
  Section& section = sections_[s];
  const Bytes limit = capacity - section.remaining;
  if (positions_[section.witness].lowest <= limit && !is_placed(section.witness)) return true;
  if (section.remaining == 0) return true;
  Bytes lowest = kInfinity;
  Steps visited = 0;
  for_each_live({s, s + 1}, [&](Index b) {
    ++visited;
    if (positions_[b].lowest >= lowest) return;
    lowest = positions_[b].lowest;
    section.witness = b;
  });
  effort_.spend(visited);
  return lowest <= limit;
}

// Every buffer of the section is held up by a floor that is too high. The nearest such floor
// on either side accounts for all of them, except those that only alignment holds up.
Span Skyline::explain_overflow(Index s) const {
  const Bytes limit = capacity - sections_[s].remaining;
  Index left = s, right = s;
  while (left >= 0 && sections_[left].floor <= limit) --left;
  while (right < count(sections_) && sections_[right].floor <= limit) ++right;
  Span reason{s, s + 1};
  bool all_reach_left = true, all_reach_right = true;
  for_each_live({s, s + 1}, [&](Index b) {
    const Buffer& buffer = buffers_[b];
    if (buffer.pinned() && buffer.pin > limit) return;
    if (buffer.begin > left && buffer.end <= right) return reason.include(buffer.span());
    all_reach_left &= buffer.begin <= left;
    all_reach_right &= buffer.end > right;
  });
  const bool left_will_do = all_reach_left && (!all_reach_right || s - left <= right - s);
  if (left_will_do || !all_reach_right) reason.include({std::max(left, 0), s + 1});
  if (!left_will_do) reason.include({s, right + 1});
  effort_.spend(20 + right - left);
  return reason;
}

void Skyline::undo(const Mark& mark) {
  for (; position_trail_.size() > mark.positions; position_trail_.pop_back()) {
    positions_[position_trail_.back().first] = position_trail_.back().second;
  }
  for (; floor_trail_.size() > mark.floors; floor_trail_.pop_back()) {
    const auto [span, floor] = floor_trail_.back();
    for (Index s = span.begin; s < span.end; ++s) sections_[s].floor = floor;
  }
  for (; placed_.size() > mark.placed; placed_.pop_back()) account(placed_.back(), +1);
}

}  // namespace placement
