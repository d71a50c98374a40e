#include "clauses.hpp"

namespace placement {
namespace {
constexpr Index kNotInHeap = -1;
}

Activities::Activities(std::vector<double> initial)
    : scores_(std::move(initial)), positions_(scores_.size(), kNotInHeap) {
  for (Index variable = 0; variable < count(scores_); ++variable) restore(variable);
}

void Activities::sift_up(Index at, Index variable) {
  for (; at > 0 && scores_[heap_[(at - 1) / 2]] < scores_[variable]; at = (at - 1) / 2) {
    heap_[at] = heap_[(at - 1) / 2];
    positions_[heap_[at]] = at;
  }
  heap_[at] = variable;
  positions_[variable] = at;
}

void Activities::bump(Index variable) {
  scores_[variable] += increment_;
  if (positions_[variable] != kNotInHeap) sift_up(positions_[variable], variable);
}

void Activities::decay() {
  increment_ *= 1.05;
  if (increment_ < 1e100) return;
  for (double& score : scores_) score /= increment_;
  increment_ = 1;
}

void Activities::restore(Index variable) {
  if (positions_[variable] != kNotInHeap) return;
  heap_.push_back(variable);
  sift_up(count(heap_) - 1, variable);
}

std::optional<Index> Activities::pop() {
  if (heap_.empty()) return std::nullopt;
  const Index top = heap_.front(), last = heap_.back();
  heap_.pop_back();
  positions_[top] = kNotInHeap;
  if (heap_.empty()) return top;
  Index hole = 0;
  for (Index child = 1; child < count(heap_); hole = child, child = 2 * child + 1) {
    if (child + 1 < count(heap_) && scores_[heap_[child + 1]] > scores_[heap_[child]]) ++child;
    heap_[hole] = heap_[child];
    positions_[heap_[hole]] = hole;
  }
  sift_up(hole, last);
  return top;
}

Clauses::Clauses(std::vector<double> activities, Effort& effort, Explain explain)
    : effort_(effort),
      explain_(std::move(explain)),
      activities_(activities),
      truth_(2 * activities.size()),
      seen_(activities.size()),
      assignments_(activities.size()),
      watches_(2 * activities.size()) {
  for (Index variable = 0; variable < count(activities); ++variable)
    phases_.push_back(2 * variable);
}

void Clauses::assign(Literal literal, Index reason) {
  truth_[literal] = true;
  assignments_[literal / 2] = {level(), reason};
  trail_.push_back(literal);
  effort_.spend(10);
}

bool Clauses::decide() {
  while (const auto variable = activities_.pop()) {
    effort_.spend(30);
    const Literal literal = phases_[*variable];
    if (is_true(literal) || is_false(literal)) continue;
    level_starts_.push_back(count(trail_));
    assign(literal, kDecision);
    return true;
  }
  return false;
}

void Clauses::backtrack(Index target) {
  if (target >= level()) return;
  for (; count(trail_) > level_starts_[target]; trail_.pop_back()) {
    truth_[trail_.back()] = false;
    prefer(trail_.back());
    activities_.restore(trail_.back() / 2);
  }
  level_starts_.resize(target);
}

void Clauses::watch(Index clause) {
  const Literals& literals = clauses_[clause].literals;
  watches_[literals[0]].push_back({clause, literals[1]});
  watches_[literals[1]].push_back({clause, literals[0]});
}

bool Clauses::propagate(Literal literal, Literals& conflict) {
  const Literal falsified = literal ^ 1;
  std::vector<Watch>& watches = watches_[falsified];
  effort_.spend(count(watches));
  for (Index w = count(watches) - 1; w >= 0; --w) {
    if (is_true(watches[w].blocker)) continue;
    const Index clause = watches[w].clause;
    Literals& literals = clauses_[clause].literals;
    if (literals[0] == falsified) std::swap(literals[0], literals[1]);
    watches[w].blocker = literals[0];
    if (is_true(literals[0])) continue;
    const auto open = std::find_if(literals.begin() + 2, literals.end(),
                                   [&](Literal other) { return !is_false(other); });
    effort_.spend(6 + (open - literals.begin()) / 2);
    if (open != literals.end()) {
      std::swap(literals[1], *open);
      watches_[literals[1]].push_back(watches[w]);
      watches[w] = watches.back();
      watches.pop_back();
    } else if (is_false(literals[0])) {
      for (const Literal other : literals) conflict.push_back(other ^ 1);
      return false;
    } else {
      assign(literals[0], clause);
    }
  }
  return true;
}

void Clauses::reason_for(Literal literal, Literals& reason) {
  reason.clear();
  const Index clause = assignments_[literal / 2].reason;
  if (clause == kTheory) {
    explain_(literal, reason);
  } else {
    for (const Literal other : clauses_[clause].literals) {
      if (other != literal) reason.push_back(other ^ 1);
    }
  }
  effort_.spend(4 + 2 * count(reason));
}

// Replaces literals of the current level by their reasons until only one is left, which comes
// first in the clause. The others' variables are left marked as seen.
Literals Clauses::first_unique_cut(const Literals& conflict) {
  Literals clause(1);
  Index open = 0;
  reason_ = conflict;
  for (auto latest = trail_.rbegin();; ++latest) {
    for (const Literal cause : reason_) {
      const Index variable = cause / 2;
      if (seen_[variable] || assignments_[variable].level == 0) continue;
      seen_[variable] = true;
      activities_.bump(variable);
      effort_.spend(6);
      if (assignments_[variable].level == level()) {
        ++open;
      } else {
        clause.push_back(cause ^ 1);
      }
    }
    while (!seen_[*latest / 2]) ++latest;
    seen_[*latest / 2] = false;
    if (--open == 0) {
      clause[0] = *latest ^ 1;
      return clause;
    }
    reason_for(*latest, reason_);
  }
}

// Drops the literals that follow from the others.
void Clauses::drop_implied(Literals& clause) {
  const Literals original = clause;
  const auto is_known = [&](Literal l) { return seen_[l / 2] || assignments_[l / 2].level == 0; };
  const auto is_implied = [&](Literal literal) {
    if (assignments_[literal / 2].reason == kDecision) return false;
    reason_for(literal ^ 1, reason_);
    return std::all_of(reason_.begin(), reason_.end(), is_known);
  };
  clause.erase(std::remove_if(clause.begin() + 1, clause.end(), is_implied), clause.end());
  for (const Literal literal : original) seen_[literal / 2] = false;
}

bool Clauses::learn(const Literals& conflict) {
  const auto level_of = [&](Literal literal) { return assignments_[literal / 2].level; };
  Index deepest = 0;
  for (const Literal literal : conflict) deepest = std::max(deepest, level_of(literal));
  if (deepest == 0) return false;
  backtrack(deepest);
  Literals clause = first_unique_cut(conflict);
  drop_implied(clause);
  activities_.decay();
  std::sort(clause.begin(), clause.end(), [&](Literal a, Literal b) {
    return std::pair(level_of(a), a) > std::pair(level_of(b), b);
  });
  const Literal asserted = clause[0];
  if (clause.size() == 1) {
    backtrack(0);
    assign(asserted, kDecision);
    return true;
  }
  Index levels = 1;
  for (Index i = 1; i < count(clause); ++i)
    levels += level_of(clause[i]) != level_of(clause[i - 1]);
  backtrack(level_of(clause[1]));
  clauses_.push_back({std::move(clause), levels});
  watch(count(clauses_) - 1);
  assign(asserted, count(clauses_) - 1);
  return true;
}

// What is assigned at level 0 is never explained, so its reasons may go stale here.
void Clauses::restart() {
  backtrack(0);
  if (count(clauses_) < clause_limit_) return;
  std::reverse(clauses_.begin(), clauses_.end());
  std::stable_sort(clauses_.begin(), clauses_.end(),
                   [](const Clause& a, const Clause& b) { return a.levels < b.levels; });
  clauses_.resize(clause_limit_ / 2);
  clause_limit_ += 300;
  for (auto& watches : watches_) watches.clear();
  for (Index clause = 0; clause < count(clauses_); ++clause) watch(clause);
  effort_.spend(count(watches_) + 100 * Steps{clause_limit_});
}

}  // namespace placement
