#include "reorder.hpp"

#include "bound.hpp"
#include "order.hpp"

namespace placement {
namespace {

// Passes without a gain, after which a series of orders is given up.
constexpr Steps kPatience = 12;

std::vector<Index> busiest_sections(const Problem& problem, const std::vector<Bytes>& loads) {
  const Index leaves = problem.sections;
  const auto busier = [&](Index a, Index b) { return loads[b] > loads[a] ? b : a; };
  std::vector<Index> tree(2 * leaves), busiest;
  std::iota(tree.begin() + leaves, tree.end(), 0);
  for (Index n = leaves - 1; n > 0; --n) tree[n] = busier(tree[2 * n], tree[2 * n + 1]);
  for (const Buffer& buffer : problem.buffers) {
    Index section = buffer.begin;
    for (Index l = buffer.begin + leaves, r = buffer.end + leaves; l < r; l /= 2, r /= 2) {
      if (l % 2 == 1) section = busier(section, tree[l++]);
      if (r % 2 == 1) section = busier(section, tree[--r]);
    }
    busiest.push_back(section);
  }
  return busiest;
}

}  // namespace

Reorder::Reorder(const Problem& problem, Effort& effort, Random& random)
    : problem_(problem),
      effort_(effort),
      random_(random),
      loads_(section_loads(problem)),
      busiest_(busiest_sections(problem, loads_)) {}

BottomUp& Reorder::bottom_up() {
  return bottom_up_ ? *bottom_up_ : bottom_up_.emplace(problem_, effort_);
}

std::optional<Offsets> Reorder::pack(Packer packer, const std::vector<Index>& order) {
  effort_.spend(40 * Steps{problem_.size()});  // For making the order.
  if (packer == Packer::kBottomUp) return bottom_up().pack(order);
  if (!fitter_) fitter_.emplace(problem_, effort_);
  return fitter_->fit(order, packer == Packer::kLowestHole ? Hole::kLowest : Hole::kTightest);
}

void Reorder::start(Best& best) {
  const auto order = [&](Priority priority) {
    return descending(problem_.size(), [&](Index b) {
      return urgency(problem_.buffers[b], loads_[busiest_[b]], priority);
    });
  };
  const auto attempt = [&](Packer packer, Priority priority) {
    if (best.reached() || effort_.exhausted()) return;
    if (const auto offsets = pack(packer, order(priority))) best.offer(problem_, *offsets);
  };
  best.offer(problem_, *bottom_up().pack(order(kPriorities[0]), true));

  // Looking for holes can take quadratic time, so the other attempts have a limit.
  const Steps allowance = 30'000'000 + 2000 * static_cast<Steps>(problem_.pieces.total());
  if (!suits_bottom_up()) {
    Effort::Turn turn(effort_, allowance);
    attempt(Packer::kLowestHole, kPriorities[0]);
  }
  Effort::Turn turn(effort_, std::min<Steps>(allowance, 250'000'000));
  for (const Priority priority : kPriorities) {
    if (priority == kPriorities[0]) continue;
    attempt(suits_bottom_up() ? Packer::kBottomUp : Packer::kLowestHole, priority);
  }
  for (const Priority priority : kPriorities) {
    if (suits_bottom_up()) attempt(Packer::kLowestHole, priority);
    if (is_by_size(priority)) attempt(Packer::kTightestHole, priority);
  }
}

void Reorder::begin_series() {
  packer_ = suits_bottom_up() && ++series_ % 8 != 0 ? Packer::kBottomUp : Packer::kLowestHole;
  blame_ = static_cast<Blame>(random_.below(3));
  const int recipe = random_.below(kBlends), squarings = random_.below(7);
  const auto peak = static_cast<double>(1 + *std::max_element(loads_.begin(), loads_.end()));
  urgency_.clear();
  for (Index b = 0; b < problem_.size(); ++b) {
    // Holes cost nothing where the load is low, so buffers near the peak may come first.
    double pressure = squarings == 0 ? 1 : static_cast<double>(loads_[busiest_[b]]) / peak;
    for (int i = 0; i < squarings; ++i) pressure *= pressure;
    urgency_.push_back(blend(problem_.buffers[b], recipe) * pressure);
  }
  series_height_ = kInfinity;
  patience_ = kPatience;
}

void Reorder::promote(const Offsets& offsets, Bytes limit) {
  std::vector<Index> troubles_before(problem_.sections + 1, 0);
  for (Index b = 0; b < problem_.size(); ++b) {
    if (offsets[b] + problem_.buffers[b].size <= limit) continue;
    troubles_before[busiest_[b] + 1] = 1;
    if (blame_ != Blame::kBystanders) urgency_[b] *= 1 + 30 * random_.uniform() * random_.uniform();
  }
  if (blame_ == Blame::kCulprits) return;
  std::partial_sum(troubles_before.begin(), troubles_before.end(), troubles_before.begin());
  for (Index b = 0; b < problem_.size(); ++b) {
    const Buffer& buffer = problem_.buffers[b];
    if (troubles_before[buffer.end] > troubles_before[buffer.begin]) {
      urgency_[b] *= 1 + 3 * random_.uniform();
    }
  }
}

void Reorder::improve(Best& best) {
  while (!best.settled() && !effort_.exhausted()) {
    if (patience_ == 0) begin_series();
    const auto order = descending(problem_.size(), [&](Index b) { return urgency_[b]; });
    const std::optional<Offsets> offsets = pack(packer_, order);
    if (!offsets) return;
    const Bytes height = problem_.height(*offsets);
    patience_ = height < series_height_ ? kPatience : patience_ - 1;
    series_height_ = std::min(series_height_, height);
    best.offer(problem_, *offsets);
    promote(*offsets, best.goal() + (best.height - best.goal()) / 2);
  }
}

}  // namespace placement
