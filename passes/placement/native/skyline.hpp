// The state of a packing that is built from the bottom up, with an undo trail.
#pragma once

#include <optional>

#include "effort.hpp"
#include "problem.hpp"

namespace placement {

// The problem must be rectangular, with its buffers sorted by `begin`.
class Skyline {
 public:
  struct Section {
    Bytes floor = 0;      // No unplaced buffer that is live here goes lower.
    Bytes remaining = 0;  // The sizes of those buffers.
    Index crossing = 0;   // How many of them are live in the section before, too.
    Index witness = 0;    // One that could lately start low enough for all to fit.
  };
  struct Position {
    Bytes lowest;          // The highest floor under the buffer, aligned.
    Bytes rest;            // Where it would land on the placed buffers, or its pin.
    Bytes barred_at = -1;  // An offset at which it would only mirror another packing.
  };
  struct Mark {
    std::size_t positions, floors, placed;
  };

  Skyline(const Problem& problem, Effort& effort);

  // Each of these two returns, if the rest can no longer fit, the sections that show it.
  std::optional<Span> place(Index b, Bytes offset);
  std::optional<Span> raise(Span span, Bytes floor);

  Mark mark() const { return {position_trail_.size(), floor_trail_.size(), placed_.size()}; }
  void undo(const Mark& mark);

  const Section& section(Index s) const { return sections_[s]; }
  const Position& position(Index b) const { return positions_[b]; }
  bool is_placed(Index b) const { return !(unplaced_[b / 64] >> (b % 64) & 1); }

  // Visits the unplaced buffers that begin within the span.
  template <class Visit>
  void for_each_starting(Span span, Visit visit) const {
    const Index first = first_starting_[span.begin], last = first_starting_[span.end];
    for_each_bit(first, last, [&](Index word) { return unplaced_[word]; }, visit);
  }

  Bytes capacity = 0;
  std::vector<Index> ranks;  // By buffer; the lower is preferred.

 private:
  using Word = std::uint64_t;

  template <class WordAt, class Visit>
  static void for_each_bit(Index first, Index last, WordAt word_at, Visit visit) {
    for (Index word = first / 64; word * 64 < last; ++word) {
      Word bits = word_at(word);
      if (word == first / 64) bits &= ~Word{0} << (first % 64);
      if (word == last / 64) bits &= ~(~Word{0} << (last % 64));
      for (; bits != 0; bits &= bits - 1) visit(word * 64 + __builtin_ctzll(bits));
    }
  }
  template <class Visit>
  void for_each_live(Span span, Visit visit) const;

  std::optional<Span> lift(Span span, Bytes floor, Index support);
  bool belongs_under(Index b, Index support) const;
  bool has_room(Index s);
  Span explain_overflow(Index s) const;
  void account(Index b, int sign);

  const std::vector<Buffer>& buffers_;
  Effort& effort_;
  Index words_;
  std::vector<Word> unplaced_;
  std::vector<Word> live_;  // For each section, the set of its buffers.
  std::vector<Index> first_starting_;
  std::vector<Section> sections_;
  std::vector<Position> positions_;
  std::vector<std::pair<Index, Position>> position_trail_;
  std::vector<std::pair<Span, Bytes>> floor_trail_;
  std::vector<Index> placed_;
};

}  // namespace placement
