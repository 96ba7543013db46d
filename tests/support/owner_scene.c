#include "tests/support/owner_scene.h"

#include <stdio.h>
#include <string.h>

#include "protocol/wire/request.h"
#include "tests/support/unit.h"

neph_wire_record_t owner_enrolment(const world_process *client, neph_wire_client_role_t role)
{
    neph_wire_record_t body = {.kind = NEPH_WIRE_RECORD_CLIENT,
                               .name = "knot",
                               .has_identity = true,
                               .identity = *neph_self_identity(client->party->self),
                               .allowed = true,
                               .role = role};
    neph_id_copy(body.client, neph_self_id(client->party->self));
    if (role == NEPH_WIRE_CLIENT_ROLE_OWNER) {
        memcpy(body.prefix, OWNER_PREFIX, sizeof OWNER_PREFIX);
        body.quota = 2;
    }
    return body;
}

owner_scene owner_scene_make(uint32_t n)
{
    owner_scene c = {.s = stage_make(1, n), .n = n};
    c.w = c.s.w;
    assert_ok(puppet_publish_record(c.s.admin,
                                    owner_enrolment(c.w->clients[0], NEPH_WIRE_CLIENT_ROLE_OWNER)));
    c.owner = puppet_make(c.w->clients[0]);
    puppet_catch_up(c.owner);
    assert_ok(neph_owner_mark(c.mark, OWNER_PREFIX));
    return c;
}

void owner_scene_free(owner_scene *c)
{
    stage_free(&c->s);
}

neph_wire_proposal_t owner_generation(owner_scene *c, uint32_t count)
{
    neph_wire_proposal_t proposal = {.kind = NEPH_WIRE_RUN_GENERATE,
                                     .number = 1,
                                     .curve = NEPH_CURVE_ID_P256,
                                     .use = NEPH_WIRE_KEY_USE_SIGN,
                                     .count = count,
                                     .participants_count = (pb_size_t)c->n,
                                     .dealers_count = (pb_size_t)c->n,
                                     .mark = NEPH_SPAN_OF(c->mark)};
    for (uint32_t i = 0; i < c->n; i++)
        proposal.participants[i] = proposal.dealers[i] = i + 1;
    neph_id_copy(proposal.document, c->owner->ledger.chain.head->hash);
    neph_id_copy(proposal.roster, c->owner->ledger.roster->version->hash);
    seeded_fill(&c->w->generator, proposal.nonce, sizeof proposal.nonce);
    return proposal;
}

uint64_t owner_propose(owner_scene *c, const neph_wire_proposal_t *proposal, uint32_t first)
{
    const uint64_t tag = puppet_tag(c->owner);
    for (uint32_t i = 0; i < proposal->participants_count; i++)
        puppet_send(c->owner, c->w->nodes[1 + (first + i) % proposal->participants_count],
                    NEPH_WIRE_PROPOSAL, tag, NEPH_WIRE(proposal, proposal));
    return tag;
}

neph_result owner_order(owner_scene *c, neph_wire_proposal_t proposal, uint8_t *key)
{
    const puppet_frame *answer =
        puppet_answer(c->owner, c->w->nodes[1], owner_propose(c, &proposal, 0));
    NEPH_TRY((neph_result)answer->refusal.result);
    neph_wire_commit_certificate_t certificate;
    neph_version *version;
    assert_ok(neph_wire_decode(NEPH_WIRE(commit_certificate, &certificate), answer->body));
    assert_ok(neph_version_make(&version, &c->owner->ledger.chain, &certificate));
    if (key)
        neph_id_copy(key, version->key_ids[0]);
    neph_version_free(version);
    world_run(c->w, 50);
    return NEPH_OK;
}

neph_wire_record_t record_about(const uint8_t *key, neph_wire_record_kind_t kind, const char *name)
{
    neph_wire_record_t body = {.kind = kind};
    neph_id_copy(body.key, key);
    (void)snprintf(body.name, sizeof body.name, "%s", name);
    return body;
}

neph_wire_record_t record_first_name(owner_scene *c, const uint8_t *key, const char *name)
{
    assert_ok(puppet_fetch(c->s.admin, c->w->nodes[1]));
    const neph_ledger_key *known = neph_ledger_key_by_id(&c->s.admin->ledger, key);
    const neph_leaf leaf = neph_version_leaf(known->version, known->index);
    neph_wire_record_t body = record_about(key, NEPH_WIRE_RECORD_NAME, name);
    body.has_description = true;
    body.description = (neph_wire_key_description_t){
        .curve = NEPH_CURVE_ID_P256, .use = leaf.use, .public_key = leaf.public_key};
    neph_id_copy(body.description.chain_code, leaf.chain_code);
    return body;
}

