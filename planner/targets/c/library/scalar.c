#include "scalar.h"

static int64_t negated(int64_t x) { return (int64_t)(0 - (uint64_t)x); }

static int64_t quotient(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? negated(a) : a / b; }

/* The remainder that has the sign of b. */
static int64_t floor_mod(int64_t a, int64_t b)
{
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t product(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static int64_t difference(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }

/* Negative powers round to 0, but for those of 1 and -1. */
static int64_t power(int64_t a, int64_t b)
{
    int64_t result = b >= 0 || a == 1 || a == -1;
    for (b = b < 0 ? b & 1 : b; b != 0; b >>= 1, a = product(a, a))
        if (b & 1) result = product(result, a);
    return result;
}

static int64_t shifted_right(int64_t a, int64_t b)
{
    int count = b < 0 || b > 63 ? 63 : (int)b;
    return a < 0 ? ~(~a >> count) : a >> count;
}

static int64_t of_integers(const struct kernel_scalar *p, int64_t a, int64_t b)
{
    switch (p->operation) {
    case SCALAR_IS_NAN: return 0;
    case SCALAR_EQUAL: return a == b;
    case SCALAR_LESS: return a < b;
    case SCALAR_LESS_OR_EQUAL: return a <= b;
    case SCALAR_GREATER: return a > b;
    case SCALAR_GREATER_OR_EQUAL: return a >= b;
    case SCALAR_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case SCALAR_SUB: return difference(a, b);
    case SCALAR_MUL: return product(a, b);
    case SCALAR_DIV: return quotient(a, b);
    case SCALAR_FLOOR_DIV: return quotient(a, b) - (floor_mod(a, b) != 0 && (a < 0) != (b < 0));
    case SCALAR_MOD: return floor_mod(a, b);
    case SCALAR_MAX: return a > b ? a : b;
    case SCALAR_MIN: return a < b ? a : b;
    case SCALAR_AND: return a & b;
    case SCALAR_OR: return a | b;
    case SCALAR_XOR: return a ^ b;
    case SCALAR_NOT: return p->operand_element == ELEMENT_BOOL ? !a : ~a;
    case SCALAR_NEG: return negated(a);
    case SCALAR_ABS: return a < 0 ? negated(a) : a;
    case SCALAR_SIGN: return (a > 0) - (a < 0);
    case SCALAR_POW: return power(a, b);
    case SCALAR_PRELU: return a < 0 ? product(a, b) : a;
    case SCALAR_SQUARED_DIFFERENCE: return product(difference(a, b), difference(a, b));
    case SCALAR_TRUNCATED_MOD: return b == 0 || b == -1 ? 0 : a % b;
    case SCALAR_SHIFT_LEFT: return b < 0 || b > 63 ? 0 : (int64_t)((uint64_t)a << b);
    case SCALAR_SHIFT_RIGHT: return shifted_right(a, b);
    default: return a;
    }
}

static int64_t of_floats(const struct kernel_scalar *p, float a, float b)
{
    switch (p->operation) {
    case SCALAR_IS_NAN: return isnan(a) != 0;
    case SCALAR_EQUAL: return a == b;
    case SCALAR_LESS: return a < b;
    case SCALAR_LESS_OR_EQUAL: return a <= b;
    case SCALAR_GREATER: return a > b;
    case SCALAR_GREATER_OR_EQUAL: return a >= b;
    default:
        if (p->result_element == ELEMENT_BOOL) return a != 0;
        /* C leaves the conversion undefined for NaN, and past the integer's range. */
        return fabsf(a) < 0x1p63f ? (int64_t)a : INT64_MIN;
    }
}

int kernel_scalar(const struct kernel_scalar *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t a = walk_offset(&at, p->a), b = walk_offset(&at, p->b);
        ptrdiff_t y = walk_offset(&at, p->y);
        for (int32_t i = 0; i < p->shape[WALK_LAST]; i++) {
            int64_t value =
                p->operand_element == ELEMENT_FLOAT32
                    ? of_floats(p, ((const float *)tensors[0])[a], ((const float *)tensors[1])[b])
                    : of_integers(p, load_integer(tensors[0], a, p->operand_element),
                                  load_integer(tensors[1], b, p->operand_element));
            if (p->result_element == ELEMENT_FLOAT32) store_float(tensors[2], y, (float)value);
            else store_integer(tensors[2], y, p->result_element, value);
            a += p->a[WALK_LAST], b += p->b[WALK_LAST], y += p->y[WALK_LAST];
        }
    } while (walk_next(&at, p->shape));
    return 0;
}
