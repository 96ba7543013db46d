/* A client that keeps asking for signatures and waits for none. Any request may fail. What it is
 * given must be right, unless a node lies and it may still complain; and nothing must be given for
 * a revoked key. It also complains of some signatures that are right. */
#include "tests/sim/sim.h"

/* Its tag is one more than its index. */
typedef struct request {
    size_t key;
    uint8_t digest[32];
    bool barred; /* the key was, when it was made */
    bool in_siege;
    size_t combiner;
    uint64_t complaint;
} request;

static request *request_of(sim *s, uint64_t tag)
{
    return (request *)s->requests.data + (tag - 1);
}

static void send_request(sim *s, uint64_t tag)
{
    const request *asked = request_of(s, tag);
    NEPH_SCOPED_BUFFER(storage);
    neph_wire_request_t body =
        puppet_request(s->client, s->keys[asked->key].id, NEPH_SPAN_OF(asked->digest));
    body.scheme = puppet_signing_scheme(&s->truth, body.key);
    neph_wire_envelope_t sign = puppet_authorise(s->client, &body, &storage);
    sign.complaint = asked->complaint;
    puppet_send(s->client, s->w->combiners[asked->combiner], NEPH_WIRE_REQUEST, tag,
                NEPH_WIRE(envelope, &sign));
}

static void ask(sim *s)
{
    request asked = {.key = s->besieged ? 0 : sim_roll(s, 0, s->key_count - 1)};
    asked.in_siege = s->besieged;
    s->totals.siege_requests += asked.in_siege;
    asked.barred = s->keys[asked.key].barred;
    asked.combiner = sim_chance(s, 20);
    seeded_fill(&s->dice, asked.digest, sizeof asked.digest);
    MUST(neph_buffer_append(&s->requests, NEPH_SPAN(&asked, sizeof asked)));
    send_request(s, s->requests.size / sizeof asked);
}

static void complain(sim *s)
{
    for (size_t n = 0; n < s->complaints.size / sizeof(uint64_t); n++)
        send_request(s, ((const uint64_t *)s->complaints.data)[n]);
    neph_buffer_free(&s->complaints);
}

void sim_load_tick(sim *s)
{
    complain(s);
    if (s->request_gap_ms == 0 || s->key_count == 0 || s->w->now_ms < s->request_ms)
        return;
    s->request_ms = s->w->now_ms + sim_roll(s, 1, 2 * s->request_gap_ms);
    puppet_forget(s->client);
    for (uint64_t count = sim_chance(s, 5) ? 6 : 1; count > 0; count--)
        ask(s);
}

/* The library would ask again with the new roster, so such a request does not count. */
void sim_load_refused(sim *s, const world_frame *frame)
{
    SIM_DECODE(refusal, frame);
    const bool is_behind = refusal.result == NEPH_ERR_OLD_ROSTER;
    if (frame->tag == 0 || !s->besieged || !request_of(s, frame->tag)->in_siege)
        return;
    s->totals.siege_requests -= is_behind;
    if (!is_behind)
        sim_tell(s, "a request is refused: %s", neph_result_text(refusal.result));
}

void sim_load_answered(sim *s, const world_frame *frame)
{
    if (frame->tag == 0 || frame->tag > s->requests.size / sizeof(request))
        sim_fail(s, "%s sent a signature that nobody asked for", frame->from->name);
    request *asked = request_of(s, frame->tag);
    const bool is_counted = asked->in_siege && s->besieged;
    const sim_key *key = &s->keys[asked->key];
    const neph_span body = neph_buffer_span(&frame->body);
    if (asked->barred)
        sim_fail(s, "key %zu signed after its revocation was acknowledged", asked->key);
    const bool right =
        puppet_verify(&s->truth, key->id, NEPH_SPAN_OF(asked->digest), body) == NEPH_OK;
    const uint64_t serial = puppet_serial(body);
    if (serial && asked->complaint)
        sim_fail(s, "%s did not verify a signature after a complaint", frame->from->name);
    if (!right && (!serial || !(s->liars | s->ever_stolen)))
        sim_fail(s, "%s released a signature that does not verify", frame->from->name);
    if (serial && (!right || sim_chance(s, 3))) {
        asked->complaint = serial;
        s->totals.siege_requests += right && is_counted;
        MUST(neph_buffer_append(&s->complaints, NEPH_SPAN(&frame->tag, sizeof frame->tag)));
    }
    if (!right)
        return;

    neph_wire_outcome_t outcome;
    MUST(neph_wire_decode(NEPH_WIRE(outcome, &outcome), body));
    sim_check_unique(s, "one r in two signatures", 0,
                     NEPH_SPAN(outcome.signature.data, outcome.signature.size / 2));
    s->totals.signatures++;
    s->totals.siege_answers += is_counted;
}
