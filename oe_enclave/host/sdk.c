#include "oe_enclave/host/sdk.h"

#include <openenclave/host.h>
#include <openenclave/trace.h>
#include <stdio.h>
#include <stdlib.h>

/* The verifier insists on loading the library that fetches collateral, though it never calls it
 * when the collateral is given, as here it always is. */

static bool uses_quote_provider;

/* The names are the linker's. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
oe_result_t __real_oe_initialize_quote_provider(void);
oe_result_t __wrap_oe_initialize_quote_provider(void);

oe_result_t __wrap_oe_initialize_quote_provider(void)
{
    return uses_quote_provider ? __real_oe_initialize_quote_provider() : OE_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void neph_sdk_use_quote_provider(void)
{
    uses_quote_provider = true;
}

/* The SDK logs to standard output, where results go. It now speaks only when asked to by its own
 * variable, and on standard error. */

static void log_line(void *context, bool is_enclave, const struct tm *time, long microseconds,
                     oe_log_level_t level, uint64_t thread, const char *line)
{
    (void)context, (void)is_enclave, (void)time, (void)microseconds, (void)level, (void)thread;
    if (getenv("OE_LOG_LEVEL"))
        fprintf(stderr, "Open Enclave: %s", line);
}

__attribute__((constructor)) static void take_over_log(void)
{
    oe_log_set_callback(NULL, log_line);
}
