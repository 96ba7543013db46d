/* Rival claims on a name end the same way at every node, and never take a settled one. */
#include <stdio.h>
#include <string.h>

#include "tests/support/owner_scene.h"
#include "tests/support/unit.h"

static const uint32_t all_four[] = {1, 2, 3, 4};

TEST(a_node_that_heard_a_false_first_name_gives_the_key_to_no_prefix)
{
    OWNER_SCENE(c, 4);
    uint8_t key[NEPH_HASH_SIZE];
    assert_ok(puppet_generate(c.s.admin, "root", &neph_p256, (uint32_t[]){1, 2, 3, 4}, 4, key));
    for (uint32_t id = 1; id < 4; id++)
        world_cut(c.w->nodes[4], c.w->nodes[id], true);
    world_cut(c.w->nodes[4], c.w->combiners[0], true);
    assert_ok(record_offer(c.w->nodes[1], c.s.admin, record_first_name(&c, key, "root")));
    assert_ok(record_offer(c.w->nodes[4], c.s.admin, record_first_name(&c, key, "dns/root")));
    world_isolate(c.w->nodes[4], false);
    world_run(c.w, SETTLE_MS);
    for (uint32_t id = 1; id <= 4; id++)
        assert_false(user_finds(c.owner, c.w->nodes[id], "dns/root", key));
}

static void split_nodes(owner_scene *c, bool cut)
{
    for (uint32_t a = 1; a <= c->n; a++) {
        world_cut(c->w->nodes[a], c->w->combiners[0], cut);
        for (uint32_t b = 1; b < a; b++)
            world_cut(c->w->nodes[a], c->w->nodes[b], cut);
    }
}

TEST(two_racing_claims_on_one_name_end_the_same_way_at_every_node)
{
    OWNER_SCENE(c, 4);
    uint8_t keys[2][NEPH_HASH_SIZE];
    const char *const homes[] = {"dns/a", "dns/b"};
    for (size_t i = 0; i < 2; i++)
        owner_make_key(&c, homes[i], keys[i]);
    /* Each bit says which claim a node hears first. */
    for (unsigned first = 1; first < 15; first++) {
        char name[16];
        (void)snprintf(name, sizeof name, "dns/%u", first);
        neph_wire_record_t claims[2];
        const unsigned later = first % 3 == 0;
        for (unsigned i = 0; i < 2; i++) {
            claims[i] = owner_record(&c, record_owner_rename(keys[i], homes[i], name));
            claims[i].sequence = world_wall_ms(c.owner->process) + (i == later);
        }
        uint64_t tags[5][2];
        split_nodes(&c, true);
        for (uint32_t id = 1; id <= 4; id++) {
            const unsigned heard = first >> (id - 1) & 1;
            tags[id][heard] = record_send(c.w->nodes[id], c.owner, claims[heard]);
            tags[id][!heard] = record_send(c.w->nodes[id], c.owner, claims[!heard]);
        }
        world_run(c.w, 20);
        split_nodes(&c, false);
        for (uint32_t id = 1; id <= 4; id++) {
            assert_int_equal(puppet_answer(c.owner, c.w->nodes[id], tags[id][later])->type,
                             NEPH_WIRE_RECEIPT);
            assert_int_equal(
                puppet_answer(c.owner, c.w->nodes[id], tags[id][!later])->refusal.result,
                NEPH_ERR_NAME_IN_USE);
        }
        world_run(c.w, 100);
        assert_named_everywhere(&c, name, keys[later]);
    }
    for (size_t i = 0; i < 2; i++)
        assert_ok(owner_offer(&c, record_owner_rename(keys[i], homes[i], homes[i])));
    for (uint32_t id = 1; id <= 4; id++)
        for (size_t i = 0; i < c.w->nodes[id]->disk.count; i++)
            assert_null(strstr(c.w->nodes[id]->disk.rows[i].name, "promise/"));
}

static void cut_off_node_3(owner_scene *c, bool cut)
{
    for (uint32_t id = 1; id <= 2; id++)
        world_cut(c->w->nodes[3], c->w->nodes[id], cut);
}

/* Node 4 is the dishonest one, and tells node 3 only what the test injects. */
static void leave_node_3_in_the_dark(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->to->node == 3 && frame->from->node == 4 &&
                     (frame->type == NEPH_WIRE_RECORD ||
                      (frame->type >= NEPH_WIRE_CLAIM_ECHO && frame->type <= NEPH_WIRE_CLAIM_HELD));
}

