/* What the nodes report of their shares' exposure, and how the schedule bounds it. */
#include "tests/support/stage.h"
#include "tests/support/unit.h"

TEST(a_share_that_is_never_refreshed_shows_its_age)
{
    STAGE(s, 1, 3);
    world_run(s.w, 3000);
    assert_in_range(stage_report(&s, 1).longest_life_ms, 3000, 3200);
}

TEST(a_life_is_the_interval_and_the_run)
{
    STAGE(s, 1, 3);
    assert_ok(puppet_set_schedule(s.admin, (neph_wire_schedule_t){.interval_ms = 1000}));
    world_run(s.w, 5500);
    assert_in_range(stage_report(&s, 1).longest_life_ms, 1001, 1030);
}

static void stall_the_disk_of_a_voter(void *context, world_frame *frame)
{
    (void)context;
    if (frame->type == NEPH_WIRE_VOTE && frame->from->node == 2)
        frame->from->disk_stalled = true;
}

TEST(a_life_lasts_until_the_share_has_left_the_disk)
{
    STAGE(s, 1, 3);
    world_run(s.w, 3000);
    s.w->tap = stall_the_disk_of_a_voter;
    stage_reshare(&s, 1, 2000);
    s.w->tap = NULL;
    assert_int_equal(stage_report(&s, 2).commits, 1);
    s.w->nodes[2]->disk_stalled = false;
    world_run(s.w, 500);
    assert_in_range(stage_report(&s, 1).longest_life_ms, 3000, 3400);
    assert_in_range(stage_report(&s, 2).longest_life_ms, 5000, 5200);
}

TEST(bytes_sent_are_counted)
{
    STAGE(s, 1, 3);
    const uint64_t before = stage_report(&s, 1).sent_bytes;
    stage_reshare(&s, 1, 500);
    /* Two dealings and two votes, each with a signature of 64 bytes, at the least. */
    assert_in_range(stage_report(&s, 1).sent_bytes - before, 4 * 64, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_share_that_is_never_refreshed_shows_its_age),
        cmocka_unit_test(a_life_is_the_interval_and_the_run),
        cmocka_unit_test(a_life_lasts_until_the_share_has_left_the_disk),
        cmocka_unit_test(bytes_sent_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
