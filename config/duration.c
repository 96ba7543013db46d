#include "config/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DAY_MS UINT64_C(86400000)
#define LONGEST_DAYS 36500
#define MOST_DIGITS 15

static const struct unit {
    const char *name;
    uint64_t ms;
} units[] = {{"d", DAY_MS}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

/* Reads a decimal number as `*digits / *scale`, without strtod, which follows the host program's
 * locale. Returns what follows it, or NULL. */
static const char *read_number(uint64_t *digits, uint64_t *scale, const char *text)
{
    size_t count = 0;
    bool fraction = false;
    for (*digits = 0, *scale = 1; count <= MOST_DIGITS; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (*text < '0' || *text > '9')
            return count > 0 ? text : NULL;
        *digits = 10 * *digits + (uint64_t)(*text - '0');
        *scale *= fraction ? 10 : 1;
        count++;
    }
    return NULL;
}

neph_result neph_duration_read(uint64_t *ms, const char *text, neph_error *error)
{
    *ms = 0;
    if (strcasecmp(text, "off") == 0)
        return NEPH_OK;
    uint64_t digits, scale, product;
    const char *rest = read_number(&digits, &scale, text);
    for (size_t i = 0; rest && i < NEPH_COUNT(units); i++) {
        if (strcasecmp(rest + strspn(rest, " \t"), units[i].name) != 0)
            continue;
        if (__builtin_mul_overflow(digits, units[i].ms, &product) ||
            product / scale > LONGEST_DAYS * DAY_MS)
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT, "'%.40s' is longer than the limit of %dd",
                             text, LONGEST_DAYS);
        if (product == 0 || product % scale != 0)
            return NEPH_FAIL(error, NEPH_ERR_ARGUMENT,
                             "'%.40s' is not a whole number of milliseconds above zero", text);
        *ms = product / scale;
        return NEPH_OK;
    }
    return NEPH_FAIL(error, NEPH_ERR_ARGUMENT,
                     "'%.40s' is not a duration: write it like 100ms, 30s, 5m or 1h", text);
}

char *neph_duration_write(char text[NEPH_DURATION_TEXT], uint64_t ms)
{
    const struct unit *unit = units;
    while (ms % unit->ms != 0)
        unit++;
    if (ms == 0)
        snprintf(text, NEPH_DURATION_TEXT, "off");
    else
        snprintf(text, NEPH_DURATION_TEXT, "%" PRIu64 "%s", ms / unit->ms, unit->name);
    return text;
}
