/* What an owner, an auditor and one administrator of two may do, against real nodes. */
#include <stdio.h>

#include "tests/support/owner_scene.h"
#include "tests/support/unit.h"

TEST(an_owner_cannot_see_use_or_change_a_key_outside_its_prefix)
{
    OWNER_SCENE(c, 3);
    uint8_t own[NEPH_HASH_SIZE], other[NEPH_HASH_SIZE], unnamed[NEPH_HASH_SIZE];
    assert_ok(puppet_create_key(c.s.admin, "root", &neph_p256, other));
    assert_ok(puppet_generate(c.s.admin, "new", &neph_p256, (uint32_t[]){1, 2, 3}, 3, unnamed));
    owner_make_key(&c, "dns/zsk", own);
    assert_true(user_finds(c.owner, c.w->nodes[2], "dns/zsk", own));
    assert_false(user_finds(c.owner, c.w->nodes[2], "root", other));

    const neph_wire_record_t attempts[] = {
        record_owner_rename(other, "root", "dns/stolen"),
        record_owner_rename(other, "dns/x", "dns/stolen"),
        record_owner_rename(own, "dns/zsk", "www"),
        record_owner_rename(own, "dns/zsk", "root"),
        record_about(other, NEPH_WIRE_RECORD_OWNER_STATE, ""),
        record_about(other, NEPH_WIRE_RECORD_X509, ""),
        record_about((uint8_t[NEPH_HASH_SIZE]){1}, NEPH_WIRE_RECORD_X509, ""),
        record_first_name(&c, other, "dns/stolen"),
        record_first_name(&c, unnamed, "dns/stolen"),
    };
    for (size_t i = 0; i < NEPH_COUNT(attempts); i++) {
        assert_result(owner_offer(&c, attempts[i]), NEPH_ERR_DENIED);
        record_plant(&c, c.owner, owner_record(&c, attempts[i]));
    }
    assert_result(
        record_offer(c.w->nodes[1], c.owner, record_about(own, NEPH_WIRE_RECORD_RENAME, "www")),
        NEPH_ERR_SIGNATURE);
    assert_named_everywhere(&c, "root", other);
    assert_false(user_finds(c.s.admin, c.w->nodes[1], "dns/stolen", unnamed));

    const uint32_t closed[] = {NEPH_WIRE_FETCH,     NEPH_WIRE_ASK_SUMMARY, NEPH_WIRE_ASK_REPORT,
                               NEPH_WIRE_ASK_AUDIT, NEPH_WIRE_ASK_EXPORT,  NEPH_WIRE_RESHARE,
                               NEPH_WIRE_ASK_PIN,   NEPH_WIRE_DOCUMENT};
    for (size_t i = 0; i < NEPH_COUNT(closed); i++)
        assert_int_equal(
            puppet_ask(c.owner, c.w->nodes[1], closed[i], NEPH_NO_BODY)->refusal.result,
            NEPH_ERR_UNEXPECTED);
    ROGUE(r, &c.s);
    assert_ok(user_signs(&r, c.owner, own));
    assert_result(user_signs(&r, c.owner, other), NEPH_ERR_DENIED);
}

TEST(an_owner_orders_only_marked_keys_under_its_own_names)
{
    OWNER_SCENE(c, 4);
    neph_wire_proposal_t proposal = owner_generation(&c, 1);
    proposal.mark = NEPH_NO_BYTES;
    assert_result(owner_order(&c, proposal, NULL), NEPH_ERR_DENIED);

    uint8_t label[NEPH_HASH_SIZE];
    assert_ok(neph_label_of_name(label, &c.owner->ledger.chain, "root"));
    const neph_span claims[] = {NEPH_NO_BYTES, NEPH_SPAN("\0\4root", 6), NEPH_SPAN("\1\4root", 6),
                                NEPH_SPAN("\0\5dns/a", 7), NEPH_SPAN("\0\77dns/", 6)};
    for (size_t i = 0; i < NEPH_COUNT(claims); i++) {
        proposal = owner_generation(&c, 1);
        proposal.names = NEPH_SPAN_OF(label);
        proposal.claims = claims[i];
        assert_result(owner_order(&c, proposal, NULL), NEPH_ERR_DENIED);
    }

    /* A key that it deals itself could go without the mark, and so uncounted. */
    const neph_version *known = stage_version(&c.s, 1);
    proposal = owner_generation(&c, 1);
    proposal.kind = NEPH_WIRE_RUN_IMPORT;
    proposal.dealers_count = 1;
    proposal.base_leaves = NEPH_SPAN(known->leaves.data, neph_leaf_size(&neph_p256, 0));
    assert_result(owner_order(&c, proposal, NULL), NEPH_ERR_DENIED);
    proposal.kind = NEPH_WIRE_RUN_RESTORE;
    proposal.dealers_count = 2;
    proposal.base_threshold = 1;
    proposal.base_leaves = neph_buffer_span(&known->leaves);
    assert_result(owner_order(&c, proposal, NULL), NEPH_ERR_DENIED);
}

