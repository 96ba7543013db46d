/* The load generators run once and exit, so whatever goes wrong ends them with a message. */
#ifndef NEPH_BENCH_DEMAND_H
#define NEPH_BENCH_DEMAND_H

#include <errno.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void demand(bool condition, const char *what, const char *detail)
{
    if (!condition) {
        (void)fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, detail);
        exit(1);
    }
}

static inline void *must_resize(void *items, size_t count, size_t size)
{
    items = reallocarray(items, count ? count : 1, size);
    demand(items, "cannot go on", "out of memory");
    return items;
}

static inline double number_within(const char *text, double least, double most)
{
    char *end;
    const double number = strtod(text, &end);
    demand(end != text && !*end && number >= least && number <= most, text,
           "not a number within the limits");
    return number;
}

static inline void print_json(json_t *report)
{
    demand(json_dumpf(report, stdout, 0) == 0 && puts("") >= 0, "cannot print", "output failed");
    json_decref(report);
}

#endif
