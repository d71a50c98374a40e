/* The DSP extension has no wider loads. */
#include "scalar/runs.h"