/* The thief has node 4, and an honest node that has not heard of the name. */
static void assert_name_stays(owner_scene *c, puppet *thief, neph_wire_record_t name,
                              neph_wire_record_t rival)
{
    cut_off_node_3(c, true);
    c->w->tap = leave_node_3_in_the_dark;
    name.sequence = world_wall_ms(thief->process);
    for (uint32_t id = 1; id <= 4; id++)
        if (id != 3)
            assert_ok(record_offer(c->w->nodes[id], c->s.admin, name));
    rival.sequence = name.sequence + MINUTE_MS;
    record_plant(c, thief, rival);
    assert_false(user_finds(c->s.admin, c->w->nodes[3], rival.name, rival.key));
    c->w->tap = NULL;
    cut_off_node_3(c, false);
    world_run(c->w, SETTLE_MS);
    record_plant(c, thief, rival);
    assert_named_everywhere(c, name.name, name.key);
    assert_false(user_finds(c->s.admin, c->w->nodes[3], rival.name, rival.key));
}

TEST(one_of_two_administrators_and_a_dishonest_node_cannot_take_a_new_name)
{
    OWNER_SCENE(c, 4);
    share_control(&c);
    uint8_t key[NEPH_HASH_SIZE], own[NEPH_HASH_SIZE];
    assert_ok(puppet_generate(c.s.admin, "a", &neph_p256, all_four, 4, key));
    assert_ok(puppet_generate(c.s.admin, "b", &neph_p256, all_four, 4, own));
    assert_name_stays(&c, c.s.admin, record_first_name(&c, key, "root"),
                      record_first_name(&c, own, "root"));
}

static neph_wire_record_t with_alias(neph_wire_record_t body)
{
    body.alias = neph_span_of_text("01");
    return body;
}

TEST(an_owner_and_a_dishonest_node_cannot_take_a_new_alias)
{
    OWNER_SCENE(c, 4);
    uint8_t key[NEPH_HASH_SIZE], own[NEPH_HASH_SIZE];
    assert_ok(puppet_generate(c.s.admin, "a", &neph_p256, all_four, 4, key));
    owner_make_key(&c, "dns/a", own);
    assert_name_stays(&c, c.owner, with_alias(record_first_name(&c, key, "root")),
                      owner_record(&c, with_alias(record_owner_rename(own, "dns/a", "dns/b"))));
}

static void let_only_node_3_hear_claims(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->to->node != 3 && frame->type >= NEPH_WIRE_CLAIM_ECHO &&
                     frame->type <= NEPH_WIRE_CLAIM_HELD;
}

/* It is dated ahead and ready at node 3, so node 4 could release it after the name was given. */
TEST(a_claim_that_is_held_back_denies_its_rival_the_receipts_over_restarts)
{
    OWNER_SCENE(c, 4);
    uint8_t key[NEPH_HASH_SIZE], own[NEPH_HASH_SIZE];
    assert_ok(puppet_generate(c.s.admin, "a", &neph_p256, all_four, 4, key));
    owner_make_key(&c, "dns/a", own);
    neph_wire_record_t rival = owner_record(&c, record_owner_rename(own, "dns/a", "dns/b"));
    rival.sequence = world_wall_ms(c.owner->process) + 4 * MINUTE_MS;
    c.w->tap = let_only_node_3_hear_claims;
    record_plant(&c, c.owner, rival);
    for (uint32_t id = 1; id <= 2; id++) {
        world_crash(c.w->nodes[id], WORLD_KILL);
        world_start(c.w->nodes[id]);
    }
    world_run(c.w, 3 * SETTLE_MS);
    assert_false(user_finds(c.s.admin, c.w->nodes[1], "dns/b", own));
    assert_result(puppet_name_key(c.s.admin, "dns/b", key), NEPH_ERR_NAME_IN_USE);

    c.w->tap = NULL;
    record_plant(&c, c.owner, rival);
    world_run(c.w, 3 * SETTLE_MS);
    assert_named_everywhere(&c, "dns/b", own);
}

TEST(a_claim_waits_for_2t_plus_1_nodes_and_only_so_many_do)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    world_crash(c.w->nodes[3], WORLD_KILL);
    neph_wire_record_t rename = owner_record(&c, record_owner_rename(key, "dns/a", "dns/b"));
    rename.sequence = world_wall_ms(c.owner->process);
    for (size_t i = 1; i < 8; i++, rename.sequence++)
        record_send(c.w->nodes[1], c.owner, rename);
    assert_result(owner_offer(&c, rename), NEPH_ERR_QUORUM);
    assert_result(owner_offer(&c, record_owner_rename(key, "dns/a", "dns/c")), NEPH_ERR_BUSY);
    world_start(c.w->nodes[3]);
    world_run(c.w, 3 * SETTLE_MS);
    assert_named_everywhere(&c, "dns/b", key);
}

