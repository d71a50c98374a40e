/* ${banner}
 *
 * The model is a table of kernel calls. Each call names a kernel, one of that kernel's descriptors,
 * and the place of each of its tensors. The tables hold no pointers, so they stay in flash. */
#include <limits.h>
#include <stddef.h>
#include <string.h>

${includes}

#if INT_MAX < 2147483647
#error "The kernels need an int of 32 bits or more."
#endif

enum kernel { ${kernels} };
#define FIRST_KERNEL ${first_kernel}

${descriptors}
typedef ${word} word;

enum space { ${spaces} };
enum { IN_OUTPUTS = IN_INPUTS + ${input_count} };

#define SPACE_BITS ${space_bits}
#define PLACE(space, offset) ((word)(offset) << SPACE_BITS | (space))
#define NONE PLACE(IN_NOTHING, 0)
#define ARENA(offset) PLACE(IN_ARENA, offset)
#define STATE(offset) PLACE(IN_STATE, offset)
#define WEIGHT(member) PLACE(IN_WEIGHTS, offsetof(struct ${name}_weights, member))
#define WEIGHT_AT(member, offset) (WEIGHT(member) + PLACE(0, offset))
#define INPUT(index, offset) PLACE(IN_INPUTS + (index), offset)
#define OUTPUT(index, offset) PLACE(IN_OUTPUTS + (index), offset)
@if memory_count
#define IN_MEMORIES (IN_OUTPUTS + ${output_count})
#define MEMORY(index, offset) PLACE(IN_MEMORIES + (index), offset)
@end

/* A JUMP's descriptor is the word to go on from, unless its tensor holds true. */
#define MOST_TENSORS 15
#define CALL(kernel, descriptor, tensors) ((word)(descriptor) << 10 | (tensors) << 6 | (kernel))
#define END CALL(STOP, 0, 0)
@if variable_count

/* The variables `v` are bounded dimensions and loops' counters. A BRANCH jumps if its formula is
 * true, and an ASSIGN gives the variable that it names the value of its formula. */
#define VARIABLE_COUNT ${variable_count} /* ${variable_names} */
#define FORMULA(index) PLACE(IN_FORMULA, index)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))
#define FLOOR_DIVIDE(a, b) ((a) / (b) - ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))

static word formula(word index, const ptrdiff_t v[])
{
    switch (index >> SPACE_BITS) {
${formulas}
    default: return (void)v, 0;
    }
}
@end

${tables}
struct memory {
    void *arena, *state;
    const void *weights;
    const void *const *inputs;
    void *const *outputs;
@if variable_count
    ptrdiff_t *v;
@end
@if is_watched
    int (*watch)(int call, ptrdiff_t piece);
@end
@if memory_count
    void *const *memories;
@end
};

static void *address(const struct memory *memory, word place)
{
@if variable_count
    if ((place & ((1u << SPACE_BITS) - 1)) == IN_FORMULA) place = formula(place, memory->v);
@end
    int space = (int)(place & ((1u << SPACE_BITS) - 1));
    const void *base;
    switch (space) {
    case IN_NOTHING: return NULL;
    case IN_ARENA: base = memory->arena; break;
    case IN_STATE: base = memory->state; break;
    case IN_WEIGHTS: base = memory->weights; break;
    default:
@if memory_count
        if (space >= IN_MEMORIES) {
            base = memory->memories[space - IN_MEMORIES];
            break;
        }
@end
        base = space < IN_OUTPUTS ? memory->inputs[space - IN_INPUTS]
                                  : memory->outputs[space - IN_OUTPUTS];
    }
    /* Kernels only read the weights and the caller's inputs. */
    return (void *)((uintptr_t)base + (size_t)(place >> SPACE_BITS));
}

${completions}static int call(word head, void *const tensors[], const struct memory *memory)
{
    switch (head & 63) {
${cases}
    default: return (void)tensors, (void)memory, 1;
    }
}

@if operator_count
#ifdef ${NAME}_PROFILE
/* Where each operator's calls start in `run_calls`, and where the last one's end. */
static const uint32_t operator_starts[] = {
${operator_starts}
};

const char *${name}_operator_name(int index)
{
    switch (index) {
${operator_names}
    default: return NULL;
    }
}

static int timed_call(const word *at, void *const tensors[], const struct memory *memory)
{
    size_t position = ((uintptr_t)at - (uintptr_t)run_calls) / sizeof(word);
    int index = 0, status;
    if (position >= operator_starts[${NAME}_OPERATOR_COUNT]) return call(*at, tensors, memory);
    while (operator_starts[index + 1] <= position) index++;
    ${name}_operator_begin(index);
    status = call(*at, tensors, memory);
    ${name}_operator_end(index);
    return status;
}
#define CALL_AT timed_call
#endif
@end
#ifndef CALL_AT
#define CALL_AT(at, tensors, memory) call(*(at), tensors, memory)
#endif

@if has_loops
/* A DUE jumps unless a loop's trip is `delay + piece * every`, with `first <= piece < stop`. Its
 * words are delay, every and stop, and then first and the trip's variable unless both are 0. The two
 * variables after that one get the piece, and how many follow it. */
static int is_due(const word *words, unsigned count, ptrdiff_t *v)
{
    if (count > 3) v += words[4];
    if ((word)v[0] < words[0]) return 0;
    word since = (word)v[0] - words[0], piece = since / words[1];
    v[1] = (ptrdiff_t)piece;
    v[2] = (ptrdiff_t)words[2] - 1 - v[1];
    return piece * words[1] == since && v[2] >= 0 && (count == 3 || piece >= words[3]);
}

@end
/* Does what the entry at `*next` says, and moves on. Returns 0 unless the run has failed. */
static int advance(const word *calls, const word **next, const struct memory *memory)
{
    const word *at = *next, head = *at;
    unsigned count = head >> 6 & MOST_TENSORS;
    *next = at + 1 + count;
@if has_loops
    if ((head & 63) == DUE) {
        if (!is_due(at + 1, count, memory->v)) *next = calls + (head >> 10);
        return 0;
    }
@end
@if is_watched
    if ((head & 63) == WATCH)
        return memory->watch ? memory->watch((int)(head >> 10), memory->v[at[1]]) : 0;
@end
@if variable_count
    if ((head & 63) == BRANCH || (head & 63) == ASSIGN) {
        word value = formula(at[1], memory->v);
        if ((head & 63) == ASSIGN) memory->v[head >> 10] = (ptrdiff_t)value;
        else if (value) *next = calls + (head >> 10);
        return 0;
    }
@end
    void *tensors[MOST_TENSORS] = {NULL};
    for (unsigned i = 0; i < count; i++) tensors[i] = address(memory, at[1 + i]);
    if ((head & 63) != JUMP) return CALL_AT(at, tensors, memory);
    if (!tensors[0] || !*(const uint8_t *)tensors[0]) *next = calls + (head >> 10);
    return 0;
}

static int execute(const word *calls, const struct memory *memory)
{
    int status = 0;
    for (const word *next = calls; *next != END && status == 0;)
        status = advance(calls, &next, memory);
    return status;
}

${entry_points}