TEST(an_owner_lifts_only_its_own_suspension)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/zsk", key);
    neph_wire_record_t own = record_about(key, NEPH_WIRE_RECORD_OWNER_STATE, "");
    assert_ok(owner_offer(&c, own));
    ROGUE(r, &c.s);
    assert_result(user_signs(&r, c.owner, key), NEPH_ERR_SUSPENDED);
    own.allowed = true;
    assert_ok(owner_offer(&c, own));
    assert_ok(user_signs(&r, c.owner, key));
    neph_wire_record_t suspension = record_about(key, NEPH_WIRE_RECORD_STATE, "");
    suspension.state = NEPH_WIRE_KEY_STATE_SUSPENDED;
    assert_ok(record_offer(c.w->nodes[1], c.s.admin, suspension));
    assert_ok(owner_offer(&c, own));
    assert_result(user_signs(&r, c.owner, key), NEPH_ERR_SUSPENDED);
}

static void grant_prefix(owner_scene *c, const world_process *client, const char *prefix)
{
    neph_wire_record_t grant = {.kind = NEPH_WIRE_RECORD_PREFIX_GRANT, .allowed = true};
    neph_id_copy(grant.client, neph_self_id(client->party->self));
    (void)snprintf(grant.prefix, sizeof grant.prefix, "%s", prefix);
    assert_ok(puppet_enrol(c->s.admin, client, true));
    assert_ok(puppet_publish_record(c->s.admin, grant));
}

TEST(an_owners_rename_gives_nobody_a_key_and_does_not_undo_an_administrators)
{
    OWNER_SCENE(c, 3);
    world_process *node = c.w->nodes[1];
    uint8_t key[NEPH_HASH_SIZE];
    grant_prefix(&c, c.w->clients[1], "dns/public/");
    puppet *client = puppet_make(c.w->clients[1]);
    owner_make_key(&c, "dns/ksk", key);
    neph_wire_record_t rename = record_owner_rename(key, "dns/ksk", "dns/public/ksk");
    rename.sequence = world_wall_ms(node) + 4 * MINUTE_MS;
    assert_ok(owner_offer(&c, rename));
    assert_true(user_finds(c.owner, node, "dns/public/ksk", key));
    assert_false(user_finds(client, node, "dns/public/ksk", key));

    assert_ok(puppet_publish_record(c.s.admin,
                                    record_about(key, NEPH_WIRE_RECORD_RENAME, "dns/public/k")));
    assert_true(user_finds(client, node, "dns/public/k", key));
    assert_ok(
        puppet_publish_record(c.s.admin, record_about(key, NEPH_WIRE_RECORD_RENAME, "vault/ksk")));
    rename.sequence++;
    assert_result(owner_offer(&c, rename), NEPH_ERR_DENIED);
    assert_named_everywhere(&c, "vault/ksk", key);
    assert_false(user_finds(c.owner, node, "vault/ksk", key));
}

