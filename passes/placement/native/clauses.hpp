// The Boolean half of a clause-learning search: assignments, learnt clauses and activities.
#pragma once

#include <optional>

#include "effort.hpp"
#include "problem.hpp"

namespace placement {

// Variable v has the literals 2v and 2v + 1, each the other's negation.
using Literal = Index;
using Literals = std::vector<Literal>;

// The unassigned variable that was in the most recent conflicts, as a binary heap.
class Activities {
 public:
  explicit Activities(std::vector<double> initial);
  void bump(Index variable);
  void decay();
  void restore(Index variable);
  std::optional<Index> pop();

 private:
  void sift_up(Index at, Index variable);

  std::vector<double> scores_;
  std::vector<Index> heap_, positions_;
  double increment_ = 1;
};

class Clauses {
 public:
  // Appends the true literals that made the theory imply this one.
  using Explain = std::function<void(Literal, Literals&)>;

  Clauses(std::vector<double> activities, Effort& effort, Explain explain);

  bool is_true(Literal literal) const { return truth_[literal]; }
  bool is_false(Literal literal) const { return truth_[literal ^ 1]; }
  Index level() const { return count(level_starts_); }
  const Literals& trail() const { return trail_; }

  // Opens a level with the most active variable, as it last was. False if all are assigned.
  bool decide();
  void prefer(Literal literal) { phases_[literal / 2] = literal; }
  // Assigns a literal that the theory implies.
  void imply(Literal literal) { assign(literal, kTheory); }
  // Assigns what clauses imply now that `literal` is true. On a conflict, returns false and
  // leaves in `conflict` true literals that can't all hold.
  bool propagate(Literal literal, Literals& conflict);
  // Learns a clause, jumps back and asserts it. False if the conflict needs no decision at all.
  bool learn(const Literals& conflict);
  // Undoes every decision, and forgets the less useful clauses if there are many.
  void restart();

 private:
  static constexpr Index kDecision = -1, kTheory = -2;
  struct Clause {
    Literals literals;  // The first two are watched.
    Index levels;       // How many decision levels it spanned; fewer is better.
  };
  struct Watch {
    Index clause;
    Literal blocker;  // If this is true, the clause need not be looked at.
  };
  struct Assignment {
    Index level, reason;
  };

  void assign(Literal literal, Index reason);
  void backtrack(Index level);
  void reason_for(Literal literal, Literals& reason);
  Literals first_unique_cut(const Literals& conflict);
  void drop_implied(Literals& clause);
  void watch(Index clause);

  Effort& effort_;
  Explain explain_;
  Activities activities_;
  std::vector<char> truth_, seen_;
  std::vector<Assignment> assignments_;
  Literals phases_, trail_, reason_;
  std::vector<Index> level_starts_;
  std::vector<Clause> clauses_;
  std::vector<std::vector<Watch>> watches_;
  Index clause_limit_ = 2000;
};

}  // namespace placement
