// The placement problem as every algorithm sees it. All ranges are half-open.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace placement {

using Bytes = std::int64_t;
using Index = std::int32_t;
using Offsets = std::vector<Bytes>;

constexpr Bytes kUnpinned = -1;
constexpr Bytes kInfinity = std::numeric_limits<Bytes>::max();

template <class Container>
Index count(const Container& items) {
  return static_cast<Index>(items.size());
}

// Rounds toward plus infinity, for negative values too.
inline Bytes align_up(Bytes value, Bytes alignment) {
  if (alignment == 1) return value;
  const Bytes excess = value % alignment;
  return excess > 0 ? value + (alignment - excess) : value - excess;
}

// A range of sections.
struct Span {
  Index begin, end;

  bool meets(Span other) const { return begin < other.end && other.begin < end; }
  void include(Span other) {
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
};

// During sections [begin, end) a buffer takes bytes [low, high), counted from its offset.
struct Piece {
  Index begin, end;
  Bytes low, high;
};

struct Buffer {
  Bytes size;
  Bytes alignment = 1;
  Bytes pin = kUnpinned;
  Index begin = 0, end = 0;  // From the first piece to the last; set by ProblemBuilder.

  bool pinned() const { return pin != kUnpinned; }
  Span span() const { return {begin, end}; }
};

// The two may share bytes if offset[above] >= offset[below] + lead.
struct Overlap {
  Index below, above;
  Bytes lead;

  Index partner_of(Index b) const { return b == below ? above : below; }
};

// The values strictly between `after` and `before`.
struct OpenRange {
  Bytes after, before;
};

// A list of lists in two allocations.
template <class T>
class Rows {
 public:
  struct Row {
    const T *first, *last;
    const T* begin() const { return first; }
    const T* end() const { return last; }
    std::size_t size() const { return last - first; }
    bool empty() const { return first == last; }
  };

  Rows() = default;

  // Groups the values by row, keeping their order within each.
  Rows(Index rows, const std::vector<std::pair<Index, T>>& entries)
      : starts_(rows + 2, 0), values_(entries.size()) {
    for (const auto& entry : entries) ++starts_[entry.first + 2];
    for (Index row = 0; row < rows; ++row) starts_[row + 2] += starts_[row + 1];
    for (const auto& entry : entries) values_[starts_[entry.first + 1]++] = entry.second;
  }

  Row operator[](Index row) const {
    return {values_.data() + starts_[row], values_.data() + starts_[row + 1]};
  }
  std::size_t total() const { return values_.size(); }

 private:
  std::vector<Index> starts_;
  std::vector<T> values_;
};

// Time is cut into sections, one for each largest set of pieces that are live together.
struct Problem {
  std::vector<Buffer> buffers;
  Rows<Piece> pieces;      // By buffer, in time order. Every buffer has at least one.
  Rows<Overlap> overlaps;  // By buffer; each is listed under both of its buffers.
  Index sections = 0;
  bool has_pins = false;
  bool rectangular = true;  // Every buffer is plain.

  Index size() const { return count(buffers); }
  Bytes height(const Offsets& offsets) const;

  // Whether the buffer takes all its bytes for its whole lifetime, and shares none.
  bool is_plain(Index b) const {
    const Piece& first = *pieces[b].begin();
    return pieces[b].size() == 1 && first.high - first.low == buffers[b].size &&
           overlaps[b].empty();
  }

  // Appends the values of offset[b] - offset[a] at which the two buffers would clash.
  void clashes(Index a, Index b, std::vector<OpenRange>& ranges) const;
};

// Calls visit(piece of a, piece of b) for every two pieces that are live together.
template <class Visit>
void for_each_meeting(const Problem& problem, Index a, Index b, Visit visit) {
  const Index begin = std::max(problem.buffers[a].begin, problem.buffers[b].begin);
  const auto is_over = [begin](const Piece& piece) { return piece.end <= begin; };
  const auto row_a = problem.pieces[a], row_b = problem.pieces[b];
  const Piece* of_a = std::partition_point(row_a.begin(), row_a.end(), is_over);
  const Piece* of_b = std::partition_point(row_b.begin(), row_b.end(), is_over);
  while (of_a != row_a.end() && of_b != row_b.end()) {
    if (of_a->begin < of_b->end && of_b->begin < of_a->end) visit(*of_a, *of_b);
    ++(of_a->end < of_b->end ? of_a : of_b);
  }
}

class ProblemBuilder {
 public:
  Index add_buffer(const Buffer& buffer);
  // Adds to the latest buffer, in time order. Times may be any integers.
  void add_piece(std::int64_t lower, std::int64_t upper, Bytes low, Bytes high);
  void add_overlap(Overlap overlap);
  // Divides all sizes by the largest unit that loses no placement worth having, and returns it.
  Bytes rescale();
  Problem build() &&;

 private:
  Index cut_into_sections();

  std::vector<Buffer> buffers_;
  std::vector<std::pair<Index, Piece>> pieces_;
  std::vector<std::pair<std::int64_t, Index>> starts_, ends_;  // (time, piece)
  std::vector<Overlap> overlaps_;
};

}  // namespace placement
