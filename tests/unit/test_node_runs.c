/* The rules of making and moving shares, tried on real nodes by dishonest ones. */
#include <string.h>

#include "resharing/dealing.h"
#include "tests/support/stage.h"
#include "tests/support/unit.h"

/* Node 1 is real, but its dealings for node 2 are altered on their way and signed again. */
typedef struct cheat {
    stage *s;
    void (*alter)(struct cheat *c, neph_deal *deal);
    uint8_t proposer[NEPH_HASH_SIZE];
    neph_buffer proposal;
    neph_terms terms;
    size_t votes_of_2;
} cheat;

static void cheat_free(cheat *c)
{
    neph_buffer_free(&c->proposal);
}

static void redeal(cheat *c, world_frame *frame)
{
    neph_wire_dealing_t dealing;
    assert_ok(neph_wire_decode(NEPH_WIRE(dealing, &dealing), neph_buffer_span(&frame->body)));
    assert_ok(neph_terms_parse(&c->terms, &c->s->admin->ledger.chain, c->proposer,
                               neph_buffer_span(&c->proposal)));
    const size_t position = neph_terms_participant(&c->terms, 2);
    neph_deal deal = {0};
    assert_ok(neph_buffer_append(&deal.commitments, dealing.commitments));
    assert_ok(neph_secrets_alloc(&deal.values, NEPH_MAX_NODES));
    assert_ok(neph_scalar_read(&neph_p256, &deal.values.at[position], dealing.values));
    c->alter(c, &deal);
    neph_buffer_truncate(&frame->body, 0);
    assert_ok(neph_deal_write(&frame->body, &deal, &c->terms, frame->from->party->self, 1, position,
                              NULL, NULL));
    neph_deal_free(&deal);
    neph_terms_free(&c->terms);
}

static void tamper(void *context, world_frame *frame)
{
    cheat *c = context;
    if (frame->type == NEPH_WIRE_PROPOSAL) {
        neph_id_copy(c->proposer, neph_self_id(frame->from->party->self));
        neph_buffer_truncate(&c->proposal, 0);
        assert_ok(neph_buffer_append(&c->proposal, neph_buffer_span(&frame->body)));
    }
    c->votes_of_2 += frame->type == NEPH_WIRE_VOTE && frame->from->node == 2;
    if (frame->type == NEPH_WIRE_DEALING && frame->from->node == 1 && frame->to->node == 2)
        redeal(c, frame);
}

#define CHEAT(name, stage, how)                                           \
    NEPH_CLEANUP(cheat_free) cheat name = {.s = (stage), .alter = (how)}; \
    (stage)->w->context = &(name);                                        \
    (stage)->w->tap = tamper

static void wrong_value(cheat *c, neph_deal *deal)
{
    neph_scalar *value = &deal->values.at[neph_terms_participant(&c->terms, 2)];
    neph_scalar_negate(&neph_p256, value, value);
}

/* A sound dealing, but of another polynomial; in a redistribution, of another secret. */
static void another_polynomial(cheat *c, neph_deal *deal)
{
    neph_scalar secret;
    neph_scalar_of_integer(&neph_p256, &secret, 5);
    neph_deal_free(deal);
    assert_ok(neph_deal_make(deal, &c->terms,
                             c->terms.proposal.kind == NEPH_WIRE_RUN_REDISTRIBUTE ? &secret : NULL,
                             &c->s->w->generator.random));
}

/* It would raise the threshold, until no quorum could sign. */
static void higher_degree(cheat *c, neph_deal *deal)
{
    c->terms.shape.t++;
    another_polynomial(c, deal);
}

/* The value fits the commitments that are due. */
static void one_point_too_many(cheat *c, neph_deal *deal)
{
    (void)c;
    uint8_t point[65];
    memcpy(point, deal->commitments.data, sizeof point);
    assert_ok(neph_buffer_append(&deal->commitments, NEPH_SPAN_OF(point)));
}

/* It would change the key. */
static void constant_term(cheat *c, neph_deal *deal)
{
    c->terms.shape.zero = false;
    another_polynomial(c, deal);
}

static void assert_only_node_1_is_named(stage *s, uint32_t by)
{
    const neph_wire_report_t report = stage_report(s, by);
    assert_int_equal(report.cheaters_count, 1);
    assert_int_equal(report.cheaters[0], 1);
}

