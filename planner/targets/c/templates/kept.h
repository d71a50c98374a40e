
/* Where a dense tensor that --keep named is after a run. NULL if there is no such index, or if it
 * is not in the arena, as the caller's inputs and outputs, constants and state are not. */
#define ${NAME}_KEPT_COUNT ${count}
const void *${name}_kept(void *arena, int index);
