/* ${banner}
 *
 * The model is a table of kernel calls. Each call names a kernel, one of that kernel's descriptors,
 * and the place of each of its tensors. The tables hold no pointers, so they stay in flash. */
${includes}

enum kernel { ${kernels} };

${descriptors}
typedef ${word} word;

enum space { IN_NOTHING, IN_ARENA, IN_STATE, IN_WEIGHTS, IN_INPUTS };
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

/* A JUMP's descriptor is the word to go on from, unless its tensor holds true. */
#define MOST_TENSORS 15
#define CALL(kernel, descriptor, tensors) ((word)(descriptor) << 10 | (tensors) << 6 | (kernel))
#define END CALL(STOP, 0, 0)

${tables}
struct memory {
    void *arena, *state;
    const void *weights;
    const void *const *inputs;
    void *const *outputs;
};

static void *address(const struct memory *memory, word place)
{
    int space = (int)(place & ((1u << SPACE_BITS) - 1));
    const void *base;
    switch (space) {
    case IN_NOTHING: return NULL;
    case IN_ARENA: base = memory->arena; break;
    case IN_STATE: base = memory->state; break;
    case IN_WEIGHTS: base = memory->weights; break;
    default:
        base = space < IN_OUTPUTS ? memory->inputs[space - IN_INPUTS]
                                  : memory->outputs[space - IN_OUTPUTS];
    }
    /* Kernels only read the weights and the caller's inputs. */
    return (void *)((uintptr_t)base + (size_t)(place >> SPACE_BITS));
}

static int call(word head, void *const tensors[])
{
    switch (head & 63) {
${cases}
    default: return (void)tensors, 1;
    }
}

static int execute(const word *calls, const struct memory *memory)
{
    for (const word *next = calls; *next != END;) {
        word head = *next++;
        void *tensors[MOST_TENSORS] = {NULL};
        for (unsigned i = 0; i < (head >> 6 & MOST_TENSORS); i++)
            tensors[i] = address(memory, *next++);
        if ((head & 63) != JUMP) {
            if (call(head, tensors) != 0) return 1;
        } else if (!tensors[0] || !*(const uint8_t *)tensors[0]) {
            next = calls + (head >> 10);
        }
    }
    return 0;
}

${entry_points}
