/* The DSP extension scales one value at a time too. */
#include "scalar/results.h"
