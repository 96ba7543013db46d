/* Random bytes that a seed replays. Not for keys that matter. */
#ifndef NEPH_TESTS_SEEDED_H
#define NEPH_TESTS_SEEDED_H

#include "base/random.h"

typedef struct seeded {
    neph_random random; /* points back at this struct, which therefore must not move */
    uint64_t state;
} seeded;

void seeded_init(seeded *generator, uint64_t seed);
uint64_t seeded_next(seeded *generator);
uint64_t seeded_below(seeded *generator, uint64_t bound);
void seeded_fill(seeded *generator, void *out, size_t size);

#endif
