/* Pins, rosters and what rests on them, as somebody with old copies of every node might offer them.
 */
#include <pb_decode.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/backup/export.h"
#include "resharing/keyring.h"
#include "tests/support/rosters.h"
#include "tests/support/unit.h"

#define ALICE 1
#define NOW 1000000

static parties *r;
static neph_ledger ledger;
static const neph_chain *const chain = &ledger.chain;

static int set_up(void **state)
{
    *state = r = parties_make(1, 4, 1);
    return neph_ledger_add_document(&ledger, neph_buffer_span(&r->first), NULL, NULL);
}

static int tear_down(void **state)
{
    neph_ledger_free(&ledger);
    parties_free(*state);
    return 0;
}

static neph_error why;

static neph_result offer_document(const neph_wire_document_t *body)
{
    NEPH_SCOPED_BUFFER(encoded);
    why.text[0] = '\0';
    return neph_ledger_add_document(&ledger, parties_sign(r, &encoded, body, ALICE), NULL, &why);
}

#define assert_refused(body, cause)                             \
    do {                                                        \
        assert_result(offer_document(body), NEPH_ERR_DOCUMENT); \
        assert_non_null(strstr(why.text, cause));               \
    } while (0)

static neph_identity new_key(void)
{
    neph_identity key;
    seeded_fill(&r->generator, &key, sizeof key);
    return key;
}

static neph_identity pin(neph_wire_document_t *body, uint32_t node)
{
    const neph_identity key = new_key();
    parties_pin(body, node, &key);
    if (ledger.roster && body->cluster_key.size > 0)
        body->roster = neph_buffer_span(&ledger.roster->encoded);
    return key;
}

static void pin_everyone(neph_wire_document_t *body)
{
    body->pins_count = 0;
    for (size_t i = 0; i < body->nodes_count; i++)
        pin(body, body->nodes[i].id);
}

static void remove_node(uint32_t node)
{
    neph_wire_document_t body = parties_next(chain->head);
    parties_remove_node(&body, node);
    assert_ok(offer_document(&body));
}

static neph_result offer_roster(const roster_draft *draft)
{
    return neph_ledger_add_roster(&ledger, neph_buffer_span(&draft->encoded), NULL);
}

/* Spoils the last vote of an encoded roster, which leaves its hash as it is. */
static void spoil_vote(neph_span encoded)
{
    neph_wire_commit_certificate_t roster;
    assert_ok(neph_wire_decode(NEPH_WIRE(commit_certificate, &roster), encoded));
    ((uint8_t *)roster.signatures.data)[roster.signatures.size - 1] ^= 1;
}

static bool expects(uint32_t node, const neph_identity *key)
{
    neph_link_key expected;
    const bool any = neph_roster_expects(&expected, ledger.roster, chain, node);
    return key ? any && neph_identity_equal(&expected.key, key) : any;
}

/* Begins anew with a first document of format 1. */
static void go_back_to_format_1(void)
{
    neph_wire_document_t body = r->chain.head->body;
    body.format = 1;
    body.pins_count = 0;
    neph_ledger_free(&ledger);
    assert_ok(offer_document(&body));
}

static void upgrade(void)
{
    neph_wire_document_t body = parties_next(chain->head);
    body.format = NEPH_DOCUMENT_FORMAT;
    for (size_t i = 0; i < body.nodes_count; i++)
        parties_pin(&body, body.nodes[i].id,
                    neph_self_identity(r->link_keys[body.nodes[i].id].self));
    assert_ok(offer_document(&body));
}

/* Documents */

TEST(a_link_key_is_one_word_that_is_not_taken_for_an_identity)
{
    const neph_identity key = new_key();
    neph_identity read;
    char text[NEPH_LINK_KEY_TEXT], other[NEPH_IDENTITY_TEXT];
    assert_ok(neph_link_key_write(text, &key));
    assert_int_equal(strlen(text) + 1, sizeof text);
    assert_ok(neph_link_key_read(&read, text, NULL));
    assert_true(neph_identity_equal(&read, &key));
    assert_result(neph_identity_read(&read, text, NULL), NEPH_ERR_ARGUMENT);
    assert_ok(neph_identity_write(other, &key));
    assert_result(neph_link_key_read(&read, other, NULL), NEPH_ERR_ARGUMENT);
    text[20] = text[20] == '0' ? '1' : '0';
    assert_result(neph_link_key_read(&read, text, NULL), NEPH_ERR_ARGUMENT);
}

