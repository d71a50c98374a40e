#include "task.hpp"

#include "bound.hpp"
#include "exact.hpp"
#include "reorder.hpp"
#include "repair.hpp"

namespace placement {

Task::Task(Part part, Problem problem, Effort& effort, Random& random)
    : part_(std::move(part)), problem_(std::move(problem)), effort_(effort), random_(random) {
  best_.bound = lower_bound(problem_);
}

void Task::start(Bytes enough) {
  best_.enough = enough - part_.base;
  Reorder(problem_, effort_, random_).start(best_);
}

void Task::recruit(bool minimising) {
  if (auto search = make_search(problem_, effort_, random_)) {
    auto below = std::make_unique<FromBelow>(problem_, std::move(search), effort_);
    players_.push_back({std::move(below), minimising ? 1.0 : 6.0});
    auto above =
        std::make_unique<FromAbove>(problem_, make_search(problem_, effort_, random_), effort_);
    players_.push_back({std::move(above), minimising ? 3.0 : 0.5});
  }
  const double repair_weight = problem_.rectangular ? 1 : 3;
  players_.push_back({std::make_unique<Repair>(problem_, effort_, random_), repair_weight});
  players_.push_back({std::make_unique<Reorder>(problem_, effort_, random_), 1});
}

void Task::take_turn(Bytes enough, Bytes capacity) {
  const Steps before = effort_.spent();
  best_.enough = enough - part_.base;
  if (capacity >= 0) best_.hopeless = capacity - part_.base + 1;
  if (players_.empty()) recruit(capacity < 0);
  Player& player = *std::min_element(players_.begin(), players_.end(),
                                     [](auto& a, auto& b) { return a.charged < b.charged; });
  const Bytes height_before = best_.height;
  {
    // Turns grow without limit, so that a complete search ends in the end.
    const Steps pieces = static_cast<Steps>(problem_.pieces.total());
    Effort::Turn turn(effort_, 200'000 + 800 * pieces + player.spent / 4);
    player.improver->improve(best_);
  }
  effort_.spend(1000);  // A player that can do nothing must still use up its share.
  const Steps spent = effort_.spent() - before;
  player.spent += spent;
  // Success is charged less, so whatever works on this problem gets more of the effort.
  const double rate = best_.height < height_before ? 0.25 : 1;
  player.charged += rate * static_cast<double>(spent) / player.weight;
}

void Task::write(Offsets& offsets) const {
  for (Index b = 0; b < problem_.size(); ++b) {
    offsets[part_.members[b]] = part_.base + best_.offsets[b];
  }
}

}  // namespace placement
