#include "base/result.h"

#include <stdarg.h>
#include <stdio.h>

const char *neph_result_text(uint32_t result)
{
    switch (result) {
#define NEPH_RESULT_CASE(name, number, text) \
    case number:                             \
        return text;
        NEPH_RESULTS(NEPH_RESULT_CASE)
    default:
        return "refused for a reason that this release does not know";
    }
}

char *neph_result_name(char name[NEPH_RESULT_NAME], uint32_t result)
{
#define NEPH_RESULT_WORD(name, number, text) [number] = #name,
    static const char *const words[NEPH_RESULT_COUNT] = {NEPH_RESULTS(NEPH_RESULT_WORD)};
    const char *word = result < NEPH_RESULT_COUNT ? words[result] : "ERR_OTHER";
    snprintf(name, NEPH_RESULT_NAME, "%s", result == NEPH_OK ? word : word + sizeof "ERR");
    for (char *c = name; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return name;
}

void neph_error_set(neph_error *error, const char *format, ...)
{
    if (!error)
        return;
    neph_error line = {{0}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    for (char *c = line.text; *c; c++)
        if ((unsigned char)*c < 0x20 || *c == 0x7f)
            *c = '?';
    *error = line;
}