TEST(founding_upgrading_and_admission_need_pins_and_the_format_never_goes_back)
{
    neph_wire_document_t body = r->chain.head->body;
    body.pins_count--;
    neph_ledger_free(&ledger);
    assert_refused(&body, "node 4 needs a link key");
    body.format = 1;
    assert_refused(&body, "format 1");

    go_back_to_format_1();
    body = parties_next(chain->head);
    body.format = NEPH_DOCUMENT_FORMAT;
    pin_everyone(&body);
    body.pins_count--;
    assert_refused(&body, "node 4 needs a link key");
    upgrade();

    body = parties_next(chain->head);
    body.format = 1;
    assert_refused(&body, "older format");
    body = parties_next(chain->head);
    parties_add_node(r, &body, 5);
    body.pins_count = 0;
    assert_refused(&body, "node 5 needs a link key");
    pin(&body, 5);
    assert_ok(offer_document(&body));
}

TEST(a_key_is_pinned_once_and_is_never_an_identity)
{
    remove_node(4);
    neph_identity half = new_key();
    memcpy(half.agreement_key, neph_self_identity(r->link_keys[2].self)->agreement_key,
           sizeof half.agreement_key);
    const struct {
        const neph_identity *key;
        const char *cause;
    } cases[] = {{neph_self_identity(r->link_keys[1].self), "pinned before"},
                 {&half, "pinned before"},
                 {neph_self_identity(r->nodes[1].self), "is an identity"},
                 {neph_self_identity(r->nodes[4].self), "is an identity"},
                 {neph_self_identity(r->combiners[0].self), "is an identity"},
                 {neph_self_identity(r->administrators[0].self), "is an identity"}};
    for (size_t i = 0; i < NEPH_COUNT(cases); i++) {
        neph_wire_document_t body = parties_next(chain->head);
        parties_pin(&body, 1, cases[i].key);
        assert_refused(&body, cases[i].cause);
    }
    neph_wire_document_t body = parties_next(chain->head);
    const neph_identity twice = pin(&body, 1);
    parties_pin(&body, 2, &twice);
    assert_refused(&body, "pinned before");
    body = parties_next(chain->head);
    body.combiners[0].identity = *neph_self_identity(r->link_keys[1].self);
    assert_refused(&body, "identity is a link key");
    body = parties_next(chain->head);
    pin(&body, 9);
    assert_refused(&body, "never a member");
}

TEST(healing_a_fork_pins_everyone_and_may_carry_the_other_branchs_roster)
{
    rosters_start(r, &ledger, ALICE);
    const neph_document *root = chain->head;
    remove_node(4);
    neph_wire_document_t body = parties_next(root);
    assert_ok(offer_document(&body));
    neph_chain there = *chain;
    there.head = neph_chain_fork(chain);
    SCOPED_DRAFT(theirs) = rosters_draft(r, &there, there.head, 5);
    assert_ok(rosters_finish(r, &theirs, &there));
    assert_result(offer_roster(&theirs), NEPH_ERR_UNKNOWN_DOCUMENT);

    uint8_t both[2][NEPH_HASH_SIZE];
    neph_id_copy(both[0], chain->head->hash);
    neph_id_copy(both[1], there.head->hash);
    body = parties_next(chain->head);
    body.predecessors = NEPH_SPAN_OF(both);
    assert_refused(&body, "heals a fork");
    pin_everyone(&body);
    body.roster = neph_buffer_span(&theirs.encoded);
    assert_ok(offer_document(&body));
    assert_ok(neph_roster_check_change(chain, chain->head, NULL));
    assert_memory_equal(ledger.roster->version->hash, theirs.hash, sizeof theirs.hash);
    assert_true(expects(1, &body.pins[0].key));
}

