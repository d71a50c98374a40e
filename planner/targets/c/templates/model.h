/* ${banner} */
#ifndef ${name}_MODEL_H_INCLUDED
#define ${name}_MODEL_H_INCLUDED

#ifdef __cplusplus
extern "C" {
#endif

/* The arena needs no initial value, and holds nothing between runs. */
#define ${NAME}_ARENA_BYTES ${arena_bytes}
#define ${NAME}_ARENA_ALIGN ${alignment} /* of the state too */
#define ${NAME}_STATE_BYTES ${state_bytes} /* if 0, the state may be NULL */

#define ${NAME}_INPUT_COUNT ${input_count}
#define ${NAME}_OUTPUT_COUNT ${output_count}

${tensors}
/* Gives the state its initial value. Call it before the first run. */
void ${name}_reset(void *state);

${entry_points}
#ifdef __cplusplus
}
#endif

#endif