TEST(a_bad_key_generation_dealing_is_refused_and_its_dealer_named)
{
    void (*const ways[])(cheat *, neph_deal *) = {wrong_value, higher_degree};
    for (size_t i = 0; i < NEPH_COUNT(ways); i++) {
        STAGE(s, 1, 4);
        CHEAT(c, &s, ways[i]);
        uint8_t key[NEPH_HASH_SIZE];
        assert_result(puppet_create_key(s.admin, "new", &neph_p256, key), NEPH_ERR_DEALING);
        assert_int_equal(c.votes_of_2, 0);
        for (uint32_t node = 2; node <= 4; node++) {
            assert_only_node_1_is_named(&s, node);
            assert_int_equal(stage_report(&s, node).keys, 1);
        }
        assert_ok(puppet_generate(s.admin, "new", &neph_p256, (const uint32_t[]){2, 3, 4}, 3, key));
    }
}

TEST(a_dealer_is_held_to_its_pledge)
{
    STAGE(s, 1, 3);
    CHEAT(c, &s, another_polynomial);
    uint8_t key[NEPH_HASH_SIZE];
    assert_result(puppet_create_key(s.admin, "new", &neph_p256, key), NEPH_ERR_TIMEOUT);
    assert_int_equal(c.votes_of_2, 0);
    assert_int_equal(stage_count_shares(&s, 2, false), 0);
}

/* Harms one type of frame from node 1, and counts another from the others. */
typedef struct censor {
    uint32_t harmed, counted;
    size_t count;
} censor;

static void suppress(void *context, world_frame *frame)
{
    censor *c = context;
    c->count += frame->type == c->counted && frame->from->node != 1;
    frame->dropped = frame->type == c->harmed && frame->from->node == 1;
}

TEST(nobody_deals_before_every_pledge_is_in)
{
    STAGE(s, 1, 3);
    censor c = {NEPH_WIRE_PLEDGE, NEPH_WIRE_DEALING, 0};
    s.w->context = &c;
    s.w->tap = suppress;
    uint8_t key[NEPH_HASH_SIZE];
    assert_result(puppet_create_key(s.admin, "new", &neph_p256, key), NEPH_ERR_TIMEOUT);
    assert_int_equal(c.count, 0);
}

TEST(a_refresh_goes_on_without_a_cheating_dealer)
{
    void (*const ways[])(cheat *, neph_deal *) = {wrong_value, higher_degree, one_point_too_many,
                                                  constant_term, another_polynomial};
    for (size_t i = 0; i < NEPH_COUNT(ways); i++) {
        STAGE(s, 1, 4);
        const uint64_t before = stage_version(&s, 2)->header.number;
        CHEAT(c, &s, ways[i]);
        stage_reshare(&s, 2, 5000);
        assert_only_node_1_is_named(&s, 2);
        const neph_version *after = stage_version(&s, 2);
        assert_true(after->header.number > before);
        assert_true(neph_version_has_participant(after, 2));
        /* Only the proposer can be sure of an equivocation, so that dealer is let back in. */
        assert_int_equal(neph_version_has_participant(after, 1), ways[i] == another_polynomial);
        stage_assert_signs(&s);
    }
}

TEST(a_redistributing_dealer_must_deal_its_own_share)
{
    STAGE(s, 1, 4);
    CHEAT(c, &s, another_polynomial);
    world_crash(s.w->nodes[2], WORLD_KILL);
    world_disk_free(&s.w->nodes[2]->disk);
    world_start_cluster(s.w);
    world_run(s.w, 5000);
    assert_true(world_logged(s.w->nodes[2], "node 1 cheated: it signed a dealing that fails"));
    const neph_scalar shares[] = {stage_share(&s, 2), stage_share(&s, 3)};
    assert_true(stage_gives_key(&s, (const uint32_t[]){2, 3}, shares, 2));
}

/* Node 1 spoils the signature on each frame of one type. */
static void spoil_signature(void *context, world_frame *frame)
{
    censor *c = context;
    c->count += frame->type == c->counted && frame->from->node != 1;
    if (frame->from->node != 1 || frame->type != c->harmed)
        return;
    if (frame->type == NEPH_WIRE_VOTE) {
        neph_wire_vote_t vote;
        assert_ok(neph_wire_decode(NEPH_WIRE(vote, &vote), neph_buffer_span(&frame->body)));
        vote.signature[0] ^= 1;
        world_rewrite(frame, NEPH_WIRE(vote, &vote));
    } else {
        neph_wire_dealing_t dealing;
        assert_ok(neph_wire_decode(NEPH_WIRE(dealing, &dealing), neph_buffer_span(&frame->body)));
        dealing.signature[0] ^= 1;
        world_rewrite(frame, NEPH_WIRE(dealing, &dealing));
    }
}