TEST(the_cluster_key_changes_only_by_way_of_none_and_never_comes_back)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(r, &ledger, 5);
    SCOPED_DRAFT(other) = rosters_draft(r, chain, chain->documents[0], 1);
    other.secret++;
    assert_ok(rosters_finish(r, &other, chain));
    neph_wire_document_t body = rosters_naming(chain->head, &other);
    assert_refused(&body, "names no cluster key");

    remove_node(4);
    body = parties_next(chain->head);
    body.cluster_key = NEPH_NO_BYTES;
    assert_refused(&body, "drops the cluster key");
    for (uint32_t node = 1; node <= 3; node++) {
        r->link_keys[node].secret[0]++;
        r->link_keys[node].secret[40]++;
        neph_self_free(r->link_keys[node].self);
        assert_ok(neph_self_open(&r->link_keys[node].self, r->link_keys[node].secret));
        parties_pin(&body, node, neph_self_identity(r->link_keys[node].self));
    }
    assert_ok(offer_document(&body));
    assert_null(ledger.roster);
    assert_result(offer_roster(&old), NEPH_ERR_SUPERSEDED);
    assert_true(expects(1, &body.pins[0].key));
    assert_false(expects(4, NULL));

    SCOPED_DRAFT(again) = rosters_draft(r, chain, chain->head, 1);
    assert_ok(rosters_finish(r, &again, chain));
    body = rosters_naming(chain->head, &again);
    assert_refused(&body, "cannot come back");
    again.secret++;
    assert_ok(rosters_finish(r, &again, chain));
    body = rosters_naming(chain->head, &other);
    assert_refused(&body, "under another document");
    body = rosters_naming(chain->head, &again);
    assert_ok(offer_document(&body));
    assert_memory_equal(ledger.roster->version->hash, again.hash, sizeof again.hash);
}

TEST(a_dropped_node_is_a_stranger_for_good)
{
    rosters_start(r, &ledger, ALICE);
    neph_wire_document_t body = parties_next(chain->head);
    body.dropped[body.dropped_count++] = 4;
    assert_refused(&body, "only a removed node");
    remove_node(4);
    uint32_t node;
    assert_int_equal(neph_ledger_role(&ledger, neph_self_identity(r->nodes[4].self), &node),
                     NEPH_NODE);
    assert_true(expects(4, NULL));

    body = parties_next(chain->head);
    body.dropped[body.dropped_count++] = 4;
    assert_ok(offer_document(&body));
    assert_int_equal(neph_ledger_role(&ledger, neph_self_identity(r->nodes[4].self), &node),
                     NEPH_STRANGER);
    assert_false(expects(4, NULL));
    body = parties_next(chain->head);
    pin(&body, 4);
    assert_refused(&body, "dropped");
    SCOPED_DRAFT(draft) = rosters_draft(r, chain, chain->head, 5);
    rosters_draw(r, &draft, 4);
    assert_result(rosters_finish(r, &draft, chain), NEPH_ERR_RUN);
}

/* Rosters */

static neph_result check_change(const neph_wire_document_t *body)
{
    NEPH_SCOPED_BUFFER(encoded);
    neph_document *change;
    assert_ok(neph_document_parse(&change, parties_sign(r, &encoded, body, 0), NULL));
    assert_ok(neph_chain_place(chain, change, NULL));
    const neph_result result = neph_roster_check_change(chain, change, NULL);
    neph_document_free(change);
    return result;
}

TEST(the_first_roster_is_the_pins_signed_by_them_and_only_the_named_one_counts)
{
    SCOPED_DRAFT(start) = rosters_draft(r, chain, chain->head, 1);
    const neph_link_key pinned = start.entries[3];
    start.entries[3].key = new_key();
    assert_result(rosters_finish(r, &start, chain), NEPH_ERR_RUN);
    start.entries[3] = pinned;

    neph_self *const real = start.keys[2];
    start.keys[2] = r->nodes[2].self;
    assert_ok(rosters_finish(r, &start, chain));
    start.keys[2] = real;
    neph_wire_document_t body = rosters_naming(chain->head, &start);
    assert_result(check_change(&body), NEPH_ERR_SIGNATURE);

    SCOPED_DRAFT(rival) = rosters_draft(r, chain, chain->head, 2);
    rival.secret++;
    assert_ok(rosters_finish(r, &rival, chain));
    assert_ok(rosters_finish(r, &start, chain));
    assert_result(offer_roster(&start), NEPH_ERR_SUPERSEDED);
    body = rosters_naming(chain->head, &start);
    body.cluster_key = NEPH_SPAN_OF(rival.public_key);
    assert_result(check_change(&body), NEPH_ERR_DOCUMENT);
    body = rosters_naming(chain->head, &start);
    assert_ok(check_change(&body));
    assert_ok(offer_document(&body));
    assert_false(neph_roster_is_rotated(ledger.roster));

    rival.secret--;
    assert_ok(rosters_finish(r, &rival, chain));
    assert_result(offer_roster(&rival), NEPH_ERR_SUPERSEDED);
}

