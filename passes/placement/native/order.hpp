// Orders in which to take the buffers. No one of them is best on all problems.
#pragma once

#include <cmath>

#include "problem.hpp"

namespace placement {

// The indices below `size`, by descending key(index), and then by index.
template <class Key>
std::vector<Index> descending(Index size, Key key) {
  std::vector<std::pair<decltype(key(0)), Index>> keyed;
  keyed.reserve(size);
  for (Index i = 0; i < size; ++i) keyed.emplace_back(key(i), i);
  std::stable_sort(keyed.begin(), keyed.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Index> order;
  order.reserve(size);
  for (const auto& entry : keyed) order.push_back(entry.second);
  return order;
}

enum class Priority {
  kLargestThenEarliest,
  kLargestThenLatest,
  kLargestThenLongest,
  kArea,
  kLongest,
  kBusiestThenLongest,
  kBusiestThenLargest,
  kLatest,
};

constexpr Priority kPriorities[] = {
    Priority::kBusiestThenLongest,
    Priority::kArea,
    Priority::kLargestThenLatest,
    Priority::kLatest,
    Priority::kLongest,
    Priority::kBusiestThenLargest,
    Priority::kLargestThenEarliest,
    Priority::kLargestThenLongest,
};

inline bool is_by_size(Priority priority) { return priority <= Priority::kLargestThenLongest; }

// `load` is the highest during the buffer's lifetime.
inline std::pair<double, double> urgency(const Buffer& buffer, Bytes load, Priority priority) {
  const double size = static_cast<double>(buffer.size), length = buffer.end - buffer.begin;
  switch (priority) {
    case Priority::kLargestThenEarliest: return {size, -buffer.begin};
    case Priority::kLargestThenLatest: return {size, buffer.end};
    case Priority::kLargestThenLongest: return {size, length};
    case Priority::kArea: return {size * length, size};
    case Priority::kLongest: return {length, size};
    case Priority::kBusiestThenLongest: return {load, length};
    case Priority::kBusiestThenLargest: return {load, size};
    case Priority::kLatest: return {buffer.end, length};
  }
  return {};
}

// Single numbers between size and lifetime, which noise and blame can scale.
constexpr int kBlends = 5;

inline double blend(const Buffer& buffer, int recipe) {
  const double size = static_cast<double>(buffer.size), length = buffer.end - buffer.begin;
  const double blends[kBlends] = {length, length * std::sqrt(size), length * size,
                                  std::sqrt(length) * size, size};
  return blends[recipe];
}

}  // namespace placement
