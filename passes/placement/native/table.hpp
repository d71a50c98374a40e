// A problem as the caller states it, and the translation to and from the solver's form.
#pragma once

#include "problem.hpp"
#include "solve.hpp"

namespace placement {

struct BufferRow {
  std::int64_t lower, upper, size, alignment, pin;
};
struct GapRow {
  std::int64_t buffer, lower, upper, low, high;
};
struct OverlapRow {
  std::int64_t below, above, lead;
};

// The rows must be as passes/placement/problem.py checks them. In particular, gaps are sorted,
// and the buffers would fit end to end, above all pins, within 2**63 bytes.
struct Table {
  Rows<BufferRow>::Row buffers;
  Rows<GapRow>::Row gaps;
  Rows<OverlapRow>::Row overlaps;
};

Bytes lower_bound(const Table& table);

// Throws PinConflict, with the table's indices.
Solution solve(const Table& table, const Request& request);

}  // namespace placement
