/* The load generator runs once and exits, so whatever goes wrong ends it with a message. */
#ifndef NEPH_BENCH_DEMAND_H
#define NEPH_BENCH_DEMAND_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void demand(bool condition, const char *what, const char *detail)
{
    if (!condition) {
        (void)fprintf(stderr, "load: %s: %s\n", what, detail);
        exit(1);
    }
}

static inline void *must_resize(void *items, size_t count, size_t size)
{
    items = reallocarray(items, count ? count : 1, size);
    demand(items, "cannot go on", "out of memory");
    return items;
}

#endif
