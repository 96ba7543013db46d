/* Proofs of link keys: by old copies, clones and late keys, and replayed or left out. */
#include <string.h>

#include "protocol/mesh/link_proof.h"
#include "protocol/mesh/receipt.h"
#include "tests/support/mesh_scene.h"
#include "tests/support/puppet.h"
#include "tests/support/unit.h"

static mesh_scene s;
static puppet *admin;

/* A spare process, in which a test runs a copy of node 2. Nobody dials its address. */
static world_process *elsewhere;

static void start(bool tls)
{
    s = mesh_scene_make(tls);
    admin = puppet_make(s.w->administrators[0]);
    elsewhere = s.w->nodes[5];
    elsewhere->party = &s.w->parties->nodes[2];
}

static int set_up(void **state)
{
    (void)state;
    start(false);
    return 0;
}

static int set_up_tls(void **state)
{
    (void)state;
    start(true);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mesh_scene_free(&s);
    return 0;
}

static void assert_only_greetings_reach_the_copy(void *context, const world_frame *frame)
{
    (void)context;
    const uint32_t type = frame->type;
    if (frame->to == elsewhere)
        assert_true(type == NEPH_WIRE_HELLO || type == NEPH_WIRE_DOCUMENT ||
                    type == NEPH_WIRE_ROSTER || type == NEPH_WIRE_READY ||
                    type == NEPH_WIRE_LINK_PROOF || type == NEPH_WIRE_REFUSAL);
}

TEST(an_old_copy_is_refused_and_changes_nothing)
{
    const neph_roster *present = mesh_scene_rotate(&s, s.first, 0);
    world_run(s.w, 50);
    const neph_peer *real = neph_mesh_node(s.nodes[1]->mesh, 2);
    const uint64_t link = real->number, session = real->link.session;

    s.w->watch = assert_only_greetings_reach_the_copy;
    bare_mesh *copy = bare_mesh_start(elsewhere, s.d);
    copy->insisted = dealer_entry_key(s.d, s.first, 2);
    world_run(s.w, 5000);
    assert_int_equal(copy->peers, 0);
    assert_all_linked(&s, present);
    assert_int_equal(neph_mesh_node(s.nodes[1]->mesh, 2)->number, link);
    assert_int_equal(real->link.session, session);
    assert_string_equal(report_of(s.nodes[2])->link_key_refused, "");

    const neph_wire_report_t *report = report_of(s.nodes[1]);
    assert_int_equal(report->refused_count, 1);
    assert_int_equal(report->refused[0].node, 2);
    assert_string_equal(report->refused[0].address, elsewhere->address);
    assert_in_range(report->refused[0].count, 2, 50);
    assert_int_equal(neph_mesh_link_keys_refused(s.nodes[1]->mesh), report->refused[0].count);
    assert_int_equal(s.nodes[1]->refusals, 1);
    assert_true(world_logged(s.w->nodes[1], "node 2's link key is refused") &&
                world_logged(s.w->nodes[1], "--readmit-node 2,"));
    assert_non_null(strstr(report_of(copy)->link_key_refused, "refuse this node's link key"));

    world_crash(elsewhere, WORLD_KILL);
    world_run(s.w, 601 * 1000);
    assert_int_equal(report_of(s.nodes[1])->refused_count, 0);
}

TEST(an_old_copy_at_the_nodes_address_learns_why_and_admits_nobody)
{
    world_crash(s.w->nodes[2], WORLD_KILL);
    s.nodes[2] = bare_mesh_start(s.w->nodes[2], s.d);
    s.nodes[2]->keys_known = s.d->key_count;
    mesh_scene_rotate(&s, s.first, 0);
    world_run(s.w, 1000);
    assert_null(neph_mesh_node(s.combiner->mesh, 2));
    assert_null(neph_mesh_node(s.nodes[1]->mesh, 2));
    assert_int_equal(report_of(s.combiner)->refused_count, 1);
    assert_true(world_logged(s.w->combiners[0], "its folder is an old copy"));
    assert_true(world_logged(s.w->nodes[2], "its folder is an old copy"));
    assert_int_equal(report_of(s.nodes[2])->roster_number,
                     s.d->ledger.roster->version->header.number);

    /* A puppet says ADMITTED to any proof. */
    assert_result(
        puppet_ask(admin, s.w->nodes[2], NEPH_WIRE_ASK_SUMMARY, NEPH_NO_BODY)->refusal.result,
        NEPH_ERR_MALFORMED);
    assert_int_equal(s.nodes[2]->peers, 0);
}

