/* Adds one pixel's int8 channels into totals, or keeps the largest. No count is zero. */
#include "portable/channel_runs.h"
