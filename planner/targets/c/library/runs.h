/* Copies and fills runs of bytes on a 32-bit core. */
#include "portable/runs.h"
