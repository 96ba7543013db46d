/* Which documents must pin link keys, and which keys they may pin. */
#include "tests/support/roster_scene.h"
#include "tests/support/unit.h"

static roster_scene s;
static const neph_chain *const chain = &s.ledger.chain;

static void pin_everyone(neph_wire_document_t *body)
{
    body->pins_count = 0;
    for (size_t i = 0; i < body->nodes_count; i++)
        pin_new_key(&s, body, body->nodes[i].id);
}

TEST(a_link_key_is_one_word_that_is_not_taken_for_an_identity)
{
    const neph_identity key = draw_link_key(&s);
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
    neph_wire_document_t body = s.r->chain.head->body;
    body.pins_count--;
    neph_ledger_free(&s.ledger);
    assert_document_refused(&s, &body, "node 4 needs a link key");
    body.format = 1;
    assert_document_refused(&s, &body, "format 1");

    begin_with_format_1(&s);
    body = parties_next(chain->head);
    body.format = NEPH_DOCUMENT_FORMAT;
    pin_everyone(&body);
    body.pins_count--;
    assert_document_refused(&s, &body, "node 4 needs a link key");
    upgrade_format(&s);

    body = parties_next(chain->head);
    body.format = 1;
    assert_document_refused(&s, &body, "older format");
    body = parties_next(chain->head);
    parties_add_node(s.r, &body, 5);
    body.pins_count = 0;
    assert_document_refused(&s, &body, "node 5 needs a link key");
    pin_new_key(&s, &body, 5);
    assert_ok(offer_document(&s, &body));
}

TEST(a_key_is_pinned_once_and_is_never_an_identity)
{
    remove_member(&s, 4);
    neph_identity half = draw_link_key(&s);
    memcpy(half.agreement_key, neph_self_identity(s.r->link_keys[2].self)->agreement_key,
           sizeof half.agreement_key);
    const struct {
        const neph_identity *key;
        const char *cause;
    } cases[] = {{neph_self_identity(s.r->link_keys[1].self), "pinned before"},
                 {&half, "pinned before"},
                 {neph_self_identity(s.r->nodes[1].self), "is an identity"},
                 {neph_self_identity(s.r->nodes[4].self), "is an identity"},
                 {neph_self_identity(s.r->combiners[0].self), "is an identity"},
                 {neph_self_identity(s.r->administrators[0].self), "is an identity"}};
    for (size_t i = 0; i < NEPH_COUNT(cases); i++) {
        neph_wire_document_t body = parties_next(chain->head);
        parties_pin(&body, 1, cases[i].key);
        assert_document_refused(&s, &body, cases[i].cause);
    }
    neph_wire_document_t body = parties_next(chain->head);
    const neph_identity twice = pin_new_key(&s, &body, 1);
    parties_pin(&body, 2, &twice);
    assert_document_refused(&s, &body, "pinned before");
    body = parties_next(chain->head);
    body.combiners[0].identity = *neph_self_identity(s.r->link_keys[1].self);
    assert_document_refused(&s, &body, "identity is a link key");
    body = parties_next(chain->head);
    pin_new_key(&s, &body, 9);
    assert_document_refused(&s, &body, "never a member");
}

TEST(healing_a_fork_pins_everyone_and_may_carry_the_other_branchs_roster)
{
    rosters_start(s.r, &s.ledger, ALICE);
    const neph_document *root = chain->head;
    remove_member(&s, 4);
    neph_wire_document_t body = parties_next(root);
    assert_ok(offer_document(&s, &body));
    neph_chain there = *chain;
    there.head = neph_chain_fork(chain);
    SCOPED_DRAFT(theirs) = rosters_draft(s.r, &there, there.head, 5);
    assert_ok(rosters_finish(s.r, &theirs, &there));
    assert_result(offer_roster(&s, &theirs), NEPH_ERR_UNKNOWN_DOCUMENT);

    uint8_t both[2][NEPH_HASH_SIZE];
    neph_id_copy(both[0], chain->head->hash);
    neph_id_copy(both[1], there.head->hash);
    body = parties_next(chain->head);
    body.predecessors = NEPH_SPAN_OF(both);
    assert_document_refused(&s, &body, "heals a fork");
    pin_everyone(&body);
    body.roster = neph_buffer_span(&theirs.encoded);
    assert_ok(offer_document(&s, &body));
    assert_ok(neph_roster_check_change(chain, chain->head, NULL));
    assert_memory_equal(s.ledger.roster->version->hash, theirs.hash, sizeof theirs.hash);
    assert_true(ledger_expects(&s, 1, &body.pins[0].key));
}

