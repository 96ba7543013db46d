/* Shamir sharing. A node's id, from 1 to NEPH_MAX_NODE_ID, is its x-coordinate.
 *
 * Ids are public. Coefficients and shares are handled in constant time. */
#ifndef NEPH_THRESHOLD_SHARING_H
#define NEPH_THRESHOLD_SHARING_H

#include "base/limits.h"
#include "threshold/scalar.h"

/* NEPH_ERR_ARGUMENT unless these are 1 to NEPH_MAX_NODES distinct ids, each in range. */
NEPH_CHECK neph_result neph_sharing_check_ids(const uint32_t *ids, size_t count);

/* f(id), from f's `count` coefficients, the constant first. The caller has checked the id. A random
 * polynomial is neph_scalars_random's. */
void neph_sharing_evaluate(const neph_curve *curve, neph_scalar *value,
                           const neph_scalar *coefficients, size_t count, uint32_t id);

/* Lagrange's weights: f(x) is the sum of weights[n] * f(ids[n]), for any f of degree below `count`.
 * x is an id, or 0 for the secret. */
NEPH_CHECK neph_result neph_sharing_weights(const neph_curve *curve, neph_scalar *weights,
                                            const uint32_t *ids, size_t count, uint32_t x);

/* The sum of weights[n] * values[n]. */
void neph_sharing_combine(const neph_curve *curve, neph_scalar *out, const neph_scalar *weights,
                          const neph_scalar *values, size_t count);

#endif
