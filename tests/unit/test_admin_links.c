/* The real administrator's links and receipts, against meshes with next to no owner. */
#include <string.h>

#include "admin/publish.h"
#include "tests/support/mesh_scene.h"
#include "tests/support/puppet.h"
#include "tests/support/unit.h"
#include "tests/tour/bridge.h"

static mesh_scene s;
static neph_session *session;
static neph_error error;

static int set_up(void **state)
{
    (void)state;
    s = mesh_scene_make(false);
    bridge_start(s.w->administrators[0]);
    assert_ok(neph_session_open(&session, "administrator", &error));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    neph_session_close(&session);
    mesh_scene_free(&s);
    return 0;
}

static void rotate(void)
{
    bare_mesh_add_roster(s.combiner, dealer_rotate(s.d, s.d->ledger.roster, 0));
}

static const neph_connection *link_to(uint32_t node)
{
    return &neph_session_node(session, node)->connection;
}

static neph_result publish_record(void)
{
    neph_wire_record_t body = {.kind = NEPH_WIRE_RECORD_SCHEDULE, .has_schedule = true};
    return neph_session_publish_records(session, &body, 1, &error);
}

TEST(an_administrator_refuses_an_old_copy_and_learns_why)
{
    s.nodes[2]->insisted = dealer_entry_key(s.d, s.first, 2);
    s.nodes[3]->keys_known = s.d->key_count;
    rotate();
    world_run(s.w, 100);
    assert_result(neph_session_connect(session, &error), NEPH_ERR_QUORUM);
    assert_result(link_to(2)->failure, NEPH_ERR_LINK_KEY);
    assert_non_null(strstr(link_to(2)->why.text, "an old copy or a clone"));
    assert_result(link_to(3)->failure, NEPH_ERR_LINK_KEY);
    assert_non_null(strstr(link_to(3)->why.text, "a clone has taken this node's place"));
}

TEST(a_session_outlives_rotations)
{
    s.w->most_delay_ms = 9;
    assert_ok(neph_session_connect(session, &error));
    for (uint64_t i = 0; i < 20; i++) {
        rotate();
        world_run(s.w, 5 * i);
        assert_ok(publish_record());
        neph_session_idle(session, neph_steady_ms() + 200);
    }
    for (uint32_t id = 1; id <= 4; id++) {
        assert_int_equal(link_to(id)->state, NEPH_UP);
        assert_int_equal(link_to(id)->link.session, 21);
    }
}

TEST(an_administrator_renews_a_link_that_the_node_would_keep)
{
    world_crash(s.w->nodes[2], WORLD_KILL);
    puppet_make(s.w->nodes[2])->link_key = dealer_entry_key(s.d, s.first, 2);
    assert_ok(neph_session_reach(session, 4, &error));
    world_cut(s.w->nodes[2], s.w->combiners[0], true);
    rotate();
    neph_session_idle(session, neph_steady_ms() + 100);
    assert_int_equal(link_to(2)->state, NEPH_DOWN);
    assert_result(link_to(2)->failure, NEPH_ERR_LINK_KEY);
}

typedef struct receipts {
    size_t passed;
    uint32_t first_heard_later;
} receipts;

/* Nodes 1 and 2 are heard under one roster, which then changes. */
static void split_receipts(void *context, world_frame *frame)
{
    receipts *r = context;
    if (frame->type != NEPH_WIRE_RECEIPT || !frame->from->node)
        return;
    const bool later = frame->session > 1;
    frame->dropped = later ? frame->from->node < r->first_heard_later : frame->from->node > 2;
    if (!frame->dropped && ++r->passed == 2)
        rotate();
}

TEST(receipts_of_two_rosters_are_not_added_up)
{
    receipts r = {.first_heard_later = 3};
    s.w->context = &r;
    s.w->tap = split_receipts;
    assert_result(publish_record(), NEPH_ERR_QUORUM);
    assert_int_equal(r.passed, 4);
}

TEST(everybody_is_asked_again_under_a_new_roster)
{
    receipts r = {.first_heard_later = 2};
    s.w->context = &r;
    s.w->tap = split_receipts;
    assert_ok(publish_record());
    assert_int_equal(r.passed, 5);
}

TEST(a_pin_acknowledges_a_document_but_no_record)
{
    world_crash(s.w->nodes[4], WORLD_KILL);
    neph_wire_document_t body = parties_next(s.d->ledger.chain.head);
    parties_pin(&body, 2, neph_self_identity(dealer_draw_key(s.d)));
    assert_ok(neph_session_publish_document(session, dealer_sign(s.d, body), &error));
    assert_result(publish_record(), NEPH_ERR_QUORUM);
    assert_non_null(strstr(error.text, "node 2: its link key is in no roster yet"));
    rotate();
    assert_ok(publish_record());
}

#define ADMIN_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADMIN_TEST(an_administrator_refuses_an_old_copy_and_learns_why),
        ADMIN_TEST(a_session_outlives_rotations),
        ADMIN_TEST(an_administrator_renews_a_link_that_the_node_would_keep),
        ADMIN_TEST(receipts_of_two_rosters_are_not_added_up),
        ADMIN_TEST(everybody_is_asked_again_under_a_new_roster),
        ADMIN_TEST(a_pin_acknowledges_a_document_but_no_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