TEST(a_roster_takes_the_cluster_key_and_no_byte_of_it_can_change)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_draft(r, chain, chain->head, 5);
    draft.secret++;
    assert_result(rosters_finish(r, &draft, chain), NEPH_ERR_RUN);
    draft.secret--;
    assert_ok(rosters_finish(r, &draft, chain));
    neph_roster *roster;
    size_t accepted = 0;
    for (size_t i = 0; i < draft.encoded.size; i++) {
        draft.encoded.data[i] ^= 0x80;
        accepted += neph_roster_read(&roster, chain, neph_buffer_span(&draft.encoded)) == NEPH_OK;
        neph_roster_free(roster);
        draft.encoded.data[i] ^= 0x80;
    }
    assert_int_equal(accepted, 0);
    spoil_vote(neph_buffer_span(&draft.encoded));
    assert_result(offer_roster(&draft), NEPH_ERR_SIGNATURE);
    spoil_vote(neph_buffer_span(&draft.encoded));
    assert_ok(neph_buffer_append(&draft.encoded, neph_span_of_text("\x7a\x03pad")));
    assert_result(offer_roster(&draft), NEPH_ERR_MALFORMED);
    assert_false(neph_roster_is_rotated(ledger.roster));
}

TEST(the_votes_of_a_roster_do_not_carry_over_to_other_link_keys_or_voters)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_rotate(r, &ledger, 5);
    const neph_version *real = ledger.roster->version;
    const neph_span vote = NEPH_SPAN(real->signatures.data, neph_version_vote_size(real));
    assert_ok(neph_certificate_check_vote(real, 1, vote));
    assert_result(neph_certificate_check_vote(real, 2, vote), NEPH_ERR_SIGNATURE);
    /* Nor does it help to know the right share. */
    uint8_t as_another[NEPH_MAX_VOTE_SIZE];
    assert_ok(neph_roster_vote(as_another, real, 2, &draft.shares[0], NULL, &r->generator.random));
    assert_result(neph_certificate_check_vote(real, 1, NEPH_SPAN(as_another, vote.size)),
                  NEPH_ERR_SIGNATURE);

    NEPH_SCOPED_BUFFER(list);
    draft.entries[3].key = new_key();
    for (size_t i = 0; i < draft.entry_count; i++)
        assert_ok(neph_link_key_append(&list, &draft.entries[i]));
    neph_wire_commit_certificate_t certificate = neph_version_certificate(real);
    certificate.link_keys = neph_buffer_span(&list);
    neph_version *forged;
    assert_ok(neph_version_make(&forged, chain, &certificate));
    assert_result(neph_certificate_check_vote(forged, 1, vote), NEPH_ERR_SIGNATURE);
    neph_version_free(forged);

    certificate = neph_version_certificate(real);
    assert_result(neph_ledger_add_version(&ledger, &certificate, NULL), NEPH_ERR_RUN);
    assert_int_equal(ledger.keys.count, 0);
}

/* Node 1 draws a key for a rotation, and keeps it in `keyring`. */
static const neph_self *prepare(neph_keyring *keyring, roster_draft *draft)
{
    neph_private_link_key *key;
    assert_ok(neph_private_link_key_draw(&key, &r->generator.random));
    key->since = draft->entries[0].since;
    draft->entries[0].key = *neph_self_identity(key->self);
    neph_keyring_add(keyring, key);
    assert_ok(rosters_finish(r, draft, chain));
    return key->self;
}

