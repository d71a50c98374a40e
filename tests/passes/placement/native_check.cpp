// Checks each native algorithm by itself, where no other can hide its faults. It is built
// with sanitizers by test_native.py. Usage: native_check ROUNDS
#include <cstdio>
#include <cstdlib>

#include "bound.hpp"
#include "precedence_search.hpp"
#include "repair.hpp"
#include "solve.hpp"
#include "valley_search.hpp"

using namespace placement;

namespace {

int current_seed = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "seed %d: %s\n", current_seed, what);
  std::exit(1);
}

struct Recipe {
  Index buffers, horizon;
  bool aligned, pinned, shaped;
  Bytes scale = 1;
};

void add_pieces(ProblemBuilder& builder, Span life, Index size, const Recipe& recipe,
                Random& random) {
  if (!recipe.shaped || random.below(2) == 0) {
    return builder.add_piece(life.begin, life.end, 0, size * recipe.scale);
  }
  for (Index time = life.begin; time < life.end; ++time) {
    if (time > life.begin && random.below(5) == 0) continue;
    const Index low = random.below(size), high = low + 1 + random.below(size - low);
    builder.add_piece(time, time + 1, low * recipe.scale, high * recipe.scale);
  }
}

// Buffers start whenever there is room under a ceiling, so most sections are full and the
// optimum is often above the bound.
Problem generate(const Recipe& recipe, Random& random) {
  ProblemBuilder builder;
  const Index ceiling = 4 + random.below(2 + recipe.buffers / 2);
  std::vector<Index> loads(recipe.horizon + 5, 0);
  Index made = 0, pin_time = 0;
  for (Index time = 0; time < recipe.horizon; ++time) {
    for (; loads[time] < ceiling && made < recipe.buffers; ++made) {
      const Span life{time, time + 1 + random.below(4)};
      const Index size = std::min(ceiling - loads[time], 1 + random.below(ceiling / 2 + 1));
      Buffer buffer{size * recipe.scale, recipe.aligned ? 1 + random.below(4) : 1};
      if (recipe.pinned && time >= pin_time && random.below(3) == 0) {
        buffer.pin = align_up(random.below(ceiling) * recipe.scale, buffer.alignment);
        pin_time = life.end;
      }
      builder.add_buffer(buffer);
      add_pieces(builder, life, size, recipe, random);
      for (Index t = life.begin; t < life.end; ++t) loads[t] += size;
      if (!recipe.shaped || made == 0 || random.below(2) == 0) continue;
      Overlap overlap{made, made - 1 - random.below(std::min(made, 3)), random.below(6) - 2};
      if (random.below(3) == 0) std::swap(overlap.below, overlap.above);
      builder.add_overlap(overlap);
    }
  }
  return std::move(builder).build();
}

bool fits_with_earlier(const Problem& problem, const Offsets& offsets, Index b) {
  const Buffer& buffer = problem.buffers[b];
  if (offsets[b] < 0 || offsets[b] % buffer.alignment != 0) return false;
  if (buffer.pinned() && offsets[b] != buffer.pin) return false;
  for (Index a = 0; a < b; ++a) {
    bool excused = problem.buffers[a].end <= buffer.begin;
    for (const Overlap& overlap : problem.overlaps[b]) {
      excused |= (overlap.below == a || overlap.above == a) &&
                 offsets[overlap.above] >= offsets[overlap.below] + overlap.lead;
    }
    if (excused) continue;
    for (const Piece& p : problem.pieces[a]) {
      for (const Piece& q : problem.pieces[b]) {
        if (p.begin < q.end && q.begin < p.end && offsets[a] + p.low < offsets[b] + q.high &&
            offsets[b] + q.low < offsets[a] + p.high) {
          return false;
        }
      }
    }
  }
  return true;
}

void require_valid(const Problem& problem, const Offsets& offsets, Bytes capacity) {
  for (Index b = 0; b < problem.size(); ++b) {
    require(fits_with_earlier(problem, offsets, b), "an invalid placement");
  }
  require(problem.height(offsets) <= capacity, "a placement above its capacity");
}

