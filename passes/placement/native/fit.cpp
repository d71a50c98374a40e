#include "fit.hpp"

namespace placement {
namespace {

constexpr Bytes kUnplaced = -1;

// Returns the steps taken.
Steps merge_into(Occupancy::Extents& extents, Extent extent) {
  const auto first = std::partition_point(extents.begin(), extents.end(),
                                          [&](const Extent& e) { return e.high < extent.low; });
  auto last = first;
  for (; last != extents.end() && last->low <= extent.high; ++last) {
    extent = {std::min(extent.low, last->low), std::max(extent.high, last->high)};
  }
  const Steps moved = last - first == 1 ? 0 : extents.end() - last;
  if (first == last) {
    extents.insert(first, extent);
  } else {
    *first = extent;
    extents.erase(first + 1, last);
  }
  return 14 + moved / 8;
}

}  // namespace

Occupancy::Occupancy(Index sections) {
  while (leaves_ < sections) leaves_ *= 2;
  nodes_.resize(leaves_ + sections);
}

void Occupancy::clear() {
  for (Node& node : nodes_) {
    node.throughout.clear();
    node.sometime.clear();
  }
}

// `whole` gets the nodes that tile the range, and `part` their ancestors.
template <class Whole, class Part>
void Occupancy::for_each_node(Index begin, Index end, Whole whole, Part part) const {
  const Index first = begin + leaves_, last = end + leaves_;
  for (Index left = first, right = last; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) whole(left++);
    if (right % 2 == 1) whole(--right);
  }
  for (int level = 1; (first >> level) > 0; ++level) {
    const Index left = first >> level, right = (last - 1) >> level;
    const bool cuts_left = (left << level) != first, cuts_right = ((right + 1) << level) != last;
    if (cuts_left) part(left);
    if (cuts_right && !(cuts_left && left == right)) part(right);
  }
}

void Occupancy::take(Index begin, Index end, Extent extent, Effort& effort) {
  const auto sometime = [&](Index n) { effort.spend(merge_into(nodes_[n].sometime, extent)); };
  const auto throughout = [&](Index n) {
    sometime(n);
    if (n < leaves_) effort.spend(merge_into(nodes_[n].throughout, extent));
  };
  for_each_node(begin, end, throughout, sometime);
}

template <class Visit>
void Occupancy::for_each_set(Index begin, Index end, Visit visit) const {
  for_each_node(
      begin, end, [&](Index n) { visit(nodes_[n].sometime); },
      [&](Index n) { visit(nodes_[n].throughout); });
}

Fitter::Fitter(const Problem& problem, Effort& effort)
    : problem_(problem), effort_(effort), occupancy_(problem.sections) {}

void Fitter::clear() {
  occupancy_.clear();
  offsets_.assign(problem_.size(), kUnplaced);
  if (problem_.overlaps.total() == 0) return;
  if (!awaiting_) awaiting_.emplace(problem_);
  partners_to_come_.resize(problem_.size());
  for (Index b = 0; b < problem_.size(); ++b) {
    awaiting_->erase(b);
    partners_to_come_[b] = count(problem_.overlaps[b]);
  }
}

void Fitter::gather_obstacles(Index b) {
  cursors_.clear();
  const auto avoid = [&](const Occupancy::Extents& extents, Bytes low, Bytes high) {
    if (extents.empty()) return;
    cursors_.push_back({extents.data(), extents.data() + extents.size(), low, high});
  };
  for (const Piece& piece : problem_.pieces[b]) {
    occupancy_.for_each_set(piece.begin, piece.end,
                            [&](const auto& extents) { avoid(extents, piece.low, piece.high); });
  }
  if (!awaiting_) return;
  forbidden_.clear();
  awaiting_->for_each_live(problem_.buffers[b].begin, problem_.buffers[b].end, [&](Index other) {
    clashes_.clear();
    problem_.clashes(other, b, clashes_);
    for (const OpenRange& range : clashes_) {
      const Extent offsets{offsets_[other] + range.after + 1, offsets_[other] + range.before};
      effort_.spend(10 + merge_into(forbidden_, offsets));
    }
  });
  avoid(forbidden_, 0, 1);
}