neph_wire_record_t record_owner_rename(const uint8_t *key, const char *home, const char *name)
{
    neph_wire_record_t body = record_about(key, NEPH_WIRE_RECORD_OWNER_RENAME, name);
    (void)snprintf(body.home, sizeof body.home, "%s", home);
    return body;
}

neph_wire_record_t owner_record(const owner_scene *c, neph_wire_record_t body)
{
    body.has_owner = true;
    body.owner = *neph_self_identity(c->owner->self);
    if (body.kind == NEPH_WIRE_RECORD_NAME)
        memcpy(body.maker, "knot", sizeof "knot");
    return body;
}

neph_span record_sign(neph_buffer *out, puppet *signer, neph_wire_record_t body)
{
    if (!body.sequence)
        body.sequence = world_wall_ms(signer->process);
    neph_buffer_truncate(out, 0);
    assert_ok(neph_record_make(out, &signer->ledger.chain, &body, signer->self));
    return neph_buffer_span(out);
}

uint64_t record_send(world_process *node, puppet *signer, neph_wire_record_t body)
{
    NEPH_SCOPED_BUFFER(encoded);
    const uint64_t tag = puppet_tag(signer);
    puppet_send_bytes(signer, node, NEPH_WIRE_RECORD, tag, record_sign(&encoded, signer, body));
    return tag;
}

neph_result record_offer(world_process *node, puppet *signer, neph_wire_record_t body)
{
    const uint64_t tag = record_send(node, signer, body);
    const neph_result result = (neph_result)puppet_answer(signer, node, tag)->refusal.result;
    world_run(node->world, 20);
    return result;
}

neph_result owner_offer(owner_scene *c, neph_wire_record_t body)
{
    return record_offer(c->w->nodes[1], c->owner, owner_record(c, body));
}

void record_plant(owner_scene *c, puppet *signer, neph_wire_record_t body)
{
    NEPH_SCOPED_BUFFER(encoded);
    const neph_span record = record_sign(&encoded, signer, body);
    const uint32_t types[] = {NEPH_WIRE_RECORD, NEPH_WIRE_CLAIM_ECHO, NEPH_WIRE_CLAIM_READY,
                              NEPH_WIRE_CLAIM_HELD};
    for (size_t i = 0; i < NEPH_COUNT(types); i++)
        for (uint32_t id = 1; id < c->n; id++)
            assert_true(world_inject(c->w->nodes[c->n], c->w->nodes[id], types[i], 0, record));
    assert_true(world_inject(c->w->nodes[c->n], c->w->combiners[0], NEPH_WIRE_RECORD, 0, record));
    world_run(c->w, 100);
}

void owner_make_key(owner_scene *c, const char *name, uint8_t key[NEPH_HASH_SIZE])
{
    assert_ok(owner_order(c, owner_generation(c, 1), key));
    assert_ok(owner_offer(c, record_first_name(c, key, name)));
}

bool user_finds(puppet *user, world_process *node, const char *name, const uint8_t *key)
{
    neph_wire_lookup_t lookup = {0};
    neph_wire_key_t found;
    neph_wire_signed_t envelope;
    neph_wire_record_t body;
    (void)snprintf(lookup.name, sizeof lookup.name, "%s", name);
    const puppet_frame *answer =
        puppet_ask(user, node, NEPH_WIRE_LOOKUP, NEPH_WIRE(lookup, &lookup));
    assert_ok((neph_result)answer->refusal.result);
    if (answer->type != NEPH_WIRE_KEY)
        return false;
    assert_ok(neph_wire_decode(NEPH_WIRE(key, &found), answer->body));
    assert_ok(neph_record_decode(&envelope, &body, found.name_record));
    return neph_id_equal(body.key, key);
}

void assert_named_everywhere(owner_scene *c, const char *name, const uint8_t *key)
{
    for (uint32_t id = 1; id <= c->n; id++)
        assert_true(user_finds(c->s.admin, c->w->nodes[id], name, key));
    assert_true(user_finds(c->s.admin, c->w->combiners[0], name, key));
}

neph_result user_signs(rogue *r, puppet *user, const uint8_t *key)
{
    assert_ok(puppet_fetch(r->s->admin, r->s->w->nodes[1]));
    neph_id_copy(r->version, neph_ledger_key_by_id(&r->s->admin->ledger, key)->version->hash);
    const neph_wire_request_t request = puppet_request(user, key, neph_span_of_text("digest"));
    rogue_carry(r, user, &request);
    rogue_order(r);
    const neph_wire_ask_partial_t question = rogue_question(r, 1, 0);
    return rogue_ask(r, 1, &question, NULL);
}

void share_control(owner_scene *c)
{
    neph_wire_document_t body = parties_next(c->s.admin->ledger.chain.head);
    parties_add_administrator(c->w->parties, &body, 1);
    body.approvals = 2;
    assert_ok(puppet_publish_document(c->s.admin, &body));
    assert_true(world_await_rotation(c->w, PUPPET_PATIENCE_MS));
}