TEST(a_link_key_outlives_a_lower_roster_that_omits_it)
{
    rosters_start(r, &ledger, ALICE);
    NEPH_CLEANUP(neph_keyring_free)
    neph_keyring keyring = {.ledger = &ledger, .identity = &chain->head->body.nodes[0].identity};
    SCOPED_DRAFT(lower) = rosters_draft(r, chain, chain->head, 5);
    SCOPED_DRAFT(higher) = rosters_draft(r, chain, chain->head, 6);
    const neph_self *first = prepare(&keyring, &lower), *second = prepare(&keyring, &higher);

    assert_ok(neph_ledger_add_roster(&ledger, neph_buffer_span(&lower.encoded), NULL));
    neph_keyring_follow(&keyring);
    assert_ptr_equal(neph_keyring_entry_key(&keyring), first);
    assert_ok(neph_ledger_add_roster(&ledger, neph_buffer_span(&higher.encoded), NULL));
    neph_keyring_follow(&keyring);
    assert_ptr_equal(neph_keyring_entry_key(&keyring), second);
}

TEST(a_roster_in_another_encoding_is_the_one_that_is_held)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_draft(r, chain, chain->head, 5);
    assert_ok(rosters_finish(r, &draft, chain));

    /* The first field goes last. */
    const neph_span usual = neph_buffer_span(&draft.encoded);
    pb_istream_t rest = pb_istream_from_buffer(usual.data, usual.size);
    pb_wire_type_t type;
    assert_true(pb_decode_tag(&rest, &type, &(uint32_t){0}, &(bool){0}));
    assert_true(pb_skip_field(&rest, type));
    const size_t first = usual.size - rest.bytes_left;
    NEPH_SCOPED_BUFFER(reordered);
    assert_ok(neph_buffer_append(&reordered, NEPH_SPAN(usual.data + first, rest.bytes_left)));
    assert_ok(neph_buffer_append(&reordered, NEPH_SPAN(usual.data, first)));

    const neph_roster *added;
    assert_ok(neph_ledger_add_roster(&ledger, neph_buffer_span(&reordered), &added));
    assert_non_null(added);
    assert_ok(neph_ledger_restore_roster(&ledger, usual, &added));
    assert_null(added);
}

TEST(a_rotation_lists_every_member_with_a_new_key_for_each_participant)
{
    rosters_start(r, &ledger, ALICE);
    for (int flaw = 0; flaw < 5; flaw++) {
        SCOPED_DRAFT(draft) = rosters_draft(r, chain, chain->head, 5);
        draft.entry_count -= flaw == 1;
        draft.entries[0].since.number -= flaw == 2;
        draft.entries[3].since.number = flaw == 3 ? 6 : 4;
        if (flaw == 4)
            draft.entries[3] = draft.entries[2];
        assert_result(rosters_finish(r, &draft, chain), flaw ? NEPH_ERR_RUN : NEPH_OK);
    }
}

TEST(the_highest_roster_is_kept_and_a_later_document_outranks_any_number)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(low) = rosters_rotate(r, &ledger, 5);
    SCOPED_DRAFT(high) = rosters_rotate(r, &ledger, UINT64_MAX);
    assert_result(offer_roster(&low), NEPH_ERR_SUPERSEDED);
    assert_ok(offer_roster(&high));
    assert_true(expects(4, &high.entries[3].key));
    remove_node(4);
    SCOPED_DRAFT(later) = rosters_rotate(r, &ledger, 1);
    assert_result(offer_roster(&high), NEPH_ERR_SUPERSEDED);
    /* Its first pin does not come back to life. */
    assert_false(expects(4, NULL));
}

TEST(a_pin_replaces_the_entry_and_never_counts_beside_an_older_roster)
{
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(stolen) = rosters_rotate(r, &ledger, 5);
    SCOPED_DRAFT(unseen) = rosters_draft(r, chain, chain->head, 9);
    assert_ok(rosters_finish(r, &unseen, chain));

    neph_wire_document_t body = parties_next(chain->head);
    const neph_identity readmitted = pin(&body, 2);
    body.roster = NEPH_NO_BYTES;
    assert_refused(&body, "must carry a roster");
    body.roster = neph_buffer_span(&unseen.encoded);
    assert_ok(offer_document(&body));
    assert_true(expects(2, &readmitted));
    assert_true(expects(1, &unseen.entries[0].key));

    neph_roster *held = NULL;
    neph_link_key key;
    assert_false(neph_roster_expects(&key, held, chain, 1));
    assert_ok(neph_roster_take(&held, chain, neph_buffer_span(&stolen.encoded)));
    assert_ok(neph_roster_follow(&held, chain));
    assert_memory_equal(held->version->hash, unseen.hash, sizeof unseen.hash);
    neph_roster_free(held);

    SCOPED_DRAFT(next) = rosters_rotate(r, &ledger, 1);
    assert_true(expects(2, &next.entries[1].key));
}

