#include "scalar_real.h"

static double apply(int32_t operation, double a, double b)
{
    switch (operation) {
    case REAL_ABS: return fabs(a);
    case REAL_ACOS: return acos(a);
    case REAL_ACOSH: return acosh(a);
    case REAL_ADD: return a + b;
    case REAL_ASIN: return asin(a);
    case REAL_ASINH: return asinh(a);
    case REAL_ATAN: return atan(a);
    case REAL_ATANH: return atanh(a);
    case REAL_CEIL: return ceil(a);
    case REAL_COS: return cos(a);
    case REAL_COSH: return cosh(a);
    case REAL_DIV: return a / b;
    case REAL_EQUAL: return a == b;
    case REAL_ERF: return erf(a);
    case REAL_EXP: return exp(a);
    case REAL_EXPM1: return expm1(a);
    case REAL_FLOOR: return floor(a);
    case REAL_GREATER: return a > b;
    case REAL_GREATER_OR_EQUAL: return a >= b;
    case REAL_IS_NAN: return isnan(a) != 0;
    case REAL_LESS: return a < b;
    case REAL_LESS_OR_EQUAL: return a <= b;
    case REAL_LOG: return log(a);
    case REAL_LOG1P: return log1p(a);
    case REAL_MAX: return isnan(b) || b > a ? b : a;
    case REAL_MIN: return isnan(b) || b < a ? b : a;
    case REAL_MUL: return a * b;
    case REAL_NEG: return -a;
    case REAL_POW: return pow(a, b);
    case REAL_RECIPROCAL: return 1 / a;
    case REAL_ROUND: return nearbyint(a);
    case REAL_SIN: return sin(a);
    case REAL_SINH: return sinh(a);
    case REAL_SQRT: return sqrt(a);
    case REAL_SUB: return a - b;
    case REAL_TAN: return tan(a);
    case REAL_TANH: return tanh(a);
    case REAL_TRUNCATED_MOD: return fmod(a, b);
    default: return a;
    }
}

static double load(const void *from, ptrdiff_t index, int32_t element)
{
    if (element == ELEMENT_FLOAT64) return ((const double *)from)[index];
    if (element == ELEMENT_FLOAT32) return (double)((const float *)from)[index];
    return (double)load_integer(from, index, element);
}

static void store(void *to, ptrdiff_t index, int32_t element, double value)
{
    if (element == ELEMENT_FLOAT64) memcpy((uint8_t *)to + 8 * index, &value, 8);
    else if (element == ELEMENT_FLOAT32) store_float(to, index, (float)value);
    else if (element == ELEMENT_BOOL) store_integer(to, index, element, value != 0);
    /* C leaves the conversion undefined for NaN, and past the integer's range. */
    else store_integer(to, index, element, fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN);
}

int kernel_scalar_real(const struct kernel_scalar_real *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t a = walk_offset(&at, p->a), b = walk_offset(&at, p->b);
        ptrdiff_t y = walk_offset(&at, p->y);
        for (int32_t i = 0; i < p->shape[WALK_LAST]; i++) {
            double value = apply(p->operation, load(tensors[0], a, p->operand_element),
                                 load(tensors[1], b, p->operand_element));
            store(tensors[2], y, p->result_element, value);
            a += p->a[WALK_LAST], b += p->b[WALK_LAST], y += p->y[WALK_LAST];
        }
    } while (walk_next(&at, p->shape));
    return 0;
}