TEST(the_cluster_key_changes_only_by_way_of_none_and_never_comes_back)
{
    rosters_start(s.r, &s.ledger, ALICE);
    SCOPED_DRAFT(old) = rosters_rotate(s.r, &s.ledger, 5);
    SCOPED_DRAFT(other) = rosters_draft(s.r, chain, chain->documents[0], 1);
    other.secret++;
    assert_ok(rosters_finish(s.r, &other, chain));
    neph_wire_document_t body = rosters_naming(chain->head, &other);
    assert_document_refused(&s, &body, "names no cluster key");

    remove_member(&s, 4);
    body = parties_next(chain->head);
    body.cluster_key = NEPH_NO_BYTES;
    assert_document_refused(&s, &body, "drops the cluster key");
    for (uint32_t node = 1; node <= 3; node++) {
        s.r->link_keys[node].secret[0]++;
        s.r->link_keys[node].secret[40]++;
        neph_self_free(s.r->link_keys[node].self);
        assert_ok(neph_self_open(&s.r->link_keys[node].self, s.r->link_keys[node].secret));
        parties_pin(&body, node, neph_self_identity(s.r->link_keys[node].self));
    }
    assert_ok(offer_document(&s, &body));
    assert_null(s.ledger.roster);
    assert_result(offer_roster(&s, &old), NEPH_ERR_SUPERSEDED);
    assert_true(ledger_expects(&s, 1, &body.pins[0].key));
    assert_false(ledger_expects(&s, 4, NULL));

    SCOPED_DRAFT(again) = rosters_draft(s.r, chain, chain->head, 1);
    assert_ok(rosters_finish(s.r, &again, chain));
    body = rosters_naming(chain->head, &again);
    assert_document_refused(&s, &body, "cannot come back");
    again.secret++;
    assert_ok(rosters_finish(s.r, &again, chain));
    body = rosters_naming(chain->head, &other);
    assert_document_refused(&s, &body, "under another document");
    body = rosters_naming(chain->head, &again);
    assert_ok(offer_document(&s, &body));
    assert_memory_equal(s.ledger.roster->version->hash, again.hash, sizeof again.hash);
}

TEST(a_dropped_node_is_a_stranger_for_good)
{
    rosters_start(s.r, &s.ledger, ALICE);
    neph_wire_document_t body = parties_next(chain->head);
    body.dropped[body.dropped_count++] = 4;
    assert_document_refused(&s, &body, "only a removed node");
    remove_member(&s, 4);
    uint32_t node;
    assert_int_equal(neph_ledger_role(&s.ledger, neph_self_identity(s.r->nodes[4].self), &node),
                     NEPH_NODE);
    assert_true(ledger_expects(&s, 4, NULL));

    body = parties_next(chain->head);
    body.dropped[body.dropped_count++] = 4;
    assert_ok(offer_document(&s, &body));
    assert_int_equal(neph_ledger_role(&s.ledger, neph_self_identity(s.r->nodes[4].self), &node),
                     NEPH_STRANGER);
    assert_false(ledger_expects(&s, 4, NULL));
    body = parties_next(chain->head);
    pin_new_key(&s, &body, 4);
    assert_document_refused(&s, &body, "dropped");
    SCOPED_DRAFT(draft) = rosters_draft(s.r, chain, chain->head, 5);
    rosters_draw(s.r, &draft, 4);
    assert_result(rosters_finish(s.r, &draft, chain), NEPH_ERR_RUN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROSTER_TEST(a_link_key_is_one_word_that_is_not_taken_for_an_identity, &s),
        ROSTER_TEST(founding_upgrading_and_admission_need_pins_and_the_format_never_goes_back, &s),
        ROSTER_TEST(a_key_is_pinned_once_and_is_never_an_identity, &s),
        ROSTER_TEST(healing_a_fork_pins_everyone_and_may_carry_the_other_branchs_roster, &s),
        ROSTER_TEST(the_cluster_key_changes_only_by_way_of_none_and_never_comes_back, &s),
        ROSTER_TEST(a_dropped_node_is_a_stranger_for_good, &s),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
