// Work is counted in steps rather than seconds, so that a budget gives repeatable results.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

namespace placement {

// A step is one pass through an inner loop: a few nanoseconds.
using Steps = std::int64_t;
constexpr Steps kUnlimited = std::numeric_limits<Steps>::max() / 4;

class Effort {
 public:
  // `poll` is called about ten times a second, and may throw to abandon the work.
  Effort(double seconds, std::function<void()> poll) : seconds_(seconds), poll_(std::move(poll)) {}

  void spend(Steps steps) {
    spent_ += steps;
    if (spent_ >= next_look_) look_at_clock();
  }
  Steps spent() const { return spent_; }
  bool exhausted() const { return spent_ >= limit_ || late_; }
  void limit_to(Steps more) { limit_ = spent_ + more; }

  // A share of the effort, for one algorithm's turn.
  class Turn {
   public:
    Turn(Effort& effort, Steps steps) : effort_(effort), outer_limit_(effort.limit_) {
      effort.limit_ = std::min(outer_limit_, effort.spent_ + steps);
    }
    Turn(const Turn&) = delete;
    ~Turn() { effort_.limit_ = outer_limit_; }

   private:
    Effort& effort_;
    Steps outer_limit_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  void look_at_clock() {
    next_look_ = spent_ + 50'000;
    const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
    late_ = elapsed >= seconds_;
    if (elapsed >= next_poll_) {
      next_poll_ = elapsed + 0.1;
      poll_();
    }
  }

  double seconds_;
  std::function<void()> poll_;
  Clock::time_point start_ = Clock::now();
  double next_poll_ = 0.1;
  Steps spent_ = 0, next_look_ = 0, limit_ = kUnlimited;
  bool late_ = false;
};

// SplitMix64. The standard library's distributions differ between platforms; this does not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  std::int32_t below(std::int32_t limit) { return static_cast<std::int32_t>(next() % limit); }
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // A factor near 1, roughly log-normal with this sigma.
  double noise(double sigma) {
    const double normal = 2 * (uniform() + uniform() + uniform()) - 3;
    const double root = 1 + sigma * std::abs(normal) / 2;
    return normal > 0 ? root * root : 1 / (root * root);
  }

 private:
  std::uint64_t state_;
};

// 1 1 2 1 1 2 4 1 1 2 ...: restart lengths within a log factor of the best fixed length.
inline Steps luby(Steps run) {
  for (Steps position = run + 1;;) {
    Steps block = 1;
    while (block < position) block = 2 * block + 1;
    if (block == position) return (block + 1) / 2;
    position -= block / 2;
  }
}

}  // namespace placement