TEST(a_refused_node_gets_its_pin_in_the_greeting_and_comes_back)
{
    s.nodes[2]->keys_known = s.d->key_count;
    const neph_roster *stolen = mesh_scene_rotate(&s, s.first, 0);
    bare_mesh *thief = bare_mesh_start(elsewhere, s.d);
    thief->insisted = dealer_entry_key(s.d, stolen, 2);
    world_run(s.w, 1000);
    assert_true(has_proved(s.nodes[1], 2, thief->insisted));
    assert_non_null(
        strstr(report_of(s.nodes[2])->link_key_refused, "a clone has taken this node's place"));

    const neph_self *pin = dealer_draw_key(s.d);
    neph_wire_document_t body = parties_next(s.d->ledger.chain.head);
    parties_pin(&body, 2, neph_self_identity(pin));
    s.nodes[2]->keys_known = SIZE_MAX;
    puppet_send_bytes(admin, s.w->nodes[1], NEPH_WIRE_DOCUMENT, 0, dealer_sign(s.d, body));
    world_run(s.w, 1500);
    assert_int_equal(thief->peers, 0);
    assert_true(has_proved(s.nodes[1], 2, pin) && has_proved(s.combiner, 2, pin));
    assert_string_equal(report_of(s.nodes[2])->link_key_refused, "");

    /* A pin serves for links, and for no secret of a user's key. */
    assert_null(neph_mesh_roster_node(s.nodes[1]->mesh, 2));
    assert_non_null(neph_mesh_roster_node(s.nodes[1]->mesh, 3));
    const neph_roster *next = mesh_scene_rotate(&s, stolen, 0);
    world_run(s.w, 50);
    assert_all_linked(&s, next);
}

TEST(the_first_roster_carries_no_secret)
{
    dealer *unrotated = dealer_make(s.w->parties);
    for (uint32_t id = 1; id <= 4; id++)
        world_crash(s.w->nodes[id], WORLD_KILL);
    world_crash(s.w->combiners[0], WORLD_KILL);
    const bare_mesh *one = bare_mesh_start(s.w->nodes[1], unrotated);
    bare_mesh_start(s.w->nodes[2], unrotated);
    world_run(s.w, 50);
    assert_non_null(neph_mesh_node(one->mesh, 2));
    assert_null(neph_mesh_roster_node(one->mesh, 2));
    dealer_free(unrotated);
}

static neph_buffer recorded;

static bool is_proof_of_2_to_combiner(const world_frame *frame)
{
    return frame->type == NEPH_WIRE_LINK_PROOF && frame->from == s.w->nodes[2] &&
           frame->to == s.w->combiners[0];
}

static void replay_proof(void *context, world_frame *frame)
{
    (void)context;
    if (!is_proof_of_2_to_combiner(frame))
        return;
    if (recorded.size == 0)
        assert_ok(neph_buffer_append(&recorded, neph_buffer_span(&frame->body)));
    neph_buffer_truncate(&frame->body, 0);
    assert_ok(neph_buffer_append(&frame->body, neph_buffer_span(&recorded)));
}

TEST(a_proof_serves_in_no_other_session)
{
    s.w->tap = replay_proof;
    world_reset_links(s.w->nodes[2], s.w->combiners[0]);
    world_run(s.w, 100);
    assert_non_null(neph_mesh_node(s.combiner->mesh, 2));
    world_reset_links(s.w->nodes[2], s.w->combiners[0]);
    world_run(s.w, 100);
    assert_null(neph_mesh_node(s.combiner->mesh, 2));
    assert_true(world_logged(s.w->combiners[0], "its proof does not verify"));
    neph_buffer_free(&recorded);
}

static neph_result check_recorded_proof(const bare_mesh *at, const neph_link *link, neph_error *why)
{
    neph_link_proof proof;
    return neph_link_proof_check(&proof, link, at->ledger.roster, 2, (neph_since){0},
                                 neph_buffer_span(&recorded), why);
}

