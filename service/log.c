#include "service/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const char *const names[] = {[NEPH_LOG_ERROR] = "error",
                                    [NEPH_LOG_WARNING] = "warning",
                                    [NEPH_LOG_INFO] = "info",
                                    [NEPH_LOG_DEBUG] = "debug"};

static neph_level highest = NEPH_LOG_INFO;

void neph_log_set_level(neph_level level)
{
    highest = level;
}

void neph_say(neph_level level, const char *format, ...)
{
    if (level > highest)
        return;
    neph_error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    neph_error_set(&line, "%s", line.text);

    struct timespec now;
    struct tm parts;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    fprintf(stderr, "%s.%03ldZ %s: %s\n", stamp, now.tv_nsec / 1000000, names[level], line.text);
}

neph_result neph_setting_level(void *target, neph_value value, neph_error *error)
{
    size_t index;
    NEPH_TRY(neph_word_choose(&index, value.text, names, NEPH_COUNT(names), error));
    *(neph_level *)target = (neph_level)index;
    return NEPH_OK;
}
