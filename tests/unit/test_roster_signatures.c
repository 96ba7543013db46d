/* What nodes sign counts only by the link keys of one roster. */
#include <stdlib.h>

#include "protocol/backup/export.h"
#include "tests/support/roster_scene.h"
#include "tests/support/unit.h"

#define NOW 1000000

static roster_scene s;
static const neph_chain *const chain = &s.ledger.chain;

/* Versions and exports */

static const uint8_t leaf[NEPH_LEAF_HEADER + 2 * 65] = {NEPH_WIRE_KEY_USE_SIGN};

/* Offers a version that rests on `roster`, or on none, with the votes of nodes 1 to 3 by `keys`. */
static neph_result offer_version(const neph_document *document, const roster_draft *roster,
                                 neph_self *const *keys, bool from_store)
{
    static uint64_t number;
    neph_wire_commit_certificate_t certificate = {.header = {.kind = NEPH_WIRE_RUN_REFRESH,
                                                             .number = ++number,
                                                             .curve = NEPH_CURVE_ID_P256,
                                                             .participants_count = 3,
                                                             .participants = {1, 2, 3},
                                                             .count = 1},
                                                  .leaves = NEPH_SPAN_OF(leaf)};
    neph_id_copy(certificate.header.document, document->hash);
    if (roster) {
        neph_id_copy(certificate.header.roster, roster->hash);
        certificate.roster = neph_buffer_span(&roster->encoded);
    }
    neph_version *version;
    uint8_t votes[3][NEPH_IDENTITY_SIGNATURE_SIZE], hash[NEPH_HASH_SIZE];
    NEPH_TRY(neph_version_make(&version, chain, &certificate));
    for (size_t i = 0; i < NEPH_COUNT(votes); i++)
        assert_ok(neph_self_sign(keys[i + 1], version->hash, votes[i]));
    assert_ok(neph_buffer_append(&version->signatures, NEPH_SPAN_OF(votes)));
    certificate = neph_version_certificate(version);
    const neph_result result = (from_store ? neph_ledger_load_version : neph_ledger_add_version)(
        &s.ledger, &certificate, NULL);

    /* A client must come to the same verdict. */
    NEPH_SCOPED_BUFFER(encoded);
    neph_wire_key_proof_t proof;
    assert_ok(neph_key_proof_write(&encoded, version, 0));
    assert_ok(neph_wire_decode(NEPH_WIRE(key_proof, &proof), neph_buffer_span(&encoded)));
    if (!from_store)
        assert_result(neph_key_proof_verify(hash, &proof, chain, version->key_ids[0]), result);
    neph_version_free(version);
    return result;
}

#define IDENTITIES \
    ((neph_self *const[]){NULL, s.r->nodes[1].self, s.r->nodes[2].self, s.r->nodes[3].self})

TEST(a_version_is_signed_by_the_link_keys_of_one_rotated_roster_of_its_document)
{
    SCOPED_DRAFT(start) = rosters_draft(s.r, chain, chain->head, 1);
    assert_ok(rosters_finish(s.r, &start, chain));
    assert_result(offer_version(chain->head, &start, start.keys, false), NEPH_ERR_RUN);
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(s.r, &s.ledger, 5);
    SCOPED_DRAFT(now) = rosters_rotate(s.r, &s.ledger, 6);
    neph_self *const mixed[] = {NULL, old.keys[1], now.keys[2], now.keys[3]};
    assert_result(offer_version(chain->head, NULL, IDENTITIES, false), NEPH_ERR_RUN);
    assert_result(offer_version(chain->head, &now, IDENTITIES, false), NEPH_ERR_SIGNATURE);
    assert_result(offer_version(chain->head, &now, mixed, false), NEPH_ERR_SIGNATURE);
    assert_result(offer_version(chain->head, &old, mixed, false), NEPH_ERR_SIGNATURE);
    assert_int_equal(s.ledger.versions.count, 0);
    assert_ok(offer_version(chain->head, &old, old.keys, false));
    assert_memory_equal(s.ledger.roster->version->hash, now.hash, sizeof now.hash);
    remove_member(&s, 4);
    assert_result(offer_version(chain->head, &now, now.keys, false), NEPH_ERR_RUN);
}