/* Versions */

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
    const neph_result result = (from_store ? neph_ledger_load_version
                                           : neph_ledger_add_version)(&ledger, &certificate, NULL);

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
    ((neph_self *const[]){NULL, r->nodes[1].self, r->nodes[2].self, r->nodes[3].self})

TEST(a_version_is_signed_by_the_link_keys_of_one_rotated_roster_of_its_document)
{
    SCOPED_DRAFT(start) = rosters_draft(r, chain, chain->head, 1);
    assert_ok(rosters_finish(r, &start, chain));
    assert_result(offer_version(chain->head, &start, start.keys, false), NEPH_ERR_RUN);
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(r, &ledger, 5);
    SCOPED_DRAFT(now) = rosters_rotate(r, &ledger, 6);
    neph_self *const mixed[] = {NULL, old.keys[1], now.keys[2], now.keys[3]};
    assert_result(offer_version(chain->head, NULL, IDENTITIES, false), NEPH_ERR_RUN);
    assert_result(offer_version(chain->head, &now, IDENTITIES, false), NEPH_ERR_SIGNATURE);
    assert_result(offer_version(chain->head, &now, mixed, false), NEPH_ERR_SIGNATURE);
    assert_result(offer_version(chain->head, &old, mixed, false), NEPH_ERR_SIGNATURE);
    assert_int_equal(ledger.versions.count, 0);
    assert_ok(offer_version(chain->head, &old, old.keys, false));
    assert_memory_equal(ledger.roster->version->hash, now.hash, sizeof now.hash);
    remove_node(4);
    assert_result(offer_version(chain->head, &now, now.keys, false), NEPH_ERR_RUN);
}

TEST(a_version_brings_its_roster_which_is_checked_even_if_its_hash_is_known)
{
    rosters_start(r, &ledger, ALICE);
    for (uint64_t from_store = 0; from_store <= 1; from_store++) {
        SCOPED_DRAFT(unseen) = rosters_draft(r, chain, chain->head, 5 + from_store);
        assert_ok(rosters_finish(r, &unseen, chain));
        assert_ok(offer_version(chain->head, &unseen, unseen.keys, from_store));
        assert_memory_equal(ledger.roster->version->hash, unseen.hash, sizeof unseen.hash);
        spoil_vote(neph_buffer_span(&unseen.encoded));
        assert_result(offer_version(chain->head, &unseen, unseen.keys, false), NEPH_ERR_SIGNATURE);
    }
}

TEST(a_version_signed_by_identities_is_loaded_but_never_taken_from_a_peer)
{
    uint8_t before[NEPH_HASH_SIZE], after[NEPH_HASH_SIZE];
    go_back_to_format_1();
    const neph_document *old = chain->head;
    assert_ok(neph_ledger_digest(&ledger, before));
    assert_ok(offer_version(old, NULL, IDENTITIES, true));
    assert_ok(neph_ledger_digest(&ledger, after));
    assert_memory_equal(before, after, sizeof after);
    assert_result(offer_version(old, NULL, IDENTITIES, false), NEPH_ERR_OLD_ROSTER);
    upgrade();
    rosters_start(r, &ledger, ALICE);
    assert_result(offer_version(old, NULL, IDENTITIES, false), NEPH_ERR_OLD_ROSTER);
    assert_int_equal(ledger.live_keys, 1);
}