/* A combiner passes no claim on, so one that no node has heard of waits there. */
TEST(an_owner_has_only_so_many_claims_waiting_over_all_its_links)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    world_process *combiner = c.w->combiners[0];
    c.w->clients[1]->party = c.w->clients[0]->party;
    puppet *again = puppet_make(c.w->clients[1]);
    assert_true(puppet_connect(c.owner, combiner) && puppet_connect(again, combiner));

    NEPH_SCOPED_BUFFER(encoded);
    const neph_span claim = record_sign(
        &encoded, c.owner, owner_record(&c, record_owner_rename(key, "dns/a", "dns/b")));
    for (size_t i = 0; i < 4096; i++)
        puppet_send_bytes(c.owner, combiner, NEPH_WIRE_RECORD, puppet_tag(c.owner), claim);
    world_run(c.w, 20);
    assert_null(puppet_take(c.owner, combiner, NEPH_WIRE_REFUSAL, PUPPET_ANY_TAG));
    const uint64_t tag = puppet_tag(again);
    puppet_send_bytes(again, combiner, NEPH_WIRE_RECORD, tag, claim);
    assert_result(puppet_answer_within(again, combiner, tag, 20)->refusal.result, NEPH_ERR_BUSY);
}

TEST(a_dishonest_node_cannot_take_a_settled_name_from_its_key)
{
    OWNER_SCENE(c, 4);
    uint8_t settled[NEPH_HASH_SIZE], rival[NEPH_HASH_SIZE];
    assert_ok(puppet_generate(c.s.admin, "a", &neph_p256, all_four, 4, settled));
    assert_ok(puppet_generate(c.s.admin, "b", &neph_p256, all_four, 4, rival));
    neph_wire_record_t name = record_first_name(&c, settled, "root");
    name.sequence = world_wall_ms(c.owner->process) - 11 * MINUTE_MS;
    assert_ok(record_offer(c.w->nodes[1], c.s.admin, name));
    for (size_t i = 0; i < 2; i++)
        record_plant(&c, c.s.admin, record_first_name(&c, rival, "root"));
    assert_named_everywhere(&c, "root", settled);
    name = record_first_name(&c, rival, "root");
    name.sequence = 2;
    record_plant(&c, c.s.admin, name);
    assert_named_everywhere(&c, "root", settled);

    /* That claim is held, and would win if the settled one could be dated back. */
    name = record_first_name(&c, settled, "root");
    name.sequence = 1;
    assert_result(record_offer(c.w->nodes[1], c.s.admin, name), NEPH_ERR_NAME_IN_USE);
    record_plant(&c, c.s.admin, name);
    assert_named_everywhere(&c, "root", settled);
}

TEST(an_owner_that_gives_nodes_different_first_names_leaves_them_agreed)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    const char *const names[] = {NULL, "dns/1", "dns/2", "dns/3"};
    assert_ok(owner_order(&c, owner_generation(&c, 1), key));
    neph_wire_record_t stale = record_first_name(&c, key, "dns/0");
    stale.sequence = 1;
    assert_result(owner_offer(&c, stale), NEPH_ERR_NUMBER);
    split_nodes(&c, true);
    for (uint32_t id = 1; id <= 3; id++)
        record_send(c.w->nodes[id], c.owner,
                    owner_record(&c, record_first_name(&c, key, names[id])));
    world_run(c.w, 20);
    split_nodes(&c, false);
    world_run(c.w, 100);
    assert_named_everywhere(&c, "dns/1", key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_heard_a_false_first_name_gives_the_key_to_no_prefix),
        cmocka_unit_test(two_racing_claims_on_one_name_end_the_same_way_at_every_node),
        cmocka_unit_test(one_of_two_administrators_and_a_dishonest_node_cannot_take_a_new_name),
        cmocka_unit_test(an_owner_and_a_dishonest_node_cannot_take_a_new_alias),
        cmocka_unit_test(a_claim_that_is_held_back_denies_its_rival_the_receipts_over_restarts),
        cmocka_unit_test(a_claim_waits_for_2t_plus_1_nodes_and_only_so_many_do),
        cmocka_unit_test(an_owner_has_only_so_many_claims_waiting_over_all_its_links),
        cmocka_unit_test(a_dishonest_node_cannot_take_a_settled_name_from_its_key),
        cmocka_unit_test(an_owner_that_gives_nodes_different_first_names_leaves_them_agreed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
