/* cmocka, with the headers that it needs first, and assertions on results. */
#ifndef NEPH_TESTS_UNIT_H
#define NEPH_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/result.h"

#define assert_result(call, expected) \
    assert_string_equal(neph_result_text(call), neph_result_text(expected))
#define assert_ok(call) assert_result(call, NEPH_OK)

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
