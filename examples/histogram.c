/* A library that allocates its own results, for adopted_output.py. */

#include <stdint.h>
#include <stdlib.h>

static int64_t outstanding;

/* How often each byte value occurs: 256 counts, to be given back to histogram_release. */
int64_t *histogram(const uint8_t *values, size_t count) {
    int64_t *counts = calloc(256, sizeof *counts);
    if (counts == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        counts[values[i]]++;
    }
    outstanding++;
    return counts;
}

void histogram_release(int64_t *counts) {
    outstanding--;
    free(counts);
}

int64_t histogram_outstanding(void) { return outstanding; }
