// A complete search for any problem, with gaps and overlaps too.
//
// Each range of distances at which two buffers clash is a Boolean choice: be under it or over
// it. Either answer is a constraint `offset[to] >= offset[from] + distance`. These push each
// buffer's lowest and highest offset toward each other, and a crossing teaches a clause.
#pragma once

#include <array>

#include "best.hpp"
#include "clauses.hpp"

namespace placement {

struct Precedence {
  Index from, to;
  Bytes distance;
};

// By literal. Gives nothing if there are too many for the search to be of use.
std::optional<std::vector<Precedence>> list_precedences(const Problem& problem, Effort& effort);

class PrecedenceSearch : public ExactSearch {
 public:
  PrecedenceSearch(const Problem& problem, std::vector<Precedence> precedences, Effort& effort);

  // What was learnt is kept for as long as the capacity does not rise.
  Verdict run(Bytes capacity, const Offsets& guide) override;
  const Offsets& offsets() const override { return offsets_; }

 private:
  // Limit 2b is buffer b's lowest offset, and limit 2b + 1 is minus its highest. Both only
  // rise, so one piece of code serves both.
  struct Limit {
    Bytes value;
    Index cause;  // The latest push, or kGiven.
  };
  struct Arc {
    Literal literal;
    Index target;  // A limit.
    Bytes distance;
  };
  struct Push {
    Index limit;
    Limit before;
    Literal literal;
    Index source;  // The cause of the limit that pushed.
  };
  static constexpr Index kGiven = -1;

  void reset();
  bool tighten(Bytes capacity);
  void follow(const Offsets& guide);
  Verdict search();
  bool propagate();
  bool enforce(Literal literal);
  bool spread(Index origin);
  bool push(Index source, const Arc& arc, Index origin);
  bool closes_cycle(Index source, const Arc& arc);
  void trace(Index cause, Literals& literals) const;
  void rewind(Index literals);

  const Problem& problem_;
  Effort& effort_;
  std::vector<Precedence> precedences_;
  Rows<Arc> arcs_;  // By the limit that they start from.
  std::optional<Clauses> clauses_;
  std::vector<Limit> limits_;
  std::vector<Push> pushes_;
  std::vector<std::pair<Literal, Index>> enforced_;  // With the number of pushes before each.
  std::vector<char> is_enforced_, is_queued_;
  std::vector<std::array<Index, 2>> implied_by_;  // Two causes, by variable.
  std::vector<Index> queue_;
  Literals conflict_;
  Offsets offsets_;
  Bytes capacity_ = -1;
  Steps restarts_ = 0;
  bool overwhelmed_ = false;
};

}  // namespace placement