TEST(a_proof_serves_in_one_direction)
{
    s.w->tap = replay_proof;
    world_reset_links(s.w->nodes[2], s.w->combiners[0]);
    world_run(s.w, 100);
    const neph_peer *back = NULL;
    while ((back = neph_mesh_next(s.nodes[2]->mesh, back))->role != NEPH_COMBINER)
        continue;
    neph_error why;
    assert_ok(check_recorded_proof(s.combiner, &neph_mesh_node(s.combiner->mesh, 2)->link, &why));
    assert_result(check_recorded_proof(s.nodes[2], &back->link, &why), NEPH_ERR_LINK_KEY);
    assert_non_null(strstr(why.text, "its proof does not verify"));
    neph_buffer_free(&recorded);
}

static void change_roster_in_proof(void *context, world_frame *frame)
{
    (void)context;
    neph_wire_link_proof_t proof;
    if (!is_proof_of_2_to_combiner(frame))
        return;
    assert_ok(neph_wire_decode(NEPH_WIRE(link_proof, &proof), neph_buffer_span(&frame->body)));
    proof.roster[0] ^= 1;
    world_rewrite(frame, NEPH_WIRE(link_proof, &proof));
}

TEST(a_proof_covers_the_roster)
{
    s.w->tap = change_roster_in_proof;
    world_reset_links(s.w->nodes[2], s.w->combiners[0]);
    world_run(s.w, 100);
    assert_null(neph_mesh_node(s.combiner->mesh, 2));
    assert_true(world_logged(s.w->combiners[0], "its proof does not verify"));
}

static void skip_proof(void *context, world_frame *frame)
{
    if (frame->type == NEPH_WIRE_LINK_PROOF && frame->from == s.w->nodes[2])
        frame->type = *(uint32_t *)context;
}

TEST(nothing_takes_the_place_of_the_proof)
{
    uint32_t types[] = {BARE_NOTE, NEPH_WIRE_ADMITTED, NEPH_WIRE_READY, NEPH_WIRE_PING};
    s.w->tap = skip_proof;
    for (size_t i = 0; i < NEPH_COUNT(types); i++) {
        s.w->context = &types[i];
        mesh_scene_rotate(&s, s.d->ledger.roster, 0);
        world_run(s.w, 1000);
        assert_null(neph_mesh_node(s.nodes[1]->mesh, 2));
        assert_null(neph_mesh_node(s.combiner->mesh, 2));
        assert_int_equal(s.nodes[1]->notes + s.combiner->notes, 0);
    }
}

/* Node 2 has erased its key for a rotation that lost, and the winner carries that key over. */
static const neph_roster *lose_a_race(void)
{
    const neph_roster *loser = dealer_rotate(s.d, s.first, 4);
    s.nodes[2]->insisted = dealer_entry_key(s.d, loser, 2);
    s.nodes[2]->late_roster = neph_buffer_span(&loser->encoded);
    return mesh_scene_rotate(&s, s.first, 2);
}

TEST(a_late_key_counts_for_links_only_and_ends_the_key_before_it)
{
    const neph_roster *winner = lose_a_race();
    send_note(s.nodes[1], 2, 1);
    world_run(s.w, 100);
    assert_true(has_proved(s.nodes[1], 2, s.nodes[2]->insisted) &&
                has_proved(s.combiner, 2, s.nodes[2]->insisted));
    assert_null(neph_mesh_roster_node(s.nodes[1]->mesh, 2));
    assert_int_equal(s.nodes[2]->notes, 0);

    bare_mesh *copy = bare_mesh_start(elsewhere, s.d);
    copy->insisted = dealer_entry_key(s.d, winner, 2);
    world_run(s.w, 1000);
    assert_int_equal(copy->peers, 0);
    assert_true(has_proved(s.nodes[1], 2, s.nodes[2]->insisted));
}

TEST(a_late_key_ends_the_links_of_whoever_holds_the_entry)
{
    const neph_roster *loser = dealer_rotate(s.d, s.first, 4);
    mesh_scene_rotate(&s, s.first, 2);
    world_run(s.w, 100);
    assert_non_null(neph_mesh_roster_node(s.nodes[1]->mesh, 2));
    bare_mesh *real = bare_mesh_start(elsewhere, s.d);
    real->insisted = dealer_entry_key(s.d, loser, 2);
    real->late_roster = neph_buffer_span(&loser->encoded);
    world_run(s.w, 1000);
    /* The combiner has not met the late key. */
    assert_int_equal(s.nodes[2]->peers, 1);
    assert_true(has_proved(s.nodes[1], 2, real->insisted));
}

