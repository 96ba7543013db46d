/* A party that hears of a name late takes it on the word of t + 1 nodes, and of no fewer. */
#include <stdio.h>

#include "tests/support/owner_scene.h"
#include "tests/support/unit.h"

/* Keeps the combiner's rounds from all nodes but one, or all. */
static void let_one_node_give_buckets(void *context, world_frame *frame)
{
    const uint32_t *giver = context;
    neph_wire_fetch_t fetch;
    if (frame->from->node || frame->type != NEPH_WIRE_FETCH)
        return;
    assert_ok(neph_wire_decode(NEPH_WIRE(fetch, &fetch), neph_buffer_span(&frame->body)));
    frame->dropped = !fetch.onwards && fetch.key.size == 0 && frame->to->node != *giver;
}

/* On slow links the nodes come to a name far apart, and a rotation between voids the first's word.
 */
TEST(a_combiner_whose_names_lack_vouchers_does_not_think_that_it_has_everything)
{
    OWNER_SCENE(c, 3);
    puppet *admin = c.s.admin;
    uint8_t key[NEPH_HASH_SIZE];
    admin->more_keys = 255;
    assert_ok(puppet_generate(admin, "key-0", &neph_p256, (uint32_t[]){1, 2, 3}, 3, key));
    const neph_version *version = neph_ledger_key_by_id(&admin->ledger, key)->version;
    for (uint32_t i = 0; i < version->header.count; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "key-%u", i);
        assert_ok(puppet_name_key(admin, name, version->key_ids[i]));
    }
    share_control(&c);
    world_run(c.w, SETTLE_MS);

    uint32_t giver;
    world_process *combiner = c.w->combiners[0];
    world_crash(combiner, WORLD_KILL);
    c.w->context = &giver;
    c.w->tap = let_one_node_give_buckets;
    world_start(combiner);
    for (uint32_t id = 1; id <= 2; id++) {
        giver = id;
        world_run(c.w, 2 * SETTLE_MS);
        giver = 0;
        assert_ok(puppet_rotate(admin));
    }
    world_run(c.w, 100);
    assert_true(user_finds(admin, combiner, "key-0", key));
    const neph_wire_lookup_t all = {0};
    assert_result(
        puppet_ask(admin, combiner, NEPH_WIRE_LOOKUP, NEPH_WIRE(lookup, &all))->refusal.result,
        NEPH_ERR_STARTING);

    c.w->tap = NULL;
    world_run(c.w, 2 * SETTLE_MS);
    assert_int_equal(puppet_ask(admin, combiner, NEPH_WIRE_LOOKUP, NEPH_WIRE(lookup, &all))->type,
                     NEPH_WIRE_KEY);
}

static void slow_node_2_and_hide_node_3(void *context, world_frame *frame)
{
    let_one_node_give_buckets(context, frame);
    if (frame->type == NEPH_WIRE_FETCH && !frame->from->node && frame->to->node == 2)
        frame->delay_ms = 200;
    frame->dropped |= frame->type == NEPH_WIRE_RECORD && frame->from->node == 3;
}

TEST(a_rotation_between_two_vouchers_is_not_taken_for_no_such_key)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    uint32_t giver = 0;
    world_process *combiner = c.w->combiners[0];
    world_crash(combiner, WORLD_KILL);
    c.w->context = &giver;
    c.w->tap = let_one_node_give_buckets;
    world_start(combiner);
    world_run(c.w, 2000);

    c.w->tap = slow_node_2_and_hide_node_3;
    const neph_wire_lookup_t lookup = {.name = "dns/a"};
    const uint64_t tag = puppet_tag(c.s.admin);
    assert_true(puppet_connect(c.s.admin, combiner));
    puppet_send(c.s.admin, combiner, NEPH_WIRE_LOOKUP, tag, NEPH_WIRE(lookup, &lookup));
    puppet_order_refresh(c.s.admin);
    assert_result(puppet_answer(c.s.admin, combiner, tag)->refusal.result, NEPH_ERR_STARTING);
    c.w->tap = let_one_node_give_buckets;
    world_run(c.w, 500);
    assert_true(user_finds(c.s.admin, combiner, "dns/a", key));
}

TEST(a_name_that_only_one_node_has_kept_comes_back_to_the_others)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    for (uint32_t id = 2; id <= 3; id++) {
        world_crash(c.w->nodes[id], WORLD_KILL);
        world_replace_store(c.w->nodes[id], NULL);
    }
    for (uint32_t id = 2; id <= 3; id++)
        world_start(c.w->nodes[id]);
    world_run(c.w, 2 * SETTLE_MS);
    assert_named_everywhere(&c, "dns/a", key);
}

TEST(a_removed_owners_keys_keep_their_names_and_it_changes_nothing_more)
{
    OWNER_SCENE(c, 4);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    assert_ok(owner_offer(&c, record_owner_rename(key, "dns/a", "dns/b")));
    const uint64_t before_ms = world_wall_ms(c.owner->process);
    world_run(c.w, 10);
    assert_ok(puppet_enrol(c.s.admin, c.w->clients[0], false));
    neph_wire_record_t late = owner_record(&c, record_owner_rename(key, "dns/a", "dns/c"));
    late.sequence = before_ms;
    record_plant(&c, c.owner, late);

    world_crash(c.w->nodes[2], WORLD_KILL);
    world_replace_store(c.w->nodes[2], NULL);
    world_start(c.w->nodes[2]);
    world_crash(c.w->combiners[0], WORLD_KILL);
    world_start(c.w->combiners[0]);
    world_run(c.w, 2 * SETTLE_MS);
    assert_named_everywhere(&c, "dns/b", key);
}

TEST(t_nodes_cannot_vouch_for_a_false_owner_under_an_earlier_threshold)
{
    OWNER_SCENE(c, 5);
    neph_wire_document_t body = parties_next(c.s.admin->ledger.chain.head);
    body.threshold = 2;
    assert_ok(puppet_publish_document(c.s.admin, &body));
    assert_true(world_await_rotation(c.w, PUPPET_PATIENCE_MS));
    world_run(c.w, SETTLE_MS);
    assert_int_equal(stage_version(&c.s, 1)->document->body.threshold, 2);

    NEPH_SCOPED_BUFFER(encoded);
    const neph_span forged = record_sign(
        &encoded, c.owner, owner_record(&c, record_owner_rename(c.s.key, "web", "dns/web")));
    for (uint32_t liar = 4; liar <= 5; liar++)
        for (uint32_t id = 1; id <= 3; id++)
            assert_true(
                world_inject(c.w->nodes[liar], c.w->nodes[id], NEPH_WIRE_RECORD, 0, forged));
    world_run(c.w, 100);
    assert_named_everywhere(&c, "web", c.s.key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_combiner_whose_names_lack_vouchers_does_not_think_that_it_has_everything),
        cmocka_unit_test(a_rotation_between_two_vouchers_is_not_taken_for_no_such_key),
        cmocka_unit_test(a_name_that_only_one_node_has_kept_comes_back_to_the_others),
        cmocka_unit_test(a_removed_owners_keys_keep_their_names_and_it_changes_nothing_more),
        cmocka_unit_test(t_nodes_cannot_vouch_for_a_false_owner_under_an_earlier_threshold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