TEST(a_dealing_that_its_dealer_did_not_sign_is_not_used)
{
    STAGE(s, 1, 3);
    censor c = {NEPH_WIRE_DEALING, NEPH_WIRE_VOTE, 0};
    s.w->context = &c;
    s.w->tap = spoil_signature;
    stage_reshare(&s, 1, 1000);
    assert_int_equal(c.count, 0);
}

static void spoil_vote_and_hide_certificate(void *context, world_frame *frame)
{
    spoil_signature(context, frame);
    frame->dropped = frame->from->node == 1 && frame->type == NEPH_WIRE_CERTIFICATE;
}

/* A node that counted it would erase its share for a certificate that nobody else accepts. */
TEST(a_vote_with_a_wrong_signature_certifies_nothing)
{
    STAGE(s, 1, 3);
    const neph_scalar before = stage_share(&s, 2);
    censor c = {NEPH_WIRE_VOTE, NEPH_WIRE_VOTE, 0};
    s.w->context = &c;
    s.w->tap = spoil_vote_and_hide_certificate;
    stage_reshare(&s, 1, 1000);
    assert_true(c.count > 0);
    const neph_scalar after = stage_share(&s, 2);
    assert_true(neph_scalar_equal(&before, &after));
    assert_int_equal(stage_report(&s, 2).commits, 0);
}

/* Node 1 holds its own dealings back, so that the run stays open, and keeps the one from node 3. */
static void keep_dealing_of_3(void *context, world_frame *frame)
{
    neph_buffer *received = context;
    if (frame->type != NEPH_WIRE_DEALING)
        return;
    frame->dropped = frame->from->node == 1;
    if (frame->from->node == 3 && frame->to->node == 1 && received->size == 0)
        assert_ok(neph_buffer_append(received, neph_buffer_span(&frame->body)));
}

TEST(a_false_accusation_names_no_honest_dealer)
{
    for (int alters = 0; alters <= 1; alters++) {
        STAGE(s, 1, 3);
        NEPH_SCOPED_BUFFER(received);
        s.w->context = &received;
        s.w->tap = keep_dealing_of_3;
        stage_reshare(&s, 2, 100);
        neph_wire_dealing_t dealing;
        assert_ok(neph_wire_decode(NEPH_WIRE(dealing, &dealing), neph_buffer_span(&received)));
        assert_int_equal(dealing.dealer, 3);
        ((uint8_t *)dealing.values.data)[31] ^= (uint8_t)alters;
        assert_true(world_inject(s.w->nodes[1], s.w->nodes[2], NEPH_WIRE_ACCUSATION, 0,
                                 neph_buffer_span(&received)));
        world_run(s.w, 100);
        assert_int_equal(stage_report(&s, 2).cheaters_count, 0);
    }
}

/* Changes the share on a node's disk, as a fault of its memory before the write would. */
static void rot_share(stage *s, uint32_t node)
{
    world_process *process = s->w->nodes[node];
    uint8_t share[32];
    const neph_scalar sound = stage_share(s, node);
    neph_scalar_write(&neph_p256, share, &sound);
    for (world_row *row = process->disk.rows; row < process->disk.rows + process->disk.count;
         row++) {
        NEPH_SCOPED_BUFFER(plain);
        assert_ok(neph_buffer_append(&plain, world_row_plain(row)));
        uint8_t *found = memmem(plain.data, plain.size, share, sizeof share);
        if (!found)
            continue;
        found[sizeof share - 1] ^= 1;
        neph_buffer_truncate(&row->data, 0);
        assert_ok(process->platform.seal(process->platform.context, row->name,
                                         neph_buffer_span(&plain), &row->data));
    }
}

TEST(a_new_share_that_does_not_fit_its_commitments_gets_no_vote)
{
    STAGE(s, 1, 3);
    world_crash(s.w->nodes[2], WORLD_STOP);
    rot_share(&s, 2);
    world_start_cluster(s.w);
    stage_reshare(&s, 1, 1000);
    assert_int_equal(stage_count_shares(&s, 2, false), 0);
    assert_int_equal(stage_report(&s, 1).commits, 0);
    const neph_scalar shares[] = {stage_share(&s, 1), stage_share(&s, 3)};
    assert_true(stage_gives_key(&s, (const uint32_t[]){1, 3}, shares, 2));
}

