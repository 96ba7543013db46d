/* An owner's quota of keys holds against races, restarts and a dishonest node. */
#include "tests/support/owner_scene.h"
#include "tests/support/unit.h"

static size_t keys_made(owner_scene *c)
{
    world_run(c->w, SETTLE_MS);
    return stage_report(&c->s, 1).keys - 1;
}

TEST(nameless_keys_count_towards_a_quota_over_refreshes_and_restarts)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    assert_result(owner_order(&c, owner_generation(&c, 3), NULL), NEPH_ERR_KEY_LIMIT);
    assert_ok(owner_order(&c, owner_generation(&c, 2), key));
    assert_ok(puppet_rotate(c.s.admin));
    for (uint32_t id = 1; id <= c.n; id++) {
        world_crash(c.w->nodes[id], WORLD_KILL);
        world_start(c.w->nodes[id]);
    }
    assert_int_equal(keys_made(&c), 2);
    puppet_catch_up(c.owner);
    assert_result(owner_order(&c, owner_generation(&c, 1), NULL), NEPH_ERR_KEY_LIMIT);
    assert_ok(puppet_set_state(c.s.admin, key, NEPH_WIRE_KEY_STATE_DESTROYED));
    assert_ok(owner_order(&c, owner_generation(&c, 1), NULL));
}

TEST(racing_runs_do_not_pass_a_quota)
{
    OWNER_SCENE(c, 4);
    c.w->most_delay_ms = 8;
    for (uint32_t round = 0; round < 4; round++) {
        for (uint32_t i = 0; i < 6 - round; i++) {
            const neph_wire_proposal_t proposal = owner_generation(&c, 1);
            owner_propose(&c, &proposal, i);
        }
        assert_in_range(keys_made(&c), 1, 2);
    }
    assert_int_equal(keys_made(&c), 2);
}

static void drop_votes(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->type == NEPH_WIRE_VOTE;
}

TEST(keys_that_are_only_prepared_hold_their_place_in_a_quota)
{
    OWNER_SCENE(c, 3);
    c.w->tap = drop_votes;
    assert_result(owner_order(&c, owner_generation(&c, 2), NULL), NEPH_ERR_TIMEOUT);
    world_run(c.w, SETTLE_MS);
    assert_result(owner_order(&c, owner_generation(&c, 1), NULL), NEPH_ERR_BUSY);
}

/* Holds back the votes for the runs that it sees while `collects` is set, as one dishonest node can
 * with its own. */
typedef struct hoard {
    bool collects;
    uint8_t runs[2][NEPH_HASH_SIZE];
    size_t count;
} hoard;

static void hoard_votes(void *context, world_frame *frame)
{
    hoard *h = context;
    neph_wire_vote_t vote;
    if (frame->type != NEPH_WIRE_VOTE)
        return;
    assert_ok(neph_wire_decode(NEPH_WIRE(vote, &vote), neph_buffer_span(&frame->body)));
    for (size_t i = 0; i < h->count; i++)
        frame->dropped |= neph_id_equal(h->runs[i], vote.run);
    if (h->collects && !frame->dropped && h->count < NEPH_COUNT(h->runs)) {
        neph_id_copy(h->runs[h->count++], vote.run);
        frame->dropped = true;
    }
}

static void hoard_a_run_over_a_rotation(owner_scene *c, hoard *h, uint32_t keys)
{
    c->w->context = h;
    c->w->tap = hoard_votes;
    h->collects = true;
    assert_result(owner_order(c, owner_generation(c, keys), NULL), NEPH_ERR_TIMEOUT);
    h->collects = false;
    assert_ok(puppet_rotate(c->s.admin));
    world_run(c->w, 100);
    puppet_catch_up(c->owner);
}

TEST(keys_that_a_dishonest_node_certifies_late_get_no_name_past_a_quota)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    hoard h = {0};
    hoard_a_run_over_a_rotation(&c, &h, 2);
    owner_make_key(&c, "dns/a", key);
    owner_make_key(&c, "dns/b", key);
    c.w->tap = NULL;
    for (uint32_t id = 2; id <= 3; id++)
        world_reset_links(c.w->nodes[1], c.w->nodes[id]);
    assert_int_equal(keys_made(&c), 4);

    assert_ok(puppet_fetch(c.s.admin, c.w->nodes[1]));
    uint8_t late[2][NEPH_HASH_SIZE];
    size_t count = 0;
    neph_cursor at = {0};
    for (const neph_ledger_key *it; (it = neph_table_next(&c.s.admin->ledger.keys, &at));)
        if (!it->name && count < NEPH_COUNT(late))
            neph_id_copy(late[count++], it->id);
    assert_int_equal(count, 2);
    assert_result(owner_offer(&c, record_first_name(&c, late[0], "dns/c")), NEPH_ERR_KEY_LIMIT);
    record_plant(&c, c.owner, owner_record(&c, record_first_name(&c, late[1], "dns/d")));
    ROGUE(r, &c.s);
    for (size_t i = 0; i < count; i++)
        assert_result(user_signs(&r, c.owner, late[i]), NEPH_ERR_DENIED);
}

TEST(an_owners_failed_runs_leave_only_so_many_shares)
{
    OWNER_SCENE(c, 3);
    neph_wire_record_t enrolment = owner_enrolment(c.w->clients[0], NEPH_WIRE_CLIENT_ROLE_OWNER);
    enrolment.quota = 64;
    assert_ok(puppet_publish_record(c.s.admin, enrolment));
    hoard h = {0};
    for (size_t i = 0; i < 2; i++)
        hoard_a_run_over_a_rotation(&c, &h, 64);
    assert_result(owner_order(&c, owner_generation(&c, 1), NULL), NEPH_ERR_DENIED);
    assert_int_equal(stage_count_shares(&c.s, 1, false), 128);
    enrolment.quota = 200;
    assert_ok(puppet_publish_record(c.s.admin, enrolment));
    assert_ok(owner_order(&c, owner_generation(&c, 1), NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nameless_keys_count_towards_a_quota_over_refreshes_and_restarts),
        cmocka_unit_test(racing_runs_do_not_pass_a_quota),
        cmocka_unit_test(keys_that_are_only_prepared_hold_their_place_in_a_quota),
        cmocka_unit_test(keys_that_a_dishonest_node_certifies_late_get_no_name_past_a_quota),
        cmocka_unit_test(an_owners_failed_runs_leave_only_so_many_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