TEST(one_of_two_administrators_cannot_put_a_key_under_a_granted_prefix)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    assert_ok(puppet_create_key(c.s.admin, "root", &neph_p256, key));
    share_control(&c);

    neph_wire_record_t grant = {
        .kind = NEPH_WIRE_RECORD_PREFIX_GRANT, .prefix = "r", .allowed = true};
    neph_id_copy(grant.client, neph_self_id(c.s.admin->self));
    const neph_wire_record_t giving[] = {
        record_about(key, NEPH_WIRE_RECORD_RENAME, "dns/root"),
        record_owner_rename(key, "root", "dns/root"), grant,
        owner_enrolment(c.w->clients[1], NEPH_WIRE_CLIENT_ROLE_OWNER)};
    for (size_t i = 0; i < NEPH_COUNT(giving); i++)
        assert_result(record_offer(c.w->nodes[1], c.s.admin, giving[i]), NEPH_ERR_APPROVALS);
    neph_wire_record_t older = record_first_name(&c, key, "dns/root");
    older.sequence = 1;
    assert_result(record_offer(c.w->nodes[1], c.s.admin, older), NEPH_ERR_SUPERSEDED);
    record_plant(&c, c.s.admin, older);
    assert_named_everywhere(&c, "root", key);
}

TEST(an_auditor_reads_reports_and_nothing_about_keys)
{
    OWNER_SCENE(c, 3);
    world_process *process = c.w->clients[1], *node = c.w->nodes[1];
    assert_ok(
        puppet_publish_record(c.s.admin, owner_enrolment(process, NEPH_WIRE_CLIENT_ROLE_AUDITOR)));
    assert_ok(puppet_grant(c.s.admin, process, c.s.key, true));
    puppet *auditor = puppet_make(process);
    neph_wire_report_t report;
    assert_ok(puppet_report(auditor, node, &report));
    assert_int_equal(puppet_ask(auditor, node, NEPH_WIRE_LOOKUP, NEPH_NO_BODY)->refusal.result,
                     NEPH_ERR_DENIED);
    const uint32_t closed[] = {NEPH_WIRE_FETCH,      NEPH_WIRE_RECORD,  NEPH_WIRE_PROPOSAL,
                               NEPH_WIRE_ASK_EXPORT, NEPH_WIRE_RESHARE, NEPH_WIRE_ASK_PIN,
                               NEPH_WIRE_DOCUMENT};
    for (size_t i = 0; i < NEPH_COUNT(closed); i++)
        assert_int_equal(puppet_ask(auditor, node, closed[i], NEPH_NO_BODY)->refusal.result,
                         NEPH_ERR_UNEXPECTED);
    ROGUE(r, &c.s);
    assert_result(user_signs(&r, auditor, c.s.key), NEPH_ERR_DENIED);
}

TEST(an_expired_enrolment_ends_open_links_and_requests)
{
    OWNER_SCENE(c, 3);
    uint8_t key[NEPH_HASH_SIZE];
    owner_make_key(&c, "dns/a", key);
    neph_wire_record_t enrolment = owner_enrolment(c.w->clients[0], NEPH_WIRE_CLIENT_ROLE_OWNER);
    enrolment.expiry_ms = world_wall_ms(c.owner->process) + SETTLE_MS;
    assert_ok(puppet_publish_record(c.s.admin, enrolment));
    ROGUE(r, &c.s);
    assert_ok(user_signs(&r, c.owner, key));
    assert_true(puppet_is_linked(c.owner, c.w->nodes[1]));
    world_run(c.w, SETTLE_MS + NEPH_QUIET_MS);
    assert_false(puppet_is_linked(c.owner, c.w->nodes[1]));
    assert_result(user_signs(&r, c.owner, key), NEPH_ERR_DENIED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_owner_cannot_see_use_or_change_a_key_outside_its_prefix),
        cmocka_unit_test(an_owner_orders_only_marked_keys_under_its_own_names),
        cmocka_unit_test(an_owner_lifts_only_its_own_suspension),
        cmocka_unit_test(an_owners_rename_gives_nobody_a_key_and_does_not_undo_an_administrators),
        cmocka_unit_test(one_of_two_administrators_cannot_put_a_key_under_a_granted_prefix),
        cmocka_unit_test(an_auditor_reads_reports_and_nothing_about_keys),
        cmocka_unit_test(an_expired_enrolment_ends_open_links_and_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