TEST(a_late_key_needs_a_certified_roster_and_a_later_date)
{
    NEPH_SCOPED_BUFFER(forged);
    neph_wire_commit_certificate_t certificate;
    lose_a_race();
    assert_ok(neph_buffer_append(&forged, s.nodes[2]->late_roster));
    assert_ok(
        neph_wire_decode(NEPH_WIRE(commit_certificate, &certificate), neph_buffer_span(&forged)));
    forged.data[certificate.signatures.data - forged.data + 40] ^= 1;
    s.nodes[2]->late_roster = neph_buffer_span(&forged);
    world_run(s.w, 100);
    assert_null(neph_mesh_node(s.nodes[1]->mesh, 2));

    s.nodes[2]->insisted = dealer_entry_key(s.d, s.first, 2);
    s.nodes[2]->late_roster = neph_buffer_span(&s.first->encoded);
    mesh_scene_rotate(&s, s.d->ledger.roster, 0);
    world_run(s.w, 1500);
    assert_null(neph_mesh_node(s.nodes[1]->mesh, 2));
}

static void note_session_of_proof(void *context, const world_frame *frame)
{
    if (is_proof_of_2_to_combiner(frame) && !*(uint64_t *)context)
        *(uint64_t *)context = frame->session;
}

TEST(a_link_key_is_not_proved_in_a_session_that_is_older_than_it)
{
    uint64_t session = 0;
    for (uint32_t id = 1; id <= 4; id++)
        world_crash(s.w->nodes[id], WORLD_KILL);
    s.nodes[2] = bare_mesh_start(s.w->nodes[2], s.d);
    const neph_roster *roster = dealer_rotate(s.d, s.first, 0);
    bare_mesh_add_roster(s.combiner, roster);
    s.w->context = &session;
    s.w->watch = note_session_of_proof;
    world_run(s.w, 1000);
    assert_true(has_proved(s.combiner, 2, dealer_entry_key(s.d, roster, 2)));
    assert_int_equal(session, 2);
}

TEST(no_honest_node_is_refused_however_rosters_and_greetings_cross)
{
    s.w->most_delay_ms = 30;
    for (int round = 0; round < 60; round++) {
        const uint32_t a = 1 + (uint32_t)seeded_below(&s.w->generator, 4);
        world_reset_links(s.w->nodes[a], round % 2 ? s.w->nodes[a % 4 + 1] : s.w->combiners[0]);
        world_run(s.w, seeded_below(&s.w->generator, 200));
        bare_mesh_add_roster(
            round % 3 ? s.nodes[a] : s.combiner,
            dealer_rotate(s.d, s.d->ledger.roster, (uint32_t)seeded_below(&s.w->generator, 5)));
        world_run(s.w, seeded_below(&s.w->generator, 300));
    }
    world_run(s.w, 2000);
    assert_all_linked(&s, s.d->ledger.roster);
    for (uint32_t id = 0; id <= 4; id++) {
        const neph_wire_report_t *report = report_of(id ? s.nodes[id] : s.combiner);
        assert_int_equal(report->refused_count + report->clones_count, 0);
    }
}

TEST(a_clone_is_named_and_a_restart_is_not)
{
    s.w->most_delay_ms = 20;
    for (uint64_t ms = 0; ms < 400; ms += 20) {
        world_crash(s.w->nodes[2], ms % 40 ? WORLD_KILL : WORLD_POWER_CUT);
        s.nodes[2] = bare_mesh_start(s.w->nodes[2], s.d);
        world_run(s.w, ms);
    }
    world_run(s.w, 1000);
    assert_int_equal(report_of(s.nodes[1])->clones_count + report_of(s.combiner)->clones_count, 0);

    bare_mesh_start(elsewhere, s.d);
    world_run(s.w, 1000);
    assert_int_equal(report_of(s.nodes[1])->clones_count, 1);
    assert_int_equal(report_of(s.nodes[1])->clones[0], 2);
    assert_true(world_logged(s.w->nodes[1], "node 2 has a clone"));
}

static void refuse_proofs(void *context, world_frame *frame)
{
    const neph_wire_refusal_t refusal = {.result = NEPH_ERR_LINK_KEY};
    if (frame->type != NEPH_WIRE_ADMITTED || frame->to != s.w->nodes[1] ||
        frame->from->node < *(uint32_t *)context)
        return;
    frame->type = NEPH_WIRE_REFUSAL;
    world_rewrite(frame, NEPH_WIRE(refusal, &refusal));
}

