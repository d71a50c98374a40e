#include "solve.hpp"

#include "bound.hpp"
#include "fit.hpp"
#include "task.hpp"

namespace placement {
namespace {

class Solver {
 public:
  Solver(const Problem& problem, Bytes bound, const Request& request)
      : problem_(problem),
        request_(request),
        effort_(request.seconds, [this] { request_.progress(solution_.height, solution_.bound); }),
        random_(request.seed) {
    solution_.offsets.resize(problem.size());
    solution_.bound = std::max(bound, lower_bound(problem));
  }

  Solution solve() && {
    if (problem_.has_pins) {
      if (const auto conflict = Fitter(problem_, effort_).find_pin_conflict()) throw *conflict;
    }
    start();
    const Steps spent_on_start = effort_.spent();
    effort_.limit_to(request_.steps);
    search();
    for (const auto& task : tasks_) task->write(solution_.offsets);
    solution_.height = problem_.height(solution_.offsets);
    solution_.steps = effort_.spent() - spent_on_start;
    return std::move(solution_);
  }

 private:
  Bytes enough() const { return std::max(solution_.bound, request_.capacity); }

  void start() {
    Excerpt excerpt(problem_);
    for (Part& part : split_into_parts(problem_, solution_.offsets)) {
      for (const Index b : part.members) excerpt.add(b, problem_.buffers[b].pin);
      auto task = std::make_unique<Task>(std::move(part), excerpt.build(), effort_, random_);
      solution_.bound = std::max(solution_.bound, task->bound());
      task->start(enough());
      task->write(solution_.offsets);
      if (task->height() > enough()) tasks_.push_back(std::move(task));
    }
  }

  // Only the highest part matters, so it gets each turn.
  void search() {
    const auto is_lower = [](const auto& a, const auto& b) { return a->height() < b->height(); };
    std::make_heap(tasks_.begin(), tasks_.end(), is_lower);
    while (!tasks_.empty() && !effort_.exhausted()) {
      solution_.height = tasks_.front()->height();
      if (solution_.height <= enough() || solution_.height > kHighestToSearch) return;
      if (request_.capacity >= 0 && solution_.bound > request_.capacity) return;
      std::pop_heap(tasks_.begin(), tasks_.end(), is_lower);
      tasks_.back()->take_turn(enough(), request_.capacity);
      solution_.bound = std::max(solution_.bound, tasks_.back()->bound());
      std::push_heap(tasks_.begin(), tasks_.end(), is_lower);
    }
  }

  const Problem& problem_;
  const Request& request_;
  Effort effort_;
  Random random_;
  Solution solution_;
  std::vector<std::unique_ptr<Task>> tasks_;  // The parts that the greedy start left too high.
};

}  // namespace

Solution solve(const Problem& problem, Bytes bound, const Request& request) {
  return Solver(problem, bound, request).solve();
}

}  // namespace placement