// The lowest free offset from `offset` on, and how far the buffer could rise from there.
Fitter::Vacancy Fitter::next_vacancy(Bytes offset, Bytes alignment) {
  offset = align_up(offset, alignment);
  for (;;) {
    const Bytes tried = offset;
    Bytes spare = kInfinity;
    Steps steps = count(cursors_);
    for (Cursor& cursor : cursors_) {
      for (; cursor.next != cursor.last && cursor.next->low - cursor.high < offset; ++cursor.next) {
        offset = std::max(offset, align_up(cursor.next->high - cursor.low, alignment));
        ++steps;
      }
      if (cursor.next != cursor.last) {
        spare = std::min(spare, cursor.next->low - cursor.high - offset);
      }
    }
    effort_.spend(steps);
    if (offset == tried) return {offset, spare};
  }
}

Bytes Fitter::choose_offset(Index b, Hole hole) {
  const Bytes alignment = problem_.buffers[b].alignment;
  gather_obstacles(b);
  Vacancy best = next_vacancy(0, alignment);
  if (hole == Hole::kLowest) return best.offset;
  for (Vacancy vacancy = best; vacancy.spare != kInfinity && best.spare > 0;) {
    vacancy = next_vacancy(vacancy.offset + vacancy.spare + 1, alignment);
    if (vacancy.spare < best.spare) best = vacancy;
  }
  return best.offset;
}

void Fitter::merge_into_occupancy(Index b) {
  for (const Piece& piece : problem_.pieces[b]) {
    const Extent extent{offsets_[b] + piece.low, offsets_[b] + piece.high};
    occupancy_.take(piece.begin, piece.end, extent, effort_);
  }
}

void Fitter::put(Index b, Bytes offset) {
  offsets_[b] = offset;
  for (const Overlap& overlap : problem_.overlaps[b]) {
    const Index partner = overlap.partner_of(b);
    if (--partners_to_come_[partner] == 0 && offsets_[partner] != kUnplaced) {
      awaiting_->erase(partner);
      merge_into_occupancy(partner);
    }
  }
  if (awaiting_ && partners_to_come_[b] > 0) {
    awaiting_->insert(b);
  } else {
    merge_into_occupancy(b);
  }
}

bool Fitter::is_free(Index b, Bytes offset) {
  gather_obstacles(b);
  effort_.spend(8 * count(cursors_));
  return std::all_of(cursors_.begin(), cursors_.end(), [&](const Cursor& cursor) {
    const auto is_under = [&](const Extent& extent) { return extent.high - cursor.low <= offset; };
    const Extent* next = std::partition_point(cursor.next, cursor.last, is_under);
    return next == cursor.last || next->low - cursor.high >= offset;
  });
}

std::optional<Offsets> Fitter::fit(const std::vector<Index>& order, Hole hole) {
  clear();
  for (const Index b : order) {
    if (problem_.buffers[b].pinned()) put(b, problem_.buffers[b].pin);
  }
  for (const Index b : order) {
    if (effort_.exhausted()) return std::nullopt;
    if (!problem_.buffers[b].pinned()) put(b, choose_offset(b, hole));
  }
  return offsets_;
}

std::optional<PinConflict> Fitter::find_pin_conflict() {
  clear();
  for (Index b = 0; b < problem_.size(); ++b) {
    const Buffer& buffer = problem_.buffers[b];
    if (!buffer.pinned()) continue;
    const bool clashes = !is_free(b, buffer.pin);
    for (Index other = 0; clashes && other < b; ++other) {
      if (offsets_[other] == kUnplaced) continue;
      clashes_.clear();
      problem_.clashes(other, b, clashes_);
      const Bytes distance = buffer.pin - offsets_[other];
      for (const OpenRange& range : clashes_) {
        if (range.after < distance && distance < range.before) return PinConflict{other, b};
      }
    }
    put(b, buffer.pin);
  }
  return std::nullopt;
}

}  // namespace placement