TEST(it_takes_t_plus_one_refusals_to_raise_a_nodes_own_alarm)
{
    uint32_t first_liar = 4;
    s.w->context = &first_liar;
    s.w->tap = refuse_proofs;
    mesh_scene_rotate(&s, s.first, 0);
    world_run(s.w, 1000);
    assert_string_equal(report_of(s.nodes[1])->link_key_refused, "");
    first_liar = 3;
    mesh_scene_rotate(&s, s.d->ledger.roster, 0);
    world_run(s.w, 1000);
    assert_string_not_equal(report_of(s.nodes[1])->link_key_refused, "");
    s.w->tap = NULL;
    world_run(s.w, 1000);
    assert_string_equal(report_of(s.nodes[1])->link_key_refused, "");
}

TEST(a_receipt_holds_for_one_item_key_and_roster)
{
    uint8_t signature[NEPH_IDENTITY_SIGNATURE_SIZE];
    const uint8_t item[NEPH_HASH_SIZE] = {1}, other[NEPH_HASH_SIZE] = {2};
    const neph_chain *chain = &s.d->ledger.chain;
    const neph_identity *key = neph_self_identity(dealer_entry_key(s.d, s.first, 4));
    const neph_roster *next = dealer_rotate(s.d, s.first, 4);
    neph_wire_receipt_t receipt;
    NEPH_SCOPED_BUFFER(encoded);
    NEPH_SCOPED_BUFFER(moved);
    assert_ok(neph_mesh_receipt(s.nodes[4]->mesh, &receipt, signature, item));
    assert_ok(neph_wire_encode(&encoded, NEPH_WIRE(receipt, &receipt)));
    neph_id_copy(receipt.roster, next->version->hash);
    assert_ok(neph_wire_encode(&moved, NEPH_WIRE(receipt, &receipt)));

    const neph_span body = neph_buffer_span(&encoded);
    assert_ok(neph_receipt_check(body, chain, s.first, key, item));
    assert_result(neph_receipt_check(body, chain, s.first, key, other), NEPH_ERR_SIGNATURE);
    assert_result(neph_receipt_check(body, chain, s.first,
                                     neph_self_identity(s.w->nodes[4]->party->self), item),
                  NEPH_ERR_SIGNATURE);
    assert_result(neph_receipt_check(body, chain, next, key, item), NEPH_ERR_OLD_ROSTER);
    assert_result(neph_receipt_check(neph_buffer_span(&moved), chain, next, key, item),
                  NEPH_ERR_SIGNATURE);
}

#define TAPPED(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define WITH_TLS(name) cmocka_unit_test_setup_teardown(name, set_up_tls, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TAPPED(an_old_copy_is_refused_and_changes_nothing),
        TAPPED(an_old_copy_at_the_nodes_address_learns_why_and_admits_nobody),
        WITH_TLS(an_old_copy_at_the_nodes_address_learns_why_and_admits_nobody),
        TAPPED(a_refused_node_gets_its_pin_in_the_greeting_and_comes_back),
        TAPPED(the_first_roster_carries_no_secret),
        TAPPED(a_proof_serves_in_no_other_session),
        TAPPED(a_proof_serves_in_one_direction),
        TAPPED(a_proof_covers_the_roster),
        TAPPED(nothing_takes_the_place_of_the_proof),
        TAPPED(a_late_key_counts_for_links_only_and_ends_the_key_before_it),
        TAPPED(a_late_key_ends_the_links_of_whoever_holds_the_entry),
        TAPPED(a_late_key_needs_a_certified_roster_and_a_later_date),
        TAPPED(a_link_key_is_not_proved_in_a_session_that_is_older_than_it),
        TAPPED(no_honest_node_is_refused_however_rosters_and_greetings_cross),
        WITH_TLS(no_honest_node_is_refused_however_rosters_and_greetings_cross),
        TAPPED(a_clone_is_named_and_a_restart_is_not),
        WITH_TLS(a_clone_is_named_and_a_restart_is_not),
        TAPPED(it_takes_t_plus_one_refusals_to_raise_a_nodes_own_alarm),
        TAPPED(a_receipt_holds_for_one_item_key_and_roster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
