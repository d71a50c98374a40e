#include "bottom_up.hpp"

namespace placement {
namespace {

constexpr Index kPointsPerLeaf = 8;

// A level stretch of the skyline. It ends where the next begins.
struct Ledge {
  Index begin;
  Bytes height;
};

}  // namespace

Waiting::Waiting(const Problem& problem, Effort& effort)
    : effort_(effort), problem_size_(problem.size()) {
  for (Index b = 0; b < problem.size(); ++b) {
    const Buffer& buffer = problem.buffers[b];
    if (!buffer.pinned()) points_.push_back({buffer.begin, buffer.end, b, kNone});
  }
  while (leaves_ * kPointsPerLeaf < count(points_)) leaves_ *= 2;
  split(0, leaves_ * kPointsPerLeaf, true);
  nodes_.resize(2 * leaves_);
}

void Waiting::split(Index first, Index width, bool by_begin) {
  if (width == kPointsPerLeaf) return;
  const Index middle = first + width / 2, last = std::min(first + width, count(points_));
  if (middle < last) {
    const auto key = [by_begin](const Point& p) {
      return std::pair(by_begin ? p.begin : p.end, p.buffer);
    };
    std::nth_element(points_.begin() + first, points_.begin() + middle, points_.begin() + last,
                     [&](const Point& a, const Point& b) { return key(a) < key(b); });
    effort_.spend(last - first);
    split(middle, width / 2, !by_begin);
  }
  split(first, width / 2, !by_begin);
}

void Waiting::summarise(Index node) {
  Summary sum;
  const auto include = [&sum](const Summary& part) {
    sum.latest_begin = std::max(sum.latest_begin, part.latest_begin);
    sum.earliest_end = std::min(sum.earliest_end, part.earliest_end);
    if (part.rank < sum.rank) {
      sum.rank = part.rank;
      sum.point = part.point;
    }
  };
  if (node < leaves_) {
    include(nodes_[2 * node]);
    include(nodes_[2 * node + 1]);
  } else {
    const Index first = (node - leaves_) * kPointsPerLeaf;
    for (Index p = first; p < std::min(first + kPointsPerLeaf, count(points_)); ++p) {
      if (points_[p].rank != kNone) include({points_[p].begin, points_[p].end, points_[p].rank, p});
    }
  }
  nodes_[node] = sum;
  effort_.spend(2);
}

void Waiting::reset(const std::vector<Index>& order) {
  std::vector<Index> ranks(problem_size_);
  for (Index rank = 0; rank < count(order); ++rank) ranks[order[rank]] = rank;
  for (Point& point : points_) point.rank = ranks[point.buffer];
  for (Index node = 2 * leaves_ - 1; node > 0; --node) summarise(node);
}

void Waiting::find(Index node, Index begin, Index end, Summary& best) {
  effort_.spend(2);
  const Summary& sum = nodes_[node];
  if (sum.rank >= best.rank || sum.latest_begin < begin || sum.earliest_end > end) return;
  const auto consider = [&](Index p) {
    const Point& point = points_[p];
    if (point.rank >= best.rank || point.begin < begin || point.end > end) return false;
    best.rank = point.rank;
    best.point = p;
    return true;
  };
  if (consider(sum.point)) return;
  if (node < leaves_) {
    const Index likelier = 2 * node + (nodes_[2 * node + 1].rank < nodes_[2 * node].rank);
    find(likelier, begin, end, best);
    find(likelier ^ 1, begin, end, best);
  } else {
    const Index first = (node - leaves_) * kPointsPerLeaf;
    for (Index p = first; p < std::min(first + kPointsPerLeaf, count(points_)); ++p) consider(p);
  }
}

Index Waiting::take_within(Index begin, Index end) {
  Summary best;
  find(1, begin, end, best);
  if (best.rank == kNone) return kNone;
  points_[best.point].rank = kNone;
  for (Index node = leaves_ + best.point / kPointsPerLeaf; node > 0; node /= 2) summarise(node);
  return points_[best.point].buffer;
}

BottomUp::BottomUp(const Problem& problem, Effort& effort)
    : problem_(problem), effort_(effort), waiting_(problem, effort) {}

// Valleys don't affect each other, so they may be filled in any order. This fills the leftmost:
// `behind` descends to the current ledge, and `ahead` holds the rest, nearest last.
std::optional<Offsets> BottomUp::pack(const std::vector<Index>& order, bool must_finish) {
  waiting_.reset(order);
  Offsets offsets(problem_.size());
  Bytes ground = 0;
  for (Index b = 0; b < problem_.size(); ++b) {
    const Buffer& buffer = problem_.buffers[b];
    offsets[b] = buffer.pin;
    if (buffer.pinned()) ground = std::max(ground, buffer.pin + buffer.size);
  }
  std::vector<Ledge> behind, ahead{{0, ground}};
  while (must_finish || !effort_.exhausted()) {
    if (!ahead.empty() && (behind.empty() || ahead.back().height <= behind.back().height)) {
      if (behind.empty() || ahead.back().height < behind.back().height) {
        behind.push_back(ahead.back());
      }
      ahead.pop_back();
      continue;
    }
    const Ledge ledge = behind.back();
    behind.pop_back();
    const Ledge next = ahead.empty() ? Ledge{problem_.sections, kInfinity} : ahead.back();
    const Index b = waiting_.take_within(ledge.begin, next.begin);
    if (b == Waiting::kNone) {
      if (behind.empty() && ahead.empty()) return offsets;
      const Bytes left_wall = behind.empty() ? kInfinity : behind.back().height;
      ahead.push_back({ledge.begin, std::min(left_wall, next.height)});
      continue;
    }
    const Buffer& buffer = problem_.buffers[b];
    offsets[b] = align_up(ledge.height, buffer.alignment);
    if (buffer.end < next.begin) ahead.push_back({buffer.end, ledge.height});
    ahead.push_back({buffer.begin, offsets[b] + buffer.size});
    if (ledge.begin < buffer.begin) ahead.push_back(ledge);
  }
  return std::nullopt;
}

}  // namespace placement