TEST(a_version_brings_its_roster_which_is_checked_even_if_its_hash_is_known)
{
    rosters_start(s.r, &s.ledger, ALICE);
    for (uint64_t from_store = 0; from_store <= 1; from_store++) {
        SCOPED_DRAFT(unseen) = rosters_draft(s.r, chain, chain->head, 5 + from_store);
        assert_ok(rosters_finish(s.r, &unseen, chain));
        assert_ok(offer_version(chain->head, &unseen, unseen.keys, from_store));
        assert_memory_equal(s.ledger.roster->version->hash, unseen.hash, sizeof unseen.hash);
        spoil_last_vote(neph_buffer_span(&unseen.encoded));
        assert_result(offer_version(chain->head, &unseen, unseen.keys, false), NEPH_ERR_SIGNATURE);
    }
}

TEST(a_version_signed_by_identities_is_loaded_but_never_taken_from_a_peer)
{
    uint8_t before[NEPH_HASH_SIZE], after[NEPH_HASH_SIZE];
    begin_with_format_1(&s);
    const neph_document *old = chain->head;
    assert_ok(neph_ledger_digest(&s.ledger, before));
    assert_ok(offer_version(old, NULL, IDENTITIES, true));
    assert_ok(neph_ledger_digest(&s.ledger, after));
    assert_memory_equal(before, after, sizeof after);
    assert_result(offer_version(old, NULL, IDENTITIES, false), NEPH_ERR_OLD_ROSTER);
    upgrade_format(&s);
    rosters_start(s.r, &s.ledger, ALICE);
    assert_result(offer_version(old, NULL, IDENTITIES, false), NEPH_ERR_OLD_ROSTER);
    assert_int_equal(s.ledger.live_keys, 1);
}

TEST(an_export_is_signed_by_the_nodes_entry_in_one_rotated_roster)
{
    static const uint8_t held[] = {1}, recovery_key[NEPH_BOX_KEY_SIZE] = {9}, share[32];
    neph_roster *first, *old;
    rosters_start(s.r, &s.ledger, ALICE);
    assert_ok(neph_roster_read(&first, chain, neph_buffer_span(&s.ledger.roster->encoded)));
    SCOPED_DRAFT(then) = rosters_rotate(s.r, &s.ledger, 5);
    assert_ok(neph_roster_read(&old, chain, neph_buffer_span(&then.encoded)));
    SCOPED_DRAFT(now) = rosters_rotate(s.r, &s.ledger, 6);
    assert_ok(offer_version(chain->head, &now, now.keys, false));
    const struct {
        const neph_roster *roster, *checked_under;
        const neph_self *signer;
        neph_result result;
    } cases[] = {
        {s.ledger.roster, s.ledger.roster, now.keys[1], NEPH_OK},
        {s.ledger.roster, s.ledger.roster, then.keys[1], NEPH_ERR_SIGNATURE},
        {s.ledger.roster, s.ledger.roster, s.r->nodes[1].self, NEPH_ERR_SIGNATURE},
        {s.ledger.roster, NULL, s.r->nodes[1].self, NEPH_ERR_LINK_KEY},
        {old, s.ledger.roster, then.keys[1], NEPH_ERR_SIGNATURE},
        {old, s.ledger.roster, now.keys[1], NEPH_ERR_SIGNATURE},
        {first, first, s.r->link_keys[1].self, NEPH_ERR_LINK_KEY},
    };
    for (size_t i = 0; i < NEPH_COUNT(cases); i++) {
        NEPH_SCOPED_BUFFER(room);
        neph_wire_export_t export = {0};
        neph_export_terms terms = {neph_table_after(&s.ledger.versions, NULL), NEPH_SPAN_OF(held),
                                   NEPH_SPAN_OF(recovery_key), cases[i].roster};
        assert_ok(neph_export_make(&export, &room, &terms, 1, cases[i].signer, NEPH_SPAN_OF(share),
                                   &s.r->generator.random));
        terms.roster = cases[i].checked_under;
        assert_result(neph_export_verify(&export, &terms), cases[i].result);
    }
    neph_roster_free(first);
    neph_roster_free(old);
}

