// A complete search for rectangular problems.
//
// Among the placements that fit, take one whose buffers are lowest, weighted by size. In it every
// buffer rests on another, on the ground or on its pin, and none could drop into a hole. So it is
// enough to fill the skyline's valleys: pick a section of one, and branch on which buffer covers
// it at the floor, or on none doing so.
#pragma once

#include "best.hpp"
#include "skyline.hpp"

namespace placement {

class ValleySearch : public ExactSearch {
 public:
  // The buffers must be sorted by `begin`.
  ValleySearch(const Problem& problem, Effort& effort, Random& random);

  Verdict run(Bytes capacity, const Offsets& guide) override;
  const Offsets& offsets() const override { return offsets_; }

 private:
  struct Valley {
    Span span;
    Bytes floor;
    Bytes wall;  // The lowest offset above the floor at which a buffer finds support.
    std::vector<Index> candidates;  // The buffers that may go on its floor.
  };
  struct Choice {
    Skyline::Mark mark;
    Span gap;      // What to cover, or else to raise.
    Span touched;  // By the branch being tried.
    Span reason;   // The sections that the branches' failures so far depend on.
    Bytes floor, raised_floor;
    Index first, next, last;  // In options_.
    Index leftmost;           // Everything before this section is placed.
  };
  // Which section to branch on. Each is far better than the others on some problems.
  enum class Rule { kFewestOptions, kLeastSlack, kLowestFloor };
  struct Pick {
    std::pair<Bytes, Bytes> score{kInfinity, kInfinity};
    Span gap{};
  };

  void draw_strategy(const Offsets& guide);
  Verdict descend(Steps conflicts);
  std::optional<Span> try_next_branch();
  bool jump_back(Span conflict);
  bool open_choice(Index leftmost);
  void survey(Valley& valley);
  Pick pick_gap(const Valley& valley);
  void push_choice(const Valley& valley, Span gap, Index leftmost);

  const Problem& problem_;
  Effort& effort_;
  Random& random_;
  Skyline skyline_;
  Offsets offsets_;
  std::vector<Index> twins_;  // The previous buffer just like this one, which must go first.
  std::vector<Choice> choices_;
  std::vector<Index> options_, cover_changes_;
  Valley surveyed_, chosen_;
  Rule rule_ = Rule::kFewestOptions;
  bool prefer_walls_ = false;
  Steps restarts_ = 0;
};

}  // namespace placement
