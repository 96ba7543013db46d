/* Rosters, as somebody with old copies of every node might offer them. */
#include <pb_decode.h>

#include "resharing/keyring.h"
#include "tests/support/roster_scene.h"
#include "tests/support/unit.h"

static roster_scene s;
static const neph_chain *const chain = &s.ledger.chain;

static neph_result check_change(const neph_wire_document_t *body)
{
    NEPH_SCOPED_BUFFER(encoded);
    neph_document *change;
    assert_ok(neph_document_parse(&change, parties_sign(s.r, &encoded, body, 0), NULL));
    assert_ok(neph_chain_place(chain, change, NULL));
    const neph_result result = neph_roster_check_change(chain, change, NULL);
    neph_document_free(change);
    return result;
}

TEST(the_first_roster_is_the_pins_signed_by_them_and_only_the_named_one_counts)
{
    SCOPED_DRAFT(start) = rosters_draft(s.r, chain, chain->head, 1);
    const neph_link_key pinned = start.entries[3];
    start.entries[3].key = draw_link_key(&s);
    assert_result(rosters_finish(s.r, &start, chain), NEPH_ERR_RUN);
    start.entries[3] = pinned;

    neph_self *const real = start.keys[2];
    start.keys[2] = s.r->nodes[2].self;
    assert_ok(rosters_finish(s.r, &start, chain));
    start.keys[2] = real;
    neph_wire_document_t body = rosters_naming(chain->head, &start);
    assert_result(check_change(&body), NEPH_ERR_SIGNATURE);

    SCOPED_DRAFT(rival) = rosters_draft(s.r, chain, chain->head, 2);
    rival.secret++;
    assert_ok(rosters_finish(s.r, &rival, chain));
    assert_ok(rosters_finish(s.r, &start, chain));
    assert_result(offer_roster(&s, &start), NEPH_ERR_SUPERSEDED);
    body = rosters_naming(chain->head, &start);
    body.cluster_key = NEPH_SPAN_OF(rival.public_key);
    assert_result(check_change(&body), NEPH_ERR_DOCUMENT);
    body = rosters_naming(chain->head, &start);
    assert_ok(check_change(&body));
    assert_ok(offer_document(&s, &body));
    assert_false(neph_roster_is_rotated(s.ledger.roster));

    rival.secret--;
    assert_ok(rosters_finish(s.r, &rival, chain));
    assert_result(offer_roster(&s, &rival), NEPH_ERR_SUPERSEDED);
}

TEST(a_roster_takes_the_cluster_key_and_no_byte_of_it_can_change)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_draft(s.r, chain, chain->head, 5);
    draft.secret++;
    assert_result(rosters_finish(s.r, &draft, chain), NEPH_ERR_RUN);
    draft.secret--;
    assert_ok(rosters_finish(s.r, &draft, chain));
    neph_roster *roster;
    size_t accepted = 0;
    for (size_t i = 0; i < draft.encoded.size; i++) {
        draft.encoded.data[i] ^= 0x80;
        accepted += neph_roster_read(&roster, chain, neph_buffer_span(&draft.encoded)) == NEPH_OK;
        neph_roster_free(roster);
        draft.encoded.data[i] ^= 0x80;
    }
    assert_int_equal(accepted, 0);
    spoil_last_vote(neph_buffer_span(&draft.encoded));
    assert_result(offer_roster(&s, &draft), NEPH_ERR_SIGNATURE);
    spoil_last_vote(neph_buffer_span(&draft.encoded));
    assert_ok(neph_buffer_append(&draft.encoded, neph_span_of_text("\x7a\x03pad")));
    assert_result(offer_roster(&s, &draft), NEPH_ERR_MALFORMED);
    assert_false(neph_roster_is_rotated(s.ledger.roster));
}

TEST(the_votes_of_a_roster_do_not_carry_over_to_other_link_keys_or_voters)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_rotate(s.r, &s.ledger, 5);
    const neph_version *real = s.ledger.roster->version;
    const neph_span vote = NEPH_SPAN(real->signatures.data, neph_version_vote_size(real));
    assert_ok(neph_certificate_check_vote(real, 1, vote));
    assert_result(neph_certificate_check_vote(real, 2, vote), NEPH_ERR_SIGNATURE);
    /* Nor does it help to know the right share. */
    uint8_t as_another[NEPH_MAX_VOTE_SIZE];
    assert_ok(
        neph_roster_vote(as_another, real, 2, &draft.shares[0], NULL, &s.r->generator.random));
    assert_result(neph_certificate_check_vote(real, 1, NEPH_SPAN(as_another, vote.size)),
                  NEPH_ERR_SIGNATURE);

    NEPH_SCOPED_BUFFER(list);
    draft.entries[3].key = draw_link_key(&s);
    for (size_t i = 0; i < draft.entry_count; i++)
        assert_ok(neph_link_key_append(&list, &draft.entries[i]));
    neph_wire_commit_certificate_t certificate = neph_version_certificate(real);
    certificate.link_keys = neph_buffer_span(&list);
    neph_version *forged;
    assert_ok(neph_version_make(&forged, chain, &certificate));
    assert_result(neph_certificate_check_vote(forged, 1, vote), NEPH_ERR_SIGNATURE);
    neph_version_free(forged);

    certificate = neph_version_certificate(real);
    assert_result(neph_ledger_add_version(&s.ledger, &certificate, NULL), NEPH_ERR_RUN);
    assert_int_equal(s.ledger.keys.count, 0);
}

