#pragma once

#include "problem.hpp"

namespace placement {

// For each section, a number of bytes that any placement occupies then.
std::vector<Bytes> section_loads(const Problem& problem);

// A height that no placement is below.
Bytes lower_bound(const Problem& problem);

}  // namespace placement
