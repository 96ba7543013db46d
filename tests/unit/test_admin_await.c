/* How long the real administrator waits for the nodes' work, by the world's clock. */
#include <string.h>

#include "admin/await.h"
#include "tests/support/mesh_scene.h"
#include "tests/support/unit.h"
#include "tests/tour/bridge.h"

#define STALL_MS 5000
#define SLACK_MS 1000
#define NEVER UINT32_MAX

static mesh_scene s;
static neph_session *session;
static neph_error error;
static uint64_t begun_ms, starts_for_ms, works_for_ms;

static int set_up(void **state)
{
    (void)state;
    s = mesh_scene_make(false);
    bridge_start(s.w->administrators[0]);
    assert_ok(neph_session_open(&session, "administrator", &error));
    assert_ok(neph_session_connect(session, &error));
    begun_ms = neph_steady_ms();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    neph_session_close(&session);
    mesh_scene_free(&s);
    return 0;
}

static uint64_t waited_ms(void)
{
    return neph_steady_ms() - begun_ms;
}

static void report_a_start(neph_wire_report_t *report)
{
    report->starting = waited_ms() < starts_for_ms;
}

static void report_work(neph_wire_report_t *report)
{
    report->keys_without_share = waited_ms() < works_for_ms ? 7 : 0;
}

static void report_both(neph_wire_report_t *report)
{
    report_a_start(report);
    report_work(report);
}

static size_t shares_left(const void *context, const neph_wire_report_t *report)
{
    (void)context;
    return report->keys_without_share;
}

static neph_result await_shares(uint64_t start_ms, uint64_t work_ms)
{
    starts_for_ms = start_ms;
    works_for_ms = work_ms;
    const neph_work work = {"keys to move", STALL_MS, NULL, shares_left};
    return neph_session_await_work(session, &work, &error);
}

static void assert_gives_up_after(uint64_t start_ms, uint64_t expected_ms)
{
    assert_result(await_shares(start_ms, NEVER), NEPH_ERR_TIMEOUT);
    assert_non_null(strstr(error.text, "keys to move: still 7"));
    assert_in_range(waited_ms(), expected_ms - SLACK_MS, expected_ms + SLACK_MS);
}

TEST(a_long_start_is_no_stall)
{
    s.nodes[4]->amend_report = report_both;
    assert_ok(await_shares(NEPH_LONGEST_START_MS, NEPH_LONGEST_START_MS + SLACK_MS));
    assert_true(waited_ms() >= works_for_ms);
}

TEST(a_stall_counts_from_the_end_of_the_start)
{
    s.nodes[4]->amend_report = report_both;
    assert_gives_up_after(20000, 20000 + STALL_MS);
}

TEST(a_node_that_starts_for_ever_is_given_up)
{
    s.nodes[4]->amend_report = report_both;
    assert_gives_up_after(NEVER, NEPH_LONGEST_START_MS + STALL_MS);
}

TEST(the_start_of_a_node_without_work_hides_no_stall)
{
    s.nodes[3]->amend_report = report_a_start;
    s.nodes[4]->amend_report = report_work;
    assert_gives_up_after(NEVER, STALL_MS);
}

#define AWAIT_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        AWAIT_TEST(a_long_start_is_no_stall),
        AWAIT_TEST(a_stall_counts_from_the_end_of_the_start),
        AWAIT_TEST(a_node_that_starts_for_ever_is_given_up),
        AWAIT_TEST(the_start_of_a_node_without_work_hides_no_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
