/* Durations as people write them: 100ms, 30s, 1.5m, 1h, 7d, or off, which is zero. */
#ifndef NEPH_CONFIG_DURATION_H
#define NEPH_CONFIG_DURATION_H

#include "base/result.h"

/* A number without a unit is refused, and so is one that is not whole milliseconds, or zero. */
NEPH_CHECK neph_result neph_duration_read(uint64_t *ms, const char *text, neph_error *error);

/* In the largest unit that is exact. Returns `text`. */
#define NEPH_DURATION_TEXT 24
char *neph_duration_write(char text[NEPH_DURATION_TEXT], uint64_t ms);

#endif
