#include "table.hpp"

#include "bound.hpp"
#include "fit.hpp"

namespace placement {
namespace {

constexpr Index kAbsent = -1;

// Buffers that never take a byte are left out, and sizes are in units.
struct Translation {
  Problem problem;
  std::vector<Index> rows;  // Of the table, by buffer.
  Bytes unit = 1;
  Bytes height_of_absent = 0;
};

// Adds the buffer unless it never takes a byte, and moves `gap` past the buffer's gaps.
Index add_row(ProblemBuilder& builder, const Table& table, Index r, const GapRow*& gap) {
  const BufferRow& row = table.buffers.first[r];
  Index index = kAbsent;
  const auto add_piece = [&](std::int64_t lower, std::int64_t upper, Bytes low, Bytes high) {
    if (lower >= upper || low >= high) return;
    if (index == kAbsent) index = builder.add_buffer({row.size, row.alignment, row.pin});
    builder.add_piece(lower, upper, low, high);
  };
  std::int64_t time = row.lower;
  for (; gap != table.gaps.end() && gap->buffer == r; ++gap) {
    add_piece(time, gap->lower, 0, row.size);
    add_piece(gap->lower, gap->upper, gap->low, gap->high);
    time = gap->upper;
  }
  add_piece(time, row.upper, 0, row.size);
  return index;
}

Translation translate(const Table& table) {
  Translation result;
  ProblemBuilder builder;
  std::vector<Index> indices(table.buffers.size());
  const GapRow* gap = table.gaps.begin();
  for (Index r = 0; r < count(table.buffers); ++r) {
    indices[r] = add_row(builder, table, r, gap);
    if (indices[r] != kAbsent) {
      result.rows.push_back(r);
    } else {
      const BufferRow& row = table.buffers.first[r];
      result.height_of_absent =
          std::max(result.height_of_absent, std::max<Bytes>(row.pin, 0) + row.size);
    }
  }
  for (const OverlapRow& row : table.overlaps) {
    const Index below = indices[row.below], above = indices[row.above];
    if (below != kAbsent && above != kAbsent) builder.add_overlap({below, above, row.lead});
  }
  result.unit = builder.rescale();
  result.problem = std::move(builder).build();
  return result;
}

}  // namespace

Bytes lower_bound(const Table& table) {
  const Translation translation = translate(table);
  return std::max(lower_bound(translation.problem) * translation.unit,
                  translation.height_of_absent);
}

Solution solve(const Table& table, const Request& request) {
  const Translation translation = translate(table);
  const Bytes unit = translation.unit, least = translation.height_of_absent;
  const auto in_bytes = [&](Bytes units) { return std::max(units * unit, least); };

  Request scaled = request;
  if (request.capacity >= 0) scaled.capacity = request.capacity / unit;
  scaled.progress = [&](Bytes height, Bytes bound) {
    request.progress(height == kInfinity ? height : in_bytes(height), in_bytes(bound));
  };
  Solution solution;
  try {
    solution = solve(translation.problem, least / unit, scaled);
  } catch (const PinConflict& conflict) {
    throw PinConflict{translation.rows[conflict.first], translation.rows[conflict.second]};
  }

  Offsets offsets;
  for (const BufferRow& row : table.buffers) offsets.push_back(std::max<Bytes>(row.pin, 0));
  for (Index b = 0; b < count(translation.rows); ++b) {
    offsets[translation.rows[b]] = solution.offsets[b] * unit;
  }
  return {std::move(offsets), in_bytes(solution.height), in_bytes(solution.bound), solution.steps};
}

}  // namespace placement
