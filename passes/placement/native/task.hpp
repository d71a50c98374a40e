// One independent part of a problem, and the algorithms that take turns on it.
#pragma once

#include <memory>

#include "best.hpp"
#include "effort.hpp"
#include "parts.hpp"

namespace placement {

class Task {
 public:
  // `problem` has the part's members, in order.
  Task(Part part, Problem problem, Effort& effort, Random& random);
  Task(const Task&) = delete;

  // These, and the arguments below, count from the bottom of the whole arena.
  Bytes height() const { return part_.base + best_.height; }
  Bytes bound() const { return part_.base + best_.bound; }

  // Places the part greedily, stopping early at a height of `enough`.
  void start(Bytes enough);
  // Gives one algorithm a turn. A negative capacity means to minimise.
  void take_turn(Bytes enough, Bytes capacity);
  void write(Offsets& offsets) const;

 private:
  struct Player {
    std::unique_ptr<Improver> improver;
    double weight;  // Its share of the effort, relative to the others.
    Steps spent = 0;
    double charged = 0;
  };

  void recruit(bool minimising);

  Part part_;
  Problem problem_;
  Effort& effort_;
  Random& random_;
  Best best_;
  std::vector<Player> players_;
};

}  // namespace placement
