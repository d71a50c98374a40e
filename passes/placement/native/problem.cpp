#include "problem.hpp"

#include <numeric>

namespace placement {

Bytes Problem::height(const Offsets& offsets) const {
  Bytes top = 0;
  for (Index b = 0; b < size(); ++b) top = std::max(top, offsets[b] + buffers[b].size);
  return top;
}

void Problem::clashes(Index a, Index b, std::vector<OpenRange>& ranges) const {
  OpenRange unexcused{-kInfinity, kInfinity};
  const Index with_fewer = overlaps[a].size() < overlaps[b].size() ? a : b;
  for (const Overlap& overlap : overlaps[with_fewer]) {
    if (overlap.below == a && overlap.above == b) {
      unexcused.before = std::min(unexcused.before, overlap.lead);
    } else if (overlap.below == b && overlap.above == a) {
      unexcused.after = std::max(unexcused.after, -overlap.lead);
    }
  }
  const std::size_t first = ranges.size();
  for_each_meeting(*this, a, b, [&](const Piece& of_a, const Piece& of_b) {
    const OpenRange range{std::max(of_a.low - of_b.high, unexcused.after),
                          std::min(of_a.high - of_b.low, unexcused.before)};
    if (range.after + 1 >= range.before) return;
    if (ranges.size() > first && range.after < ranges.back().before &&
        ranges.back().after < range.before) {
      ranges.back().after = std::min(ranges.back().after, range.after);
      ranges.back().before = std::max(ranges.back().before, range.before);
    } else {
      ranges.push_back(range);
    }
  });
}

Index ProblemBuilder::add_buffer(const Buffer& buffer) {
  buffers_.push_back(buffer);
  return count(buffers_) - 1;
}

void ProblemBuilder::add_piece(std::int64_t lower, std::int64_t upper, Bytes low, Bytes high) {
  starts_.emplace_back(lower, count(pieces_));
  ends_.emplace_back(upper, count(pieces_));
  pieces_.emplace_back(count(buffers_) - 1, Piece{0, 0, low, high});
}

void ProblemBuilder::add_overlap(Overlap overlap) {
  const Buffer &below = buffers_[overlap.below], &above = buffers_[overlap.above];
  if (overlap.lead >= below.size) return;  // They would be apart anyway.
  overlap.lead = std::max(overlap.lead, -above.size);
  overlap.lead = align_up(overlap.lead, std::gcd(below.alignment, above.alignment));
  overlaps_.push_back(overlap);
}

Bytes ProblemBuilder::rescale() {
  Bytes unit = 0;
  const auto include = [&unit](Bytes value) {
    if (unit == 0 || value % unit != 0) unit = std::gcd(unit, value);
  };
  for (const Buffer& buffer : buffers_) {
    include(buffer.size);
    if (buffer.pinned()) include(buffer.pin);
  }
  for (const auto& [owner, piece] : pieces_) {
    include(piece.low);
    include(piece.high);
  }
  for (const Overlap& overlap : overlaps_) include(overlap.lead);
  if (unit == 0) return 1;
  // An alignment must divide the unit, and so always hold, or be a whole number of units.
  for (Bytes before = 0; before != unit;) {
    before = unit;
    for (const Buffer& buffer : buffers_) {
      if (unit % buffer.alignment != 0) include(buffer.alignment);
    }
  }
  for (Buffer& buffer : buffers_) {
    buffer.size /= unit;
    buffer.alignment = std::max<Bytes>(1, buffer.alignment / unit);
    if (buffer.pinned()) buffer.pin /= unit;
  }
  for (auto& [owner, piece] : pieces_) {
    piece.low /= unit;
    piece.high /= unit;
  }
  for (Overlap& overlap : overlaps_) overlap.lead /= unit;
  return unit;
}

// A section closes at the first end that follows a start. Two pieces then share a section
// exactly if they shared a moment.
Index ProblemBuilder::cut_into_sections() {
  std::stable_sort(starts_.begin(), starts_.end());
  std::stable_sort(ends_.begin(), ends_.end());
  Index closed = 0;
  auto start = starts_.begin();
  for (const auto& [time, piece] : ends_) {
    const auto first = start;
    for (; start != starts_.end() && start->first < time; ++start) {
      pieces_[start->second].second.begin = closed;
    }
    if (start != first) ++closed;
    pieces_[piece].second.end = closed;
  }
  return closed;
}

Problem ProblemBuilder::build() && {
  Problem problem;
  problem.sections = cut_into_sections();
  problem.buffers = std::move(buffers_);
  problem.pieces = Rows<Piece>(problem.size(), pieces_);
  std::vector<std::pair<Index, Overlap>> by_buffer;
  for (const Overlap& overlap : overlaps_) {
    by_buffer.emplace_back(overlap.below, overlap);
    by_buffer.emplace_back(overlap.above, overlap);
  }
  problem.overlaps = Rows<Overlap>(problem.size(), by_buffer);
  for (Index b = 0; b < problem.size(); ++b) {
    Buffer& buffer = problem.buffers[b];
    buffer.begin = problem.pieces[b].begin()->begin;
    buffer.end = (problem.pieces[b].end() - 1)->end;
    problem.rectangular &= problem.is_plain(b);
    problem.has_pins |= buffer.pinned();
  }
  return problem;
}

}  // namespace placement