TEST(an_export_is_signed_by_the_nodes_entry_in_one_rotated_roster)
{
    static const uint8_t held[] = {1}, recovery_key[NEPH_BOX_KEY_SIZE] = {9}, share[32];
    neph_roster *first, *old;
    rosters_start(r, &ledger, ALICE);
    assert_ok(neph_roster_read(&first, chain, neph_buffer_span(&ledger.roster->encoded)));
    SCOPED_DRAFT(then) = rosters_rotate(r, &ledger, 5);
    assert_ok(neph_roster_read(&old, chain, neph_buffer_span(&then.encoded)));
    SCOPED_DRAFT(now) = rosters_rotate(r, &ledger, 6);
    assert_ok(offer_version(chain->head, &now, now.keys, false));
    const struct {
        const neph_roster *roster, *checked_under;
        const neph_self *signer;
        neph_result result;
    } cases[] = {
        {ledger.roster, ledger.roster, now.keys[1], NEPH_OK},
        {ledger.roster, ledger.roster, then.keys[1], NEPH_ERR_SIGNATURE},
        {ledger.roster, ledger.roster, r->nodes[1].self, NEPH_ERR_SIGNATURE},
        {ledger.roster, NULL, r->nodes[1].self, NEPH_ERR_LINK_KEY},
        {old, ledger.roster, then.keys[1], NEPH_ERR_SIGNATURE},
        {old, ledger.roster, now.keys[1], NEPH_ERR_SIGNATURE},
        {first, first, r->link_keys[1].self, NEPH_ERR_LINK_KEY},
    };
    for (size_t i = 0; i < NEPH_COUNT(cases); i++) {
        NEPH_SCOPED_BUFFER(room);
        neph_wire_export_t export = {0};
        neph_export_terms terms = {neph_table_after(&ledger.versions, NULL), NEPH_SPAN_OF(held),
                                   NEPH_SPAN_OF(recovery_key), cases[i].roster};
        assert_ok(neph_export_make(&export, &room, &terms, 1, cases[i].signer, NEPH_SPAN_OF(share),
                                   &r->generator.random));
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
    return neph_ledger_add_record(&ledger, neph_buffer_span(&encoded), NOW, NULL, NULL);
}

static neph_result trip(uint32_t node, const roster_draft *roster, uint64_t sequence)
{
    return offer_record(said_by(node, NEPH_WIRE_RECORD_TRIPPED, sequence), roster,
                        roster->keys[node]);
}

static bool is_suspended(void)
{
    return neph_ledger_key_state(neph_ledger_key_by_id(&ledger, key_id)) ==
           NEPH_WIRE_KEY_STATE_SUSPENDED;
}

TEST(trips_count_under_one_roster_and_an_old_copy_cannot_displace_one)
{
    SCOPED_DRAFT(start) = rosters_draft(r, chain, chain->head, 1);
    assert_ok(rosters_finish(r, &start, chain));
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(r, &ledger, 5);
    SCOPED_DRAFT(now) = rosters_rotate(r, &ledger, 6);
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

    spoil_vote(neph_buffer_span(&now.encoded));
    assert_result(trip(3, &now, 1), NEPH_ERR_SIGNATURE);
}

TEST(a_node_retires_with_a_link_key_from_after_its_removal)
{
    const neph_wire_record_t body = said_by(4, NEPH_WIRE_RECORD_RETIRED, 1);
    rosters_start(r, &ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(r, &ledger, 5);
    assert_result(offer_record(body, &old, old.keys[4]), NEPH_ERR_APPROVALS);
    remove_node(4);
    assert_result(offer_record(body, &old, old.keys[4]), NEPH_ERR_APPROVALS);
    assert_result(offer_record(body, NULL, r->nodes[4].self), NEPH_ERR_OLD_ROSTER);

    SCOPED_DRAFT(now) = rosters_draft(r, chain, chain->head, 6);
    rosters_draw(r, &now, 4);
    assert_ok(rosters_finish(r, &now, chain));
    assert_ok(offer_roster(&now));
    assert_result(offer_record(body, &now, now.keys[3]), NEPH_ERR_SIGNATURE);
    assert_result(offer_record(body, &now, r->administrators[0].self), NEPH_ERR_SIGNATURE);
    NEPH_SCOPED_BUFFER(encoded);
    uint32_t node;
    assert_result(neph_record_make_as_node(&encoded, &ledger, &body, old.keys[4]),
                  NEPH_ERR_LINK_KEY);
    assert_ok(neph_record_make_as_node(&encoded, &ledger, &body, now.keys[4]));
    assert_int_equal(neph_ledger_role(&ledger, neph_self_identity(r->nodes[4].self), &node),
                     NEPH_NODE);
    assert_ok(neph_ledger_add_record(&ledger, neph_buffer_span(&encoded), NOW, NULL, NULL));
    assert_int_equal(neph_ledger_role(&ledger, neph_self_identity(r->nodes[4].self), &node),
                     NEPH_STRANGER);
}

TEST(a_record_signed_by_an_identity_is_loaded_and_travels_only_as_a_survivor)
{
    neph_buffer encoded[3] = {0};
    go_back_to_format_1();
    for (uint32_t i = 0; i < NEPH_COUNT(encoded); i++) {
        neph_wire_record_t body = said_by(i + 1, NEPH_WIRE_RECORD_TRIPPED, 1);
        assert_ok(neph_record_make(&encoded[i], chain, &body, r->nodes[i + 1].self));
    }
    upgrade();
    assert_ok(neph_ledger_load_record(&ledger, neph_buffer_span(&encoded[0])));
    assert_result(neph_ledger_add_record(&ledger, neph_buffer_span(&encoded[1]), NOW, NULL, NULL),
                  NEPH_ERR_OLD_ROSTER);

    neph_record *survivor;
    assert_ok(neph_record_parse(&survivor, chain, neph_buffer_span(&encoded[1]), NULL));
    SCOPED_DRAFT(start) = rosters_draft(r, chain, chain->head, 1);
    assert_ok(rosters_finish(r, &start, chain));
    neph_wire_document_t body = rosters_naming(chain->head, &start);
    body.survivors = NEPH_SPAN_OF(survivor->hash);
    assert_ok(offer_document(&body));
    free(survivor);
    assert_result(neph_ledger_add_record(&ledger, neph_buffer_span(&encoded[2]), NOW, NULL, NULL),
                  NEPH_ERR_OLD_ROSTER);
    assert_false(is_suspended());
    assert_ok(neph_ledger_add_record(&ledger, neph_buffer_span(&encoded[1]), NOW, NULL, NULL));
    assert_true(is_suspended());
    for (size_t i = 0; i < NEPH_COUNT(encoded); i++)
        neph_buffer_free(&encoded[i]);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_link_key_is_one_word_that_is_not_taken_for_an_identity),
        CASE(founding_upgrading_and_admission_need_pins_and_the_format_never_goes_back),
        CASE(a_key_is_pinned_once_and_is_never_an_identity),
        CASE(healing_a_fork_pins_everyone_and_may_carry_the_other_branchs_roster),
        CASE(the_cluster_key_changes_only_by_way_of_none_and_never_comes_back),
        CASE(a_dropped_node_is_a_stranger_for_good),
        CASE(the_first_roster_is_the_pins_signed_by_them_and_only_the_named_one_counts),
        CASE(a_roster_takes_the_cluster_key_and_no_byte_of_it_can_change),
        CASE(the_votes_of_a_roster_do_not_carry_over_to_other_link_keys_or_voters),
        CASE(a_link_key_outlives_a_lower_roster_that_omits_it),
        CASE(a_roster_in_another_encoding_is_the_one_that_is_held),
        CASE(a_rotation_lists_every_member_with_a_new_key_for_each_participant),
        CASE(the_highest_roster_is_kept_and_a_later_document_outranks_any_number),
        CASE(a_pin_replaces_the_entry_and_never_counts_beside_an_older_roster),
        CASE(a_version_is_signed_by_the_link_keys_of_one_rotated_roster_of_its_document),
        CASE(a_version_brings_its_roster_which_is_checked_even_if_its_hash_is_known),
        CASE(a_version_signed_by_identities_is_loaded_but_never_taken_from_a_peer),
        CASE(an_export_is_signed_by_the_nodes_entry_in_one_rotated_roster),
        CASE(trips_count_under_one_roster_and_an_old_copy_cannot_displace_one),
        CASE(a_node_retires_with_a_link_key_from_after_its_removal),
        CASE(a_record_signed_by_an_identity_is_loaded_and_travels_only_as_a_survivor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
