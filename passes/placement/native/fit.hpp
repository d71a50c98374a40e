// The first greedy family: take the buffers in some order, and put each into a hole.
#pragma once

#include <optional>

#include "effort.hpp"
#include "lifetime_index.hpp"
#include "problem.hpp"

namespace placement {

struct Extent {
  Bytes low, high;
};

// The bytes taken over time, as a segment tree of merged extents. Buffers that touch cost
// one extent between them, so a query is cheap even where thousands are live.
class Occupancy {
 public:
  using Extents = std::vector<Extent>;  // Sorted, and apart.

  explicit Occupancy(Index sections);
  void clear();
  void take(Index begin, Index end, Extent extent, Effort& effort);
  // Calls visit(extents) on sets whose union is what is taken at some time in the range.
  template <class Visit>
  void for_each_set(Index begin, Index end, Visit visit) const;

 private:
  struct Node {
    Extents throughout;  // Taken in all of the node's sections.
    Extents sometime;    // Taken by pieces stored at or below the node.
  };
  template <class Whole, class Part>
  void for_each_node(Index begin, Index end, Whole whole, Part part) const;

  Index leaves_ = 1;
  std::vector<Node> nodes_;
};

enum class Hole { kLowest, kTightest };

struct PinConflict {
  Index first, second;
};

class Fitter {
 public:
  Fitter(const Problem& problem, Effort& effort);

  // Pinned buffers go first, wherever `order` has them. Gives nothing if the effort runs out.
  std::optional<Offsets> fit(const std::vector<Index>& order, Hole hole);

  // Two pinned buffers that clash, if there are any.
  std::optional<PinConflict> find_pin_conflict();

 private:
  // Walks a sorted set of extents, which the bytes [low, high) from the offset must avoid.
  struct Cursor {
    const Extent *next, *last;
    Bytes low, high;
  };
  struct Vacancy {
    Bytes offset, spare;
  };

  void clear();
  bool is_free(Index b, Bytes offset);
  void gather_obstacles(Index b);
  Vacancy next_vacancy(Bytes offset, Bytes alignment);
  Bytes choose_offset(Index b, Hole hole);
  void put(Index b, Bytes offset);
  void merge_into_occupancy(Index b);

  const Problem& problem_;
  Effort& effort_;
  Occupancy occupancy_;
  // Placed buffers that a later one may overlap, and so must keep their identity for now.
  std::optional<LifetimeIndex> awaiting_;
  std::vector<Index> partners_to_come_;
  Offsets offsets_;
  std::vector<Cursor> cursors_;
  std::vector<OpenRange> clashes_;
  Occupancy::Extents forbidden_;
};

}  // namespace placement
