/* The fuzzers can edit only the frames and the rows that the tour makes. */
#include <string.h>

#include "tests/support/unit.h"
#include "tests/tour/tour.h"

static size_t count_promises(const world_disk *disk)
{
    size_t count = 0;
    for (size_t i = 0; i < disk->count; i++)
        count += strstr(disk->rows[i].name, "promise/") != NULL;
    return count;
}

static void count_frame(void *context, const world_frame *frame)
{
    size_t *counts = context;
    if (frame->type <= NEPH_WIRE_CLAIM_HELD)
        counts[frame->type]++;
}

TEST(the_nodes_begin_with_a_promise_and_send_every_frame_about_claims)
{
    const tour_act *act = &tour_acts[TOUR_CREATE];
    size_t counts[NEPH_WIRE_CLAIM_HELD + 1] = {0};
    tour t;
    act->begin(&t);
    for (uint32_t id = 1; id <= 4; id++)
        assert_int_equal(count_promises(&t.w->nodes[id]->disk), 1);
    t.w->context = counts;
    t.w->watch = count_frame;
    world_start_servers(t.w);
    assert_ok(act->play(&t));
    assert_true(counts[NEPH_WIRE_CLAIM_ECHO] > 0);
    assert_true(counts[NEPH_WIRE_CLAIM_READY] > 0);
    assert_true(counts[NEPH_WIRE_CLAIM_HELD] > 0);
    tour_end(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nodes_begin_with_a_promise_and_send_every_frame_about_claims),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
