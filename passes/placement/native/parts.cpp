#include "parts.hpp"

#include <utility>

#include "order.hpp"

namespace placement {
namespace {

// Whether moving a solid buffer from the middle of a placement to the bottom keeps it valid.
// The others must lie wholly above or below it, and be free to shift.
bool can_shift(const Problem& problem, Index b) {
  const Buffer& buffer = problem.buffers[b];
  const auto pieces = problem.pieces[b];
  return !buffer.pinned() && std::any_of(pieces.begin(), pieces.end(), [&](const Piece& piece) {
    return piece.high - piece.low == buffer.size;
  });
}

// Moves the buffers that are live throughout the part to its bottom. False if there are none.
bool peel(const Problem& problem, Part& part, Offsets& offsets) {
  const Index begin = problem.buffers[part.members.front()].begin;
  Index end = 0;
  Bytes grain = 1;
  for (const Index b : part.members) {
    const Buffer& buffer = problem.buffers[b];
    const auto [smaller, larger] = std::minmax(grain, buffer.alignment);
    if (!can_shift(problem, b) || larger % smaller != 0) return false;
    grain = larger;
    end = std::max(end, buffer.end);
  }
  std::vector<Index> rest;
  for (const Index b : part.members) {
    const Buffer& buffer = problem.buffers[b];
    if (buffer.begin == begin && buffer.end == end && problem.is_plain(b) &&
        buffer.size % grain == 0) {
      offsets[b] = part.base;
      part.base += buffer.size;
    } else {
      rest.push_back(b);
    }
  }
  std::swap(part.members, rest);
  return part.members.size() < rest.size();
}

void cut_in_time(const Problem& problem, const Part& part, std::vector<Part>& pieces) {
  Index end = 0;
  for (const Index b : part.members) {
    if (problem.buffers[b].begin >= end) pieces.push_back({{}, part.base});
    pieces.back().members.push_back(b);
    end = std::max(end, problem.buffers[b].end);
  }
}

}  // namespace

std::vector<Part> split_into_parts(const Problem& problem, Offsets& offsets) {
  std::vector<Part> pending, parts;
  const auto by_begin =
      descending(problem.size(), [&](Index b) { return -problem.buffers[b].begin; });
  cut_in_time(problem, {by_begin, 0}, pending);
  // Deeply nested lifetimes would take quadratic time to peel to the core.
  std::int64_t allowance = 1'000'000 + 8 * std::int64_t{problem.size()};
  while (!pending.empty()) {
    Part part = std::move(pending.back());
    pending.pop_back();
    allowance -= count(part.members);
    if (allowance > 0 && peel(problem, part, offsets)) {
      cut_in_time(problem, part, pending);
    } else {
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

void Excerpt::add(Index b, Bytes pin) {
  indices_[b] = builder_.add_buffer({whole_.buffers[b].size, whole_.buffers[b].alignment, pin});
  added_.push_back(b);
  for (const Piece& piece : whole_.pieces[b]) {
    builder_.add_piece(piece.begin, piece.end, piece.low, piece.high);
  }
  for (const Overlap& overlap : whole_.overlaps[b]) {
    const Index below = indices_[overlap.below], above = indices_[overlap.above];
    if (below != kAbsent && above != kAbsent) builder_.add_overlap({below, above, overlap.lead});
  }
}

void Excerpt::add_block(const Piece& block) {
  builder_.add_buffer({block.high - block.low, 1, block.low});
  builder_.add_piece(block.begin, block.end, 0, block.high - block.low);
}

Problem Excerpt::build() {
  for (const Index b : added_) indices_[b] = kAbsent;
  added_.clear();
  return std::exchange(builder_, {}).build();
}

}  // namespace placement