TEST(t_old_shares_and_a_new_one_are_not_the_key)
{
    STAGE(s, 2, 5);
    static const uint32_t ids[] = {1, 2, 3};
    neph_scalar old[3], fresh[3];
    for (uint32_t i = 0; i < 3; i++)
        old[i] = stage_share(&s, ids[i]);
    stage_reshare(&s, 1, 1000);
    for (uint32_t i = 0; i < 3; i++) {
        assert_int_equal(stage_count_shares(&s, ids[i], true), 1);
        fresh[i] = stage_share(&s, ids[i]);
    }
    assert_true(stage_gives_key(&s, ids, old, 3) && stage_gives_key(&s, ids, fresh, 3));
    assert_false(stage_gives_key(&s, ids, (const neph_scalar[]){old[0], old[1], fresh[2]}, 3));
    assert_false(stage_gives_key(&s, ids, (const neph_scalar[]){old[0], fresh[1], fresh[2]}, 3));
}

TEST(a_node_votes_only_once_its_share_is_durable)
{
    STAGE(s, 1, 3);
    censor c = {NEPH_WIRE_TYPE_NONE, NEPH_WIRE_VOTE, 0};
    s.w->context = &c;
    s.w->tap = suppress;
    s.w->nodes[2]->disk_stalled = s.w->nodes[3]->disk_stalled = true;
    stage_reshare(&s, 1, 1000);
    assert_int_equal(stage_count_shares(&s, 1, false), 1);
    assert_int_equal(c.count, 0);
    s.w->nodes[2]->disk_stalled = s.w->nodes[3]->disk_stalled = false;
    world_run(s.w, 100);
    assert_int_equal(stage_report(&s, 1).commits, 1);
}

/* Node 1 gathers every vote and so holds a certificate, which it may show at any later time. */
static void withhold(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->from->node == 1 &&
                     (frame->type == NEPH_WIRE_VOTE || frame->type == NEPH_WIRE_CERTIFICATE);
}

TEST(no_time_out_or_restart_erases_a_prepared_share)
{
    STAGE(s, 1, 3);
    s.w->tap = withhold;
    stage_reshare(&s, 1, 1000);
    world_crash(s.w->nodes[1], WORLD_KILL);
    world_run(s.w, 60000);
    for (uint32_t node = 2; node <= 3; node++) {
        world_crash(s.w->nodes[node], WORLD_POWER_CUT);
        puppet_disconnect(s.admin, s.w->nodes[node]);
        assert_int_equal(stage_count_shares(&s, node, true), 1);
        assert_int_equal(stage_count_shares(&s, node, false), 1);
    }
    s.w->tap = NULL;
    world_start_cluster(s.w);
    world_run(s.w, 8000);
    for (uint32_t node = 1; node <= 3; node++) {
        assert_int_equal(stage_count_shares(&s, node, true), 1);
        assert_int_equal(stage_count_shares(&s, node, false), 0);
        assert_int_equal(stage_report(&s, node).repairs, 0);
    }
    assert_int_equal(stage_version(&s, 2)->header.kind, NEPH_WIRE_RUN_REFRESH);
    stage_assert_signs(&s);
}

static void drop_votes(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->type == NEPH_WIRE_VOTE;
}

TEST(votes_are_sent_again_after_every_node_has_crashed)
{
    STAGE(s, 1, 3);
    s.w->tap = drop_votes;
    stage_reshare(&s, 1, 1000);
    for (uint32_t node = 1; node <= 3; node++)
        world_crash(s.w->nodes[node], WORLD_KILL);
    s.w->tap = NULL;
    world_start_cluster(s.w);
    world_run(s.w, 1000);
    assert_int_equal(stage_version(&s, 3)->header.kind, NEPH_WIRE_RUN_REFRESH);
    assert_int_equal(stage_count_shares(&s, 3, false), 0);
}

TEST(a_clock_set_back_stalls_nothing)
{
    STAGE(s, 1, 3);
    s.w->nodes[2]->skew_ms = -24 * 3600 * 1000;
    world_crash(s.w->nodes[2], WORLD_STOP);
    world_start_cluster(s.w);
    stage_reshare(&s, 1, 1000);
    assert_int_equal(stage_report(&s, 2).commits, 1);
}

TEST(a_node_that_missed_a_refresh_is_named_until_it_erases_and_then_repaired)
{
    STAGE(s, 1, 4);
    world_crash(s.w->nodes[4], WORLD_KILL);
    for (int i = 0; i < 3; i++)
        stage_reshare(&s, 1, 2000);
    neph_wire_report_t report = stage_report(&s, 1);
    assert_true(report.oldest_live_ms >= 6000);
    assert_int_equal(report.oldest_holders_count, 1);
    assert_int_equal(report.oldest_holders[0], 4);
    assert_int_equal(report.behind_count, 1);

    world_start_cluster(s.w);
    world_run(s.w, 1000);
    report = stage_report(&s, 1);
    assert_true(report.oldest_live_ms < 3000);
    assert_int_equal(report.behind_count, 0);
    assert_int_equal(stage_report(&s, 4).repairs, 1);
    assert_int_equal(stage_count_shares(&s, 4, true), 1);
}

