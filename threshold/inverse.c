/* Inverses of public scalars, by Kaliski's form of the binary algorithm. Nothing secret is ever
 * inverted: the protocol leaves its one division to the combiner. */
#include "threshold/order.h"

/* A number that shrinks towards 1, and its cofactor. */
typedef struct side {
    uint64_t number[NEPH_SCALAR_LIMBS];
    neph_scalar cofactor;
} side;

/* Halves `even` until it is odd, doubles the other cofactor as often, and returns how often. */
NEPH_LIMB_ROUTINE size_t make_odd(size_t n, uint64_t *even, uint64_t *cofactor)
{
    size_t halvings = 0;
    while (!(even[0] & 1)) {
        const unsigned shift = (unsigned)__builtin_ctzll(even[0] | 1ULL << 63);
        uint64_t carry = 0;
        NEPH_EACH_LIMB (i, n) {
            const uint64_t limb = cofactor[i];
            even[i] = even[i] >> shift | (i + 1 < n ? even[i + 1] << (64 - shift) : 0);
            cofactor[i] = limb << shift | carry;
            carry = limb >> (64 - shift);
        }
        halvings += shift;
    }
    return halvings;
}

NEPH_LIMB_ROUTINE int compare(size_t n, const uint64_t *a, const uint64_t *b)
{
    NEPH_EACH_LIMB (i, n) {
        if (a[n - 1 - i] != b[n - 1 - i])
            return a[n - 1 - i] < b[n - 1 - i] ? -1 : 1;
    }
    return 0;
}

NEPH_LIMB_ROUTINE size_t shrink(size_t n, side *larger, side *smaller)
{
    neph_limbs_subtract(larger->number, larger->number, smaller->number, n);
    neph_limbs_add(larger->cofactor.limbs, larger->cofactor.limbs, smaller->cofactor.limbs, n);
    return make_odd(n, larger->number, smaller->cofactor.limbs);
}

/* Gives 2^k / a mod q, and returns k. Throughout, a * v.cofactor = v * 2^k mod q, and
 * u * v.cofactor + v * u.cofactor = q, which keeps both cofactors in range. */
NEPH_LIMB_ROUTINE size_t almost_invert(size_t n, const uint64_t *q, neph_scalar *out,
                                       const neph_scalar *a)
{
    side u = {.cofactor = {{0}}};
    side v = {.cofactor = {{1}}};
    NEPH_EACH_LIMB (i, n) {
        u.number[i] = q[i];
        v.number[i] = a->limbs[i];
    }
    size_t k = make_odd(n, v.number, u.cofactor.limbs);
    for (int sign; (sign = compare(n, u.number, v.number)) != 0;)
        k += sign > 0 ? shrink(n, &u, &v) : shrink(n, &v, &u);
    *out = v.cofactor;
    return k;
}

void neph_scalar_invert_var(const neph_curve *curve, neph_scalar *out, const neph_scalar *a)
{
    if (neph_scalar_is_zero(a)) {
        *out = *a;
        return;
    }
    const struct neph_order *order = curve->order;
    const size_t bits = 64 * order->limbs;
    const size_t k =
        order->limbs == 4 ? almost_invert(4, order->q, out, a) : almost_invert(6, order->q, out, a);

    /* From x*M that gave 2^k / (x*M), and M/x is wanted. */
    for (size_t missing = 2 * bits - k; missing > 0;) {
        const size_t step = missing < bits ? missing : bits - 1;
        neph_scalar power = {{0}};
        power.limbs[step / 64] = 1ULL << step % 64;
        neph_scalar_multiply(curve, &power, &power, &order->m);
        neph_scalar_multiply(curve, out, out, &power);
        missing -= step;
    }
}

void neph_scalars_invert_var(const neph_curve *curve, neph_scalar *out, const neph_scalar *a,
                             size_t count)
{
    /* Montgomery's trick. Zeros stay out of the product, lest one spoil the rest. */
    neph_scalar product;
    neph_scalar_of_integer(curve, &product, 1);
    for (size_t n = 0; n < count; n++) {
        out[n] = product;
        if (!neph_scalar_is_zero(&a[n]))
            neph_scalar_multiply(curve, &product, &product, &a[n]);
    }
    neph_scalar_invert_var(curve, &product, &product);
    for (size_t n = count; n-- > 0;) {
        if (neph_scalar_is_zero(&a[n])) {
            out[n] = a[n];
            continue;
        }
        neph_scalar_multiply(curve, &out[n], &out[n], &product);
        neph_scalar_multiply(curve, &product, &product, &a[n]);
    }
}