/* Node 1 draws a key for a rotation, and keeps it in `keyring`. */
static const neph_self *prepare(neph_keyring *keyring, roster_draft *draft)
{
    neph_private_link_key *key;
    assert_ok(neph_private_link_key_draw(&key, &s.r->generator.random));
    key->since = draft->entries[0].since;
    draft->entries[0].key = *neph_self_identity(key->self);
    neph_keyring_add(keyring, key);
    assert_ok(rosters_finish(s.r, draft, chain));
    return key->self;
}

TEST(a_link_key_outlives_a_lower_roster_that_omits_it)
{
    rosters_start(s.r, &s.ledger, ALICE);
    NEPH_CLEANUP(neph_keyring_free)
    neph_keyring keyring = {.ledger = &s.ledger, .identity = &chain->head->body.nodes[0].identity};
    SCOPED_DRAFT(lower) = rosters_draft(s.r, chain, chain->head, 5);
    SCOPED_DRAFT(higher) = rosters_draft(s.r, chain, chain->head, 6);
    const neph_self *first = prepare(&keyring, &lower), *second = prepare(&keyring, &higher);

    assert_ok(neph_ledger_add_roster(&s.ledger, neph_buffer_span(&lower.encoded), NULL));
    neph_keyring_follow(&keyring);
    assert_ptr_equal(neph_keyring_entry_key(&keyring), first);
    assert_ok(neph_ledger_add_roster(&s.ledger, neph_buffer_span(&higher.encoded), NULL));
    neph_keyring_follow(&keyring);
    assert_ptr_equal(neph_keyring_entry_key(&keyring), second);
}

TEST(a_roster_in_another_encoding_is_the_one_that_is_held)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(draft) = rosters_draft(s.r, chain, chain->head, 5);
    assert_ok(rosters_finish(s.r, &draft, chain));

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
    assert_ok(neph_ledger_add_roster(&s.ledger, neph_buffer_span(&reordered), &added));
    assert_non_null(added);
    assert_ok(neph_ledger_restore_roster(&s.ledger, usual, &added));
    assert_null(added);
}

TEST(a_rotation_lists_every_member_with_a_new_key_for_each_participant)
{
    rosters_start(s.r, &s.ledger, ALICE);
    for (int flaw = 0; flaw < 5; flaw++) {
        SCOPED_DRAFT(draft) = rosters_draft(s.r, chain, chain->head, 5);
        draft.entry_count -= flaw == 1;
        draft.entries[0].since.number -= flaw == 2;
        draft.entries[3].since.number = flaw == 3 ? 6 : 4;
        if (flaw == 4)
            draft.entries[3] = draft.entries[2];
        assert_result(rosters_finish(s.r, &draft, chain), flaw ? NEPH_ERR_RUN : NEPH_OK);
    }
}

TEST(the_highest_roster_is_kept_and_a_later_document_outranks_any_number)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(low) = rosters_rotate(s.r, &s.ledger, 5);
    SCOPED_DRAFT(high) = rosters_rotate(s.r, &s.ledger, UINT64_MAX);
    assert_result(offer_roster(&s, &low), NEPH_ERR_SUPERSEDED);
    assert_ok(offer_roster(&s, &high));
    assert_true(ledger_expects(&s, 4, &high.entries[3].key));
    remove_member(&s, 4);
    SCOPED_DRAFT(later) = rosters_rotate(s.r, &s.ledger, 1);
    assert_result(offer_roster(&s, &high), NEPH_ERR_SUPERSEDED);
    /* Its first pin does not come back to life. */
    assert_false(ledger_expects(&s, 4, NULL));
}

TEST(a_pin_replaces_the_entry_and_never_counts_beside_an_older_roster)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(stolen) = rosters_rotate(s.r, &s.ledger, 5);
    SCOPED_DRAFT(unseen) = rosters_draft(s.r, chain, chain->head, 9);
    assert_ok(rosters_finish(s.r, &unseen, chain));

    neph_wire_document_t body = parties_next(chain->head);
    const neph_identity readmitted = pin_new_key(&s, &body, 2);
    body.roster = NEPH_NO_BYTES;
    assert_document_refused(&s, &body, "must carry a roster");
    body.roster = neph_buffer_span(&unseen.encoded);
    assert_ok(offer_document(&s, &body));
    assert_true(ledger_expects(&s, 2, &readmitted));
    assert_true(ledger_expects(&s, 1, &unseen.entries[0].key));

    neph_roster *held = NULL;
    neph_link_key key;
    assert_false(neph_roster_expects(&key, held, chain, 1));
    assert_ok(neph_roster_take(&held, chain, neph_buffer_span(&stolen.encoded)));
    assert_ok(neph_roster_follow(&held, chain));
    assert_memory_equal(held->version->hash, unseen.hash, sizeof unseen.hash);
    neph_roster_free(held);

    SCOPED_DRAFT(next) = rosters_rotate(s.r, &s.ledger, 1);
    assert_true(ledger_expects(&s, 2, &next.entries[1].key));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROSTER_TEST(the_first_roster_is_the_pins_signed_by_them_and_only_the_named_one_counts, &s),
        ROSTER_TEST(a_roster_takes_the_cluster_key_and_no_byte_of_it_can_change, &s),
        ROSTER_TEST(the_votes_of_a_roster_do_not_carry_over_to_other_link_keys_or_voters, &s),
        ROSTER_TEST(a_link_key_outlives_a_lower_roster_that_omits_it, &s),
        ROSTER_TEST(a_roster_in_another_encoding_is_the_one_that_is_held, &s),
        ROSTER_TEST(a_rotation_lists_every_member_with_a_new_key_for_each_participant, &s),
        ROSTER_TEST(the_highest_roster_is_kept_and_a_later_document_outranks_any_number, &s),
        ROSTER_TEST(a_pin_replaces_the_entry_and_never_counts_beside_an_older_roster, &s),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