TEST(a_stalled_refresh_says_why)
{
    STAGE(s, 1, 3);
    world_crash(s.w->nodes[3], WORLD_KILL);
    stage_reshare(&s, 1, 1000);
    assert_string_equal(stage_report(&s, 1).stalled,
                        "resharing needs 3 nodes, and has 2. Down or unable to write: 3");
    world_start_cluster(s.w);
    world_run(s.w, 2000);
    assert_string_equal(stage_report(&s, 1).stalled, "");
}

TEST(one_run_refreshes_every_key_that_is_due)
{
    STAGE(s, 1, 3);
    uint8_t other[NEPH_HASH_SIZE];
    assert_ok(puppet_create_key(s.admin, "other", &neph_p256, other));
    assert_ok(puppet_set_schedule(s.admin, (neph_wire_schedule_t){.interval_ms = 1000}));
    world_run(s.w, 5500);
    assert_int_equal(stage_report(&s, 1).commits, 5);
    assert_int_equal(stage_version(&s, 1)->header.count, 2);
}

TEST(a_number_of_signatures_triggers_a_refresh)
{
    STAGE(s, 1, 3);
    assert_ok(puppet_set_schedule(s.admin, (neph_wire_schedule_t){.signatures = 10}));
    for (uint64_t signatures = 1; signatures <= 20; signatures++) {
        stage_assert_signs(&s);
        world_run(s.w, 100);
        assert_int_equal(stage_report(&s, 1).commits, signatures / 10);
    }
    assert_int_equal(stage_report(&s, 1).most_signatures, 10);
}

TEST(a_node_with_no_room_refuses_new_keys_and_keeps_the_old)
{
    STAGE(s, 1, 3);
    world_crash(s.w->nodes[1], WORLD_STOP);
    s.w->nodes[1]->platform.max_keys = 1;
    world_start_cluster(s.w);
    uint8_t key[NEPH_HASH_SIZE];
    assert_result(puppet_create_key(s.admin, "new", &neph_p256, key), NEPH_ERR_KEY_LIMIT);
    stage_assert_signs(&s);
}

TEST(rows_that_were_swapped_stop_the_node_before_it_writes)
{
    STAGE(s, 1, 3);
    world_process *node = s.w->nodes[1];
    world_crash(node, WORLD_STOP);
    const neph_buffer first = node->disk.rows[1].data;
    node->disk.rows[1].data = node->disk.rows[2].data;
    node->disk.rows[2].data = first;
    const uint64_t writes = node->writes;
    world_start(node);
    world_run(s.w, 1000);
    assert_non_null(strstr(node->failure, "sealed data does not open"));
    assert_int_equal(node->writes, writes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_key_generation_dealing_is_refused_and_its_dealer_named),
        cmocka_unit_test(a_dealer_is_held_to_its_pledge),
        cmocka_unit_test(nobody_deals_before_every_pledge_is_in),
        cmocka_unit_test(a_refresh_goes_on_without_a_cheating_dealer),
        cmocka_unit_test(a_redistributing_dealer_must_deal_its_own_share),
        cmocka_unit_test(a_dealing_that_its_dealer_did_not_sign_is_not_used),
        cmocka_unit_test(a_vote_with_a_wrong_signature_certifies_nothing),
        cmocka_unit_test(a_false_accusation_names_no_honest_dealer),
        cmocka_unit_test(a_new_share_that_does_not_fit_its_commitments_gets_no_vote),
        cmocka_unit_test(t_old_shares_and_a_new_one_are_not_the_key),
        cmocka_unit_test(a_node_votes_only_once_its_share_is_durable),
        cmocka_unit_test(no_time_out_or_restart_erases_a_prepared_share),
        cmocka_unit_test(votes_are_sent_again_after_every_node_has_crashed),
        cmocka_unit_test(a_clock_set_back_stalls_nothing),
        cmocka_unit_test(a_node_that_missed_a_refresh_is_named_until_it_erases_and_then_repaired),
        cmocka_unit_test(a_stalled_refresh_says_why),
        cmocka_unit_test(one_run_refreshes_every_key_that_is_due),
        cmocka_unit_test(a_number_of_signatures_triggers_a_refresh),
        cmocka_unit_test(a_node_with_no_room_refuses_new_keys_and_keeps_the_old),
        cmocka_unit_test(rows_that_were_swapped_stop_the_node_before_it_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
