#include "tests/support/roster_scene.h"

#include "tests/support/unit.h"

int roster_scene_set_up(void **state)
{
    roster_scene *s = *state;
    s->r = parties_make(1, 4, 1);
    return neph_ledger_add_document(&s->ledger, neph_buffer_span(&s->r->first), NULL, NULL);
}

int roster_scene_tear_down(void **state)
{
    roster_scene *s = *state;
    neph_ledger_free(&s->ledger);
    parties_free(s->r);
    return 0;
}

neph_result offer_document(roster_scene *s, const neph_wire_document_t *body)
{
    NEPH_SCOPED_BUFFER(encoded);
    s->why.text[0] = '\0';
    return neph_ledger_add_document(&s->ledger, parties_sign(s->r, &encoded, body, ALICE), NULL,
                                    &s->why);
}

neph_identity draw_link_key(roster_scene *s)
{
    neph_identity key;
    seeded_fill(&s->r->generator, &key, sizeof key);
    return key;
}

neph_identity pin_new_key(roster_scene *s, neph_wire_document_t *body, uint32_t node)
{
    const neph_identity key = draw_link_key(s);
    parties_pin(body, node, &key);
    if (s->ledger.roster && body->cluster_key.size > 0)
        body->roster = neph_buffer_span(&s->ledger.roster->encoded);
    return key;
}

void remove_member(roster_scene *s, uint32_t node)
{
    neph_wire_document_t body = parties_next(s->ledger.chain.head);
    parties_remove_node(&body, node);
    assert_ok(offer_document(s, &body));
}

neph_result offer_roster(roster_scene *s, const roster_draft *draft)
{
    return neph_ledger_add_roster(&s->ledger, neph_buffer_span(&draft->encoded), NULL);
}

void spoil_last_vote(neph_span encoded)
{
    neph_wire_commit_certificate_t roster;
    assert_ok(neph_wire_decode(NEPH_WIRE(commit_certificate, &roster), encoded));
    ((uint8_t *)roster.signatures.data)[roster.signatures.size - 1] ^= 1;
}

bool ledger_expects(const roster_scene *s, uint32_t node, const neph_identity *key)
{
    neph_link_key expected;
    const bool any = neph_roster_expects(&expected, s->ledger.roster, &s->ledger.chain, node);
    return key ? any && neph_identity_equal(&expected.key, key) : any;
}

void begin_with_format_1(roster_scene *s)
{
    neph_wire_document_t body = s->r->chain.head->body;
    body.format = 1;
    body.pins_count = 0;
    neph_ledger_free(&s->ledger);
    assert_ok(offer_document(s, &body));
}

void upgrade_format(roster_scene *s)
{
    neph_wire_document_t body = parties_next(s->ledger.chain.head);
    body.format = NEPH_DOCUMENT_FORMAT;
    for (size_t i = 0; i < body.nodes_count; i++)
        parties_pin(&body, body.nodes[i].id,
                    neph_self_identity(s->r->link_keys[body.nodes[i].id].self));
    assert_ok(offer_document(s, &body));
}
