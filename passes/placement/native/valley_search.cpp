#include "valley_search.hpp"

#include <map>
#include <tuple>

#include "order.hpp"

namespace placement {
namespace {

constexpr Index kNoTwin = -1;
constexpr std::pair<Bytes, Bytes> kForced{-1, -1};

std::vector<Index> find_twins(const Problem& problem) {
  std::vector<Index> twins(problem.size(), kNoTwin);
  std::map<std::tuple<Index, Index, Bytes, Bytes>, Index> latest;
  for (Index b = 0; b < problem.size(); ++b) {
    const Buffer& buffer = problem.buffers[b];
    if (buffer.pinned()) continue;
    const auto kind = std::tuple(buffer.begin, buffer.end, buffer.size, buffer.alignment);
    twins[b] = std::exchange(latest.try_emplace(kind, kNoTwin).first->second, b);
  }
  return twins;
}

}  // namespace

ValleySearch::ValleySearch(const Problem& problem, Effort& effort, Random& random)
    : problem_(problem),
      effort_(effort),
      random_(random),
      skyline_(problem, effort),
      offsets_(problem.size()),
      twins_(find_twins(problem)),
      cover_changes_(problem.sections + 1) {}

void ValleySearch::draw_strategy(const Offsets& guide) {
  rule_ = static_cast<Rule>(random_.below(3));
  prefer_walls_ = random_.below(4) == 0;
  const int recipe = random_.below(kBlends + 1);
  const auto order = descending(problem_.size(), [&](Index b) {
    if (recipe < kBlends) return blend(problem_.buffers[b], recipe) * random_.noise(0.3);
    const double jitter = 0.05 * static_cast<double>(skyline_.capacity) * random_.uniform();
    return -(static_cast<double>(guide[b]) + jitter);
  });
  std::vector<Index>& ranks = skyline_.ranks;
  for (Index rank = 0; rank < problem_.size(); ++rank) ranks[order[rank]] = rank;
  // Twins go in a fixed order, and their ranks must agree with it.
  for (Index b = 0; b < problem_.size(); ++b) {
    for (Index t = b; twins_[t] != kNoTwin && ranks[twins_[t]] > ranks[t]; t = twins_[t]) {
      std::swap(ranks[twins_[t]], ranks[t]);
      effort_.spend(1);
    }
  }
  effort_.spend(50 * problem_.size());
}

// Finds the candidates, and lowers the wall to any pin or aligned offset inside the valley.
void ValleySearch::survey(Valley& valley) {
  valley.candidates.clear();
  bool wasteful = false;
  Steps visited = 0;
  skyline_.for_each_starting(valley.span, [&](Index b) {
    ++visited;
    const Buffer& buffer = problem_.buffers[b];
    if (buffer.end > valley.span.end) return;
    const Skyline::Position& position = skyline_.position(b);
    if (position.rest > valley.floor) {
      valley.wall = std::min(valley.wall, position.rest);
    } else if (position.rest < valley.floor) {
      wasteful |= position.rest + buffer.size <= valley.floor;
    } else if (position.barred_at != valley.floor &&
               (twins_[b] == kNoTwin || skyline_.is_placed(twins_[b]))) {
      valley.candidates.push_back(b);
    }
  });
  effort_.spend(2 * visited);
  if (wasteful) {  // A buffer fits in a hole that was left empty, so this is a dead end.
    valley.wall = kInfinity;
    valley.candidates.clear();
  }
}

ValleySearch::Pick ValleySearch::pick_gap(const Valley& valley) {
  const auto [begin, end] = valley.span;
  std::fill(cover_changes_.begin() + begin, cover_changes_.begin() + end + 1, 0);
  for (const Index b : valley.candidates) {
    ++cover_changes_[problem_.buffers[b].begin];
    --cover_changes_[problem_.buffers[b].end];
  }
  effort_.spend(2 * (end - begin) + count(valley.candidates));
  Pick best;
  for (Index s = begin, cover = 0; s < end; ++s) {
    cover += cover_changes_[s];
    if (cover == 0) {
      Index last = s + 1;
      while (last < end && cover_changes_[last] == 0) ++last;
      return {kForced, {s, last}};
    }
    const Bytes slack = skyline_.capacity - valley.floor - skyline_.section(s).remaining;
    const Bytes options = cover + (slack > 0);
    const auto score = rule_ == Rule::kFewestOptions ? std::pair(options, slack)
                       : rule_ == Rule::kLeastSlack  ? std::pair(slack, options)
                                                     : std::pair(valley.floor, options);
    if (score < best.score) best = {score, {s, s + 1}};
  }
  return best;
}

void ValleySearch::push_choice(const Valley& valley, Span gap, Index leftmost) {
  const Index first = count(options_);
  // If the gap is left empty, what comes above it rests on a wall or on another candidate.
  Bytes raised_floor = valley.wall;
  for (const Index b : valley.candidates) {
    const Buffer& buffer = problem_.buffers[b];
    if (gap.meets(buffer.span())) {
      options_.push_back(b);
    } else {
      raised_floor = std::min(raised_floor, valley.floor + buffer.size);
    }
  }
  const auto key = [&](Index b) {
    const Buffer& buffer = problem_.buffers[b];
    const int walls = (buffer.begin == valley.span.begin) + (buffer.end == valley.span.end);
    return std::pair(prefer_walls_ ? -walls : 0, skyline_.ranks[b]);
  };
  std::sort(options_.begin() + first, options_.end(),
            [&](Index a, Index b) { return key(a) < key(b); });
  Span with_walls = valley.span;
  if (skyline_.section(valley.span.begin).crossing > 0) --with_walls.begin;
  if (skyline_.section(valley.span.end).crossing > 0) ++with_walls.end;
  choices_.push_back({skyline_.mark(), gap, gap, with_walls, valley.floor, raised_floor, first,
                      first, count(options_), leftmost});
  effort_.spend(20 + count(valley.candidates) + 4 * (count(options_) - first));
}

// Chooses among the valleys up to the first moment that no unplaced buffer crosses, since what
// lies beyond is independent. False if everything is placed.
bool ValleySearch::open_choice(Index leftmost) {
  while (leftmost < problem_.sections && skyline_.section(leftmost).remaining == 0) ++leftmost;
  if (leftmost == problem_.sections) return false;
  Pick best;
  Bytes left = kInfinity;
  for (Index begin = leftmost; best.score != kForced;) {
    const Bytes floor = skyline_.section(begin).floor;
    Index end = begin + 1;
    while (skyline_.section(end).crossing > 0 && skyline_.section(end).floor == floor) ++end;
    effort_.spend(end - begin + 2);
    const Bytes right =
        skyline_.section(end).crossing > 0 ? skyline_.section(end).floor : kInfinity;
    if (left > floor && right > floor) {
      surveyed_.span = {begin, end};
      surveyed_.floor = floor;
      surveyed_.wall = std::min(left, right);
      survey(surveyed_);
      if (const Pick pick = pick_gap(surveyed_); pick.score < best.score) {
        best = pick;
        std::swap(surveyed_, chosen_);
      }
    }
    if (right == kInfinity) break;
    left = floor;
    begin = end;
  }
  push_choice(chosen_, best.gap, leftmost);
  return true;
}

// Returns the sections that a failure depends on. A choice with no branch left is closed.
std::optional<Span> ValleySearch::try_next_branch() {
  Choice& choice = choices_.back();
  const Index branch = choice.next++;
  if (branch < choice.last) {
    const Index b = options_[branch];
    choice.touched = problem_.buffers[b].span();
    offsets_[b] = choice.floor;
    return skyline_.place(b, choice.floor);
  }
  if (branch == choice.last && choice.raised_floor != kInfinity) {
    choice.touched = choice.gap;
    return skyline_.raise(choice.gap, choice.raised_floor);
  }
  const Span reason = choice.reason;
  choices_.pop_back();
  return reason;
}

// Undoes choices back to the latest that touched the conflict. False if none did.
bool ValleySearch::jump_back(Span conflict) {
  while (!choices_.empty() && !choices_.back().touched.meets(conflict)) choices_.pop_back();
  if (choices_.empty()) return false;
  Choice& choice = choices_.back();
  choice.reason.include(conflict);
  options_.resize(choice.last);
  skyline_.undo(choice.mark);
  return true;
}

Verdict ValleySearch::descend(Steps conflicts) {
  choices_.clear();
  options_.clear();
  if (!open_choice(0)) return Verdict::kFits;
  while (conflicts > 0 && !effort_.exhausted()) {
    if (const std::optional<Span> conflict = try_next_branch()) {
      if (!jump_back(*conflict)) return Verdict::kInfeasible;
      --conflicts;
    } else if (!open_choice(choices_.back().leftmost)) {
      return Verdict::kFits;
    }
  }
  return Verdict::kUnknown;
}

Verdict ValleySearch::run(Bytes capacity, const Offsets& guide) {
  skyline_.capacity = capacity;
  for (Index s = 0; s < problem_.sections; ++s) {
    if (skyline_.section(s).remaining > capacity) return Verdict::kInfeasible;
  }
  Verdict verdict = Verdict::kUnknown;
  while (verdict == Verdict::kUnknown && !effort_.exhausted()) {
    draw_strategy(guide);
    verdict = descend(2 * luby(restarts_++) * problem_.size());
    skyline_.undo({});
  }
  return verdict;
}

}  // namespace placement
