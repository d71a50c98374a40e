#include "precedence_search.hpp"

#include "lifetime_index.hpp"

namespace placement {
namespace {

constexpr Index kMostPairs = 300'000;
// Unequal alignments can make buffers push each other round a cycle a few bytes at a time.
constexpr Index kMostPushes = 4'000'000;
constexpr Index kNoOrigin = -1;

void merge_ranges(std::vector<OpenRange>& ranges) {
  std::sort(ranges.begin(), ranges.end(), [](auto a, auto b) { return a.after < b.after; });
  Index kept = 0;
  for (const OpenRange range : ranges) {
    if (kept > 0 && range.after < ranges[kept - 1].before) {
      ranges[kept - 1].before = std::max(ranges[kept - 1].before, range.before);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
}

}  // namespace

std::optional<std::vector<Precedence>> list_precedences(const Problem& problem, Effort& effort) {
  std::vector<Precedence> precedences;
  std::vector<OpenRange> ranges;
  LifetimeIndex earlier(problem);
  Index pairs = 0;
  for (Index b = 0; b < problem.size(); ++b) {
    const Buffer& buffer = problem.buffers[b];
    earlier.for_each_live(buffer.begin, buffer.end, [&](Index a) {
      ++pairs;
      effort.spend(30);
      if (buffer.pinned() && problem.buffers[a].pinned()) return;
      ranges.clear();
      problem.clashes(a, b, ranges);
      merge_ranges(ranges);
      const Bytes grain = std::gcd(buffer.alignment, problem.buffers[a].alignment);
      for (const OpenRange& range : ranges) {
        precedences.push_back({a, b, align_up(range.before, grain)});
        precedences.push_back({b, a, align_up(-range.after, grain)});
      }
    });
    if (std::max(pairs, count(precedences) / 2) > kMostPairs) return std::nullopt;
    earlier.insert(b);
  }
  return precedences;
}

PrecedenceSearch::PrecedenceSearch(const Problem& problem, std::vector<Precedence> precedences,
                                   Effort& effort)
    : problem_(problem),
      effort_(effort),
      precedences_(std::move(precedences)),
      implied_by_(precedences_.size() / 2),
      offsets_(problem.size()) {
  std::vector<std::pair<Index, Arc>> arcs;
  for (Literal literal = 0; literal < count(precedences_); ++literal) {
    const auto [from, to, distance] = precedences_[literal];
    arcs.push_back({2 * from, {literal, 2 * to, distance}});
    arcs.push_back({2 * to + 1, {literal, 2 * from + 1, distance}});
  }
  arcs_ = Rows<Arc>(2 * problem.size(), arcs);
}

void PrecedenceSearch::reset() {
  // Until there are conflicts to go by, large buffers are ordered first.
  std::vector<double> activities;
  for (Literal literal = 0; literal < count(precedences_); literal += 2) {
    const Precedence& pair = precedences_[literal];
    activities.push_back(0x1p-64 * static_cast<double>(std::min(problem_.buffers[pair.from].size,
                                                                problem_.buffers[pair.to].size)));
  }
  clauses_.emplace(std::move(activities), effort_, [this](Literal literal, Literals& reason) {
    for (const Index cause : implied_by_[literal / 2]) trace(cause, reason);
  });
  limits_.clear();
  for (const Buffer& buffer : problem_.buffers) {
    limits_.push_back({buffer.pinned() ? buffer.pin : 0, kGiven});
    limits_.push_back({buffer.pinned() ? -buffer.pin : -kInfinity, kGiven});
  }
  pushes_.clear();
  enforced_.clear();
  is_enforced_.assign(precedences_.size(), false);
  is_queued_.assign(limits_.size(), false);
  restarts_ = 0;
  effort_.spend(20 * count(precedences_));
}

void PrecedenceSearch::trace(Index cause, Literals& literals) const {
  for (; cause != kGiven; cause = pushes_[cause].source) literals.push_back(pushes_[cause].literal);
}

// Whether the arc completes a cycle of positive length, which is then left in conflict_.
bool PrecedenceSearch::closes_cycle(Index source, const Arc& arc) {
  const Index first_push = enforced_.back().second;
  Bytes length = arc.distance;
  conflict_ = {arc.literal};
  for (Index cause = limits_[source].cause; cause >= first_push; cause = pushes_[cause].source) {
    conflict_.push_back(pushes_[cause].literal);
    length += precedences_[pushes_[cause].literal].distance;
  }
  if (length <= 0) conflict_.clear();
  return length > 0;
}

// Raises the arc's target if need be. Any new cycle runs through `origin`.
bool PrecedenceSearch::push(Index source, const Arc& arc, Index origin) {
  Limit& target = limits_[arc.target];
  const Bytes needed = limits_[source].value + arc.distance;
  if (needed <= target.value) return true;
  if (arc.target == origin && closes_cycle(source, arc)) return false;
  pushes_.push_back({arc.target, target, arc.literal, limits_[source].cause});
  target = {align_up(needed, problem_.buffers[arc.target / 2].alignment), count(pushes_) - 1};
  overwhelmed_ = count(pushes_) > kMostPushes;
  const Limit& opposite = limits_[arc.target ^ 1];
  if (target.value + opposite.value > 0 || overwhelmed_) {
    trace(target.cause, conflict_);
    trace(opposite.cause, conflict_);
    return false;
  }
  if (!is_queued_[arc.target]) queue_.push_back(arc.target);
  is_queued_[arc.target] = true;
  return true;
}

// Passes the queued limits on, and rules out the precedences that no longer have room.
bool PrecedenceSearch::spread(Index origin) {
  bool consistent = true;
  for (Index head = 0; head < count(queue_); ++head) {
    const Index source = queue_[head];
    is_queued_[source] = false;
    effort_.spend(6 + count(arcs_[source]));
    for (const Arc& arc : arcs_[source]) {
      if (!consistent) break;
      if (is_enforced_[arc.literal]) {
        consistent = push(source, arc, origin);
      } else if (!clauses_->is_false(arc.literal) && !clauses_->is_true(arc.literal)) {
        const Limit &start = limits_[source], &ceiling = limits_[arc.target ^ 1];
        if (start.value + arc.distance + ceiling.value <= 0) continue;
        implied_by_[arc.literal / 2] = {start.cause, ceiling.cause};
        clauses_->imply(arc.literal ^ 1);
      }
    }
  }
  queue_.clear();
  return consistent;
}

bool PrecedenceSearch::enforce(Literal literal) {
  enforced_.emplace_back(literal, count(pushes_));
  is_enforced_[literal] = true;
  const auto [from, to, distance] = precedences_[literal];
  return clauses_->propagate(literal, conflict_) &&
         push(2 * from, {literal, 2 * to, distance}, kNoOrigin) && spread(2 * from) &&
         push(2 * to + 1, {literal, 2 * from + 1, distance}, kNoOrigin) && spread(2 * to + 1);
}

bool PrecedenceSearch::propagate() {
  conflict_.clear();
  while (enforced_.size() < clauses_->trail().size()) {
    if (!enforce(clauses_->trail()[enforced_.size()])) return false;
  }
  return true;
}

// Keeps the effects of only the first `literals` on the trail.
void PrecedenceSearch::rewind(Index literals) {
  for (; count(enforced_) > literals; enforced_.pop_back()) {
    is_enforced_[enforced_.back().first] = false;
    for (; count(pushes_) > enforced_.back().second; pushes_.pop_back()) {
      limits_[pushes_.back().limit] = pushes_.back().before;
    }
  }
}

bool PrecedenceSearch::tighten(Bytes capacity) {
  clauses_->restart();
  rewind(count(clauses_->trail()));
  for (Index b = 0; b < problem_.size(); ++b) {
    const Buffer& buffer = problem_.buffers[b];
    const Bytes ceiling = align_up(buffer.size - capacity, buffer.alignment);
    if (!buffer.pinned() && ceiling > limits_[2 * b + 1].value)
      limits_[2 * b + 1] = {ceiling, kGiven};
    if (limits_[2 * b].value + limits_[2 * b + 1].value > 0) return false;
  }
  for (Index b = 0; b < problem_.size(); ++b) queue_.push_back(2 * b + 1);
  return spread(kNoOrigin);
}

void PrecedenceSearch::follow(const Offsets& guide) {
  for (Literal literal = 0; literal < count(precedences_); literal += 2) {
    const auto [from, to, distance] = precedences_[literal];
    clauses_->prefer(guide[to] - guide[from] >= distance ? literal : literal + 1);
  }
  effort_.spend(count(precedences_));
}

// Runs until a verdict or the next restart.
Verdict PrecedenceSearch::search() {
  Steps conflicts = 100 * luby(restarts_++);
  while (conflicts > 0 && !effort_.exhausted()) {
    if (propagate()) {
      if (!clauses_->decide()) return Verdict::kFits;
    } else {
      if (overwhelmed_ || !clauses_->learn(conflict_)) return Verdict::kInfeasible;
      rewind(count(clauses_->trail()) - 1);
      --conflicts;
    }
  }
  clauses_->restart();
  rewind(count(clauses_->trail()));
  return Verdict::kUnknown;
}

Verdict PrecedenceSearch::run(Bytes capacity, const Offsets& guide) {
  if (overwhelmed_) return Verdict::kUnknown;
  if (capacity > capacity_) reset();
  Verdict verdict = Verdict::kUnknown;
  if (capacity != capacity_ && !tighten(capacity)) verdict = Verdict::kInfeasible;
  capacity_ = capacity;
  while (verdict == Verdict::kUnknown && !effort_.exhausted()) {
    follow(guide);
    verdict = search();
  }
  if (verdict == Verdict::kInfeasible) capacity_ = -1;  // The state is of no further use.
  for (Index b = 0; b < problem_.size(); ++b) offsets_[b] = limits_[2 * b].value;
  return overwhelmed_ ? Verdict::kUnknown : verdict;
}

}  // namespace placement