bool brute_force(const Problem& problem, Bytes capacity, Offsets& offsets, Index b = 0) {
  if (b == problem.size()) return true;
  for (offsets[b] = 0; offsets[b] + problem.buffers[b].size <= capacity; ++offsets[b]) {
    if (fits_with_earlier(problem, offsets, b) && brute_force(problem, capacity, offsets, b + 1)) {
      return true;
    }
  }
  return false;
}

// Returns whether the optimum is above the bound, or nothing if the effort ran out.
std::optional<bool> check_searches(const Problem& problem, Random& random) {
  Effort effort(1e9, [] {});
  effort.limit_to(3'000'000);
  Offsets offsets(problem.size(), 0);
  const Bytes bound = lower_bound(problem);
  PrecedenceSearch precedences(problem, *list_precedences(problem, effort), effort);
  Bytes optimum = 1000, pinned_top = 0;
  for (const Buffer& buffer : problem.buffers) {
    if (buffer.pinned()) pinned_top = std::max(pinned_top, buffer.pin + buffer.size);
  }
  while (optimum > pinned_top) {
    const Verdict verdict = precedences.run(optimum - 1, offsets);
    if (verdict == Verdict::kInfeasible) break;
    if (verdict == Verdict::kUnknown) return std::nullopt;
    offsets = precedences.offsets();
    require_valid(problem, offsets, optimum - 1);
    optimum = problem.height(offsets);
  }
  require(bound <= optimum, "the bound is above a placement");
  if (problem.size() <= 7) require(!brute_force(problem, optimum - 1, offsets), "a false proof");
  if (!problem.rectangular) return optimum > bound;
  ValleySearch valleys(problem, effort, random);
  if (optimum > pinned_top) {
    require(valleys.run(optimum - 1, offsets) != Verdict::kFits, "the searches disagree");
  }
  const Verdict verdict = valleys.run(optimum, offsets);
  require(verdict != Verdict::kInfeasible, "the valley search missed a placement");
  if (verdict == Verdict::kUnknown) return std::nullopt;
  require_valid(problem, valleys.offsets(), optimum);
  return optimum > bound;
}

void check_solver(const Problem& problem, Random& random) {
  Request request;
  request.capacity = -1;
  request.steps = 3'000'000;
  const Solution solution = solve(problem, 0, request);
  require_valid(problem, solution.offsets, solution.height);
  require(solution.bound <= solution.height, "the bound is above the placement");
  if (solution.height > kHighestToSearch) return;

  Effort effort(1e9, [] {});
  effort.limit_to(1'000'000);
  Best best;
  Offsets stacked;
  Bytes top = solution.height;
  for (const Buffer& buffer : problem.buffers) {
    stacked.push_back(buffer.pinned() ? buffer.pin : align_up(top, buffer.alignment));
    top = std::max(top, stacked.back() + buffer.size);
  }
  if (top > kHighestToSearch) return;
  best.offer(problem, stacked);
  Repair(problem, effort, random).improve(best);
  require_valid(problem, best.offsets, best.height);
  require(solution.bound <= best.height, "the bound is above a repaired placement");
}

}  // namespace

int main(int, char** arguments) {
  int decided = 0, above_bound = 0, plain_above_bound = 0;
  for (; current_seed < std::atoi(arguments[1]); ++current_seed) {
    Random random(current_seed);
    const auto one_in = [&](Index n) { return random.below(n) == 0; };
    Recipe recipe{one_in(2) ? 7 : 8 + random.below(16), 12, one_in(3), one_in(3), one_in(3)};
    if (const auto above = check_searches(generate(recipe, random), random)) {
      ++decided;
      above_bound += *above;
      plain_above_bound += *above && !recipe.aligned && !recipe.pinned && !recipe.shaped;
    }
    if (current_seed % 100 != 0) continue;
    if (one_in(3)) {
      recipe.buffers = 15;  // Of at most 7 units each, so the total is just under 2**63.
      recipe.scale = Bytes{1} << (53 + random.below(4));
    } else {
      recipe.buffers = recipe.horizon = 150;
    }
    check_solver(generate(recipe, random), random);
  }
  std::printf("%d %d %d\n", decided, above_bound, plain_above_bound);
}
