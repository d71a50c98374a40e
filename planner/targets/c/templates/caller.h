/* Inputs and outputs are dense, aligned to their elements, and don't overlap. Inputs are only read.
 *
 * Returns 0 on success, 1 if an index in the data is out of range, and 2 if any memory is NULL or
 * misaligned. */
int ${name}_run_io(void *arena, void *state, const void *const inputs[], void *const outputs[]);