/* Records that nodes sign */

static const uint8_t key_id[NEPH_HASH_SIZE] = {1};

static neph_wire_record_t said_by(uint32_t node, neph_wire_record_kind_t kind, uint64_t sequence)
{
    neph_wire_record_t body = {.kind = kind, .node = node, .sequence = sequence};
    if (kind == NEPH_WIRE_RECORD_TRIPPED)
        neph_id_copy(body.key, key_id);
    return body;
}

static neph_result offer_record(neph_wire_record_t body, const roster_draft *roster,
                                const neph_self *signer)
{
    NEPH_SCOPED_BUFFER(encoded);
    body.roster = roster ? neph_buffer_span(&roster->encoded) : NEPH_NO_BYTES;
    assert_ok(neph_record_make(&encoded, chain, &body, signer));
    return neph_ledger_add_record(&s.ledger, neph_buffer_span(&encoded), NOW, NULL, NULL);
}

static neph_result trip(uint32_t node, const roster_draft *roster, uint64_t sequence)
{
    return offer_record(said_by(node, NEPH_WIRE_RECORD_TRIPPED, sequence), roster,
                        roster->keys[node]);
}

static bool is_suspended(void)
{
    return neph_ledger_key_state(neph_ledger_key_by_id(&s.ledger, key_id)) ==
           NEPH_WIRE_KEY_STATE_SUSPENDED;
}

TEST(trips_count_under_one_roster_and_an_old_copy_cannot_displace_one)
{
    SCOPED_DRAFT(start) = rosters_draft(s.r, chain, chain->head, 1);
    assert_ok(rosters_finish(s.r, &start, chain));
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(s.r, &s.ledger, 5);
    SCOPED_DRAFT(now) = rosters_rotate(s.r, &s.ledger, 6);
    assert_result(trip(1, &start, 1), NEPH_ERR_SIGNATURE);
    assert_result(offer_record(said_by(1, NEPH_WIRE_RECORD_TRIPPED, 1), &now, old.keys[1]),
                  NEPH_ERR_SIGNATURE);
    assert_ok(trip(1, &old, 1));
    assert_ok(trip(2, &now, 1));
    assert_false(is_suspended());

    assert_ok(trip(1, &old, NOW));
    assert_ok(trip(1, &now, 1));
    assert_true(is_suspended());
    assert_result(trip(2, &old, NOW), NEPH_ERR_SUPERSEDED);
    assert_true(is_suspended());

    spoil_last_vote(neph_buffer_span(&now.encoded));
    assert_result(trip(3, &now, 1), NEPH_ERR_SIGNATURE);
}

