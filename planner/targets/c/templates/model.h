/* ${banner} */
${given_name}
#ifndef ${name}_MODEL_H_INCLUDED
#define ${name}_MODEL_H_INCLUDED

#ifdef ${NAME}_ARENA_BYTES
#error "Two models' names differ only in case, so their macros clash. Give one another --name."
#endif

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The arena needs no initial value, and holds nothing between runs. */
#define ${NAME}_ARENA_BYTES ${arena_bytes}
#define ${NAME}_ARENA_ALIGN ${alignment} /* of the state too */
#define ${NAME}_STATE_BYTES ${state_bytes} /* if 0, the state may be NULL */
@if memory_count

/* The arena is in these parts, fastest first. Each is aligned like it, and may be NULL if empty. */
#define ${NAME}_MEMORY_COUNT ${memory_count}
${memory_macros}
@end

#define ${NAME}_INPUT_COUNT ${input_count}
#define ${NAME}_OUTPUT_COUNT ${output_count}

@if dim_count
/* The bounded dimensions, as indices of `dims`. Each is a multiple of its step. The sizes and shapes
 * in the macros below are the largest. */
#define ${NAME}_DIM_COUNT ${dim_count}
${dim_macros}

@end
${tensors}
/* What a run returns, if not 0. */
#define ${NAME}_BAD_INDEX 1 /* an index in the data is out of range */
#define ${NAME}_BAD_MEMORY 2 /* some memory is NULL or misaligned */
@if is_stream
#define ${NAME}_STOPPED 3 /* a callback returned something other than 0 */
@end
@if dim_count
#define ${NAME}_BAD_DIMS 5 /* a dimension is out of its bounds, or a cache would overflow */
@end
@if is_external
#define ${NAME}_WRONG_WEIGHTS 4 /* the weights are misaligned, damaged, or for other code */

/* `weights` points at the bytes of ${name}_weights.bin. Each run checks that they were exported for
 * this code. This function also checks every byte, so call it at start-up or after an update. */
#define ${NAME}_WEIGHTS_BYTES ${weights_bytes}
#define ${NAME}_WEIGHTS_ALIGN ${alignment}
int ${name}_check_weights(const void *weights, size_t nbytes);

/* Gives the state its initial value. Call it before the first run. */
int ${name}_reset(void *state, const void *weights);
@else

/* Gives the state its initial value. Call it before the first run. */
void ${name}_reset(void *state);
@end

@if dim_count
/* A tensor's bytes for these dimensions, or -1 if they or the index are bad. Unless `shape` is
 * NULL, it gets the size of each axis. */
ptrdiff_t ${name}_input_shape(int index, const int32_t dims[], int32_t shape[]);
ptrdiff_t ${name}_output_shape(int index, const int32_t dims[], int32_t shape[]);
@if kept_count
ptrdiff_t ${name}_kept_shape(int index, const int32_t dims[], int32_t shape[]);
@end

@end
@if has_caches
/* Sets the dimensions that caches grow along to the lengths that the state holds. Call it before
 * each run. A run that is given a smaller length forgets the later positions. */
void ${name}_cache_lengths(const void *state, int32_t dims[]);

@end
@if is_in_arena
/* Where a dense input or output is in the arena, or NULL if there is no such index. A run may
 * overwrite its inputs, and writing an input may overwrite the last run's outputs. */
${input_signature};
${output_signature};

@end
@if is_stream
/* A run asks for its inputs, and hands over its outputs, a run of bytes at a time. Offsets count
 * bytes of the dense tensor. Each input byte is asked for at most once and each output byte given
 * once, from the first row to the last. A callback that returns non-zero ends the run, after which
 * any state must be reset. */
typedef int (*${name}_read)(void *context, int input, size_t offset, size_t nbytes, void *to);
typedef int (*${name}_write)(void *context, int output, size_t offset, size_t nbytes,
                           const void *from);
@end
@if is_callers
/* Inputs and outputs are dense, aligned to their elements, and don't overlap. Inputs are only
 * read. */
@end
int ${name}_${run}(${parameters});
@if yields

/* The same run, about ${yields} multiply-accumulates at a time. Start with a `progress` of zeros,
 * and call again with the same arguments while this returns ${NAME}_UNFINISHED. To cancel, stop
 * calling, zero `progress`, and reset any state. */
#define ${NAME}_UNFINISHED (-1)
struct ${name}_progress {
    size_t position;
@if variable_count
    ptrdiff_t v[${variable_count}];
@end
};
int ${name}_${run}_some(${parameters}, struct ${name}_progress *progress);
@end
@if has_self_test

/* Runs seeded inputs, and returns 0 if the outputs are right. It leaves the state reset. */
#define ${NAME}_WRONG_OUTPUT 6
int ${name}_self_test(${self_test_parameters});
@end
@if kept_count

/* Where a dense tensor that --keep named is after a run. NULL if there is no such index, or if it
 * is not in the arena, as the caller's inputs and outputs, constants and state are not. */
#define ${NAME}_KEPT_COUNT ${kept_count}
${kept_signature};
@end
@if operator_count

/* Compile with -D${NAME}_PROFILE, and define the two hooks. They are called around each kernel
 * call, of which an operator may make several. */
#ifdef ${NAME}_PROFILE
#define ${NAME}_OPERATOR_COUNT ${operator_count}
const char *${name}_operator_name(int index);
void ${name}_operator_begin(int index);
void ${name}_operator_end(int index);
#endif
@end

#ifdef __cplusplus
}
#endif

#endif
