/* Runs a table of kernel calls, with the weights and each block of memory in a heap allocation of
 * its exact size. Standard input holds a count, then each block's size and bytes, the weights
 * first. The blocks after the weights go to standard output. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int model_execute(void *const parts[], void *state, const void *weights,
                  const void *const inputs[], void *const outputs[], int first, int stop);

static void read_bytes(void *to, size_t count)
{
    if (fread(to, 1, count, stdin) != count) exit(3);
}

int main(void)
{
    uint64_t count;
    read_bytes(&count, sizeof count);
    void **blocks = calloc(count, sizeof *blocks);
    uint64_t *sizes = calloc(count, sizeof *sizes);
    for (uint64_t i = 0; i < count; i++) {
        read_bytes(&sizes[i], sizeof sizes[i]);
        blocks[i] = malloc(sizes[i]);
        read_bytes(blocks[i], sizes[i]);
    }
    int status = model_execute(blocks, NULL, blocks[0], NULL, blocks + 1, 0, 1);
    for (uint64_t i = 0; i < count; i++) {
        if (i > 0) fwrite(blocks[i], 1, sizes[i], stdout);
        free(blocks[i]);
    }
    free(blocks);
    free(sizes);
    return status;
}
