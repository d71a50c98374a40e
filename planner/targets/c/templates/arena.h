/* Where a dense input or output is in the arena, or NULL if there is no such index. A run may
 * overwrite its inputs, and writing an input may overwrite the last run's outputs. */
void *${name}_input(void *arena, int index);
const void *${name}_output(void *arena, int index);

/* Returns 0 on success, 1 if an index in the data is out of range, and 2 if the arena or the state
 * is NULL or misaligned. */
int ${name}_run(void *arena, void *state);