TEST(a_node_retires_with_a_link_key_from_after_its_removal)
{
    const neph_wire_record_t body = said_by(4, NEPH_WIRE_RECORD_RETIRED, 1);
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(s.r, &s.ledger, 5);
    assert_result(offer_record(body, &old, old.keys[4]), NEPH_ERR_APPROVALS);
    remove_member(&s, 4);
    assert_result(offer_record(body, &old, old.keys[4]), NEPH_ERR_APPROVALS);
    assert_result(offer_record(body, NULL, s.r->nodes[4].self), NEPH_ERR_OLD_ROSTER);

    SCOPED_DRAFT(now) = rosters_draft(s.r, chain, chain->head, 6);
    rosters_draw(s.r, &now, 4);
    assert_ok(rosters_finish(s.r, &now, chain));
    assert_ok(offer_roster(&s, &now));
    assert_result(offer_record(body, &now, now.keys[3]), NEPH_ERR_SIGNATURE);
    assert_result(offer_record(body, &now, s.r->administrators[0].self), NEPH_ERR_SIGNATURE);
    NEPH_SCOPED_BUFFER(encoded);
    uint32_t node;
    assert_result(neph_record_make_as_node(&encoded, &s.ledger, &body, old.keys[4]),
                  NEPH_ERR_LINK_KEY);
    assert_ok(neph_record_make_as_node(&encoded, &s.ledger, &body, now.keys[4]));
    assert_int_equal(neph_ledger_role(&s.ledger, neph_self_identity(s.r->nodes[4].self), &node),
                     NEPH_NODE);
    assert_ok(neph_ledger_add_record(&s.ledger, neph_buffer_span(&encoded), NOW, NULL, NULL));
    assert_int_equal(neph_ledger_role(&s.ledger, neph_self_identity(s.r->nodes[4].self), &node),
                     NEPH_STRANGER);
}

TEST(a_record_signed_by_an_identity_is_loaded_and_travels_only_as_a_survivor)
{
    neph_buffer encoded[3] = {0};
    begin_with_format_1(&s);
    for (uint32_t i = 0; i < NEPH_COUNT(encoded); i++) {
        neph_wire_record_t body = said_by(i + 1, NEPH_WIRE_RECORD_TRIPPED, 1);
        assert_ok(neph_record_make(&encoded[i], chain, &body, s.r->nodes[i + 1].self));
    }
    upgrade_format(&s);
    assert_ok(neph_ledger_load_record(&s.ledger, neph_buffer_span(&encoded[0])));
    assert_result(neph_ledger_add_record(&s.ledger, neph_buffer_span(&encoded[1]), NOW, NULL, NULL),
                  NEPH_ERR_OLD_ROSTER);

    neph_record *survivor;
    assert_ok(neph_record_parse(&survivor, chain, neph_buffer_span(&encoded[1]), NULL));
    SCOPED_DRAFT(start) = rosters_draft(s.r, chain, chain->head, 1);
    assert_ok(rosters_finish(s.r, &start, chain));
    neph_wire_document_t body = rosters_naming(chain->head, &start);
    body.survivors = NEPH_SPAN_OF(survivor->hash);
    assert_ok(offer_document(&s, &body));
    free(survivor);
    assert_result(neph_ledger_add_record(&s.ledger, neph_buffer_span(&encoded[2]), NOW, NULL, NULL),
                  NEPH_ERR_OLD_ROSTER);
    assert_false(is_suspended());
    assert_ok(neph_ledger_add_record(&s.ledger, neph_buffer_span(&encoded[1]), NOW, NULL, NULL));
    assert_true(is_suspended());
    for (size_t i = 0; i < NEPH_COUNT(encoded); i++)
        neph_buffer_free(&encoded[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROSTER_TEST(a_version_is_signed_by_the_link_keys_of_one_rotated_roster_of_its_document, &s),
        ROSTER_TEST(a_version_brings_its_roster_which_is_checked_even_if_its_hash_is_known, &s),
        ROSTER_TEST(a_version_signed_by_identities_is_loaded_but_never_taken_from_a_peer, &s),
        ROSTER_TEST(an_export_is_signed_by_the_nodes_entry_in_one_rotated_roster, &s),
        ROSTER_TEST(trips_count_under_one_roster_and_an_old_copy_cannot_displace_one, &s),
        ROSTER_TEST(a_node_retires_with_a_link_key_from_after_its_removal, &s),
        ROSTER_TEST(a_record_signed_by_an_identity_is_loaded_and_travels_only_as_a_survivor, &s),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
