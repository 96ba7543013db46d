#include "resharing/run/run.h"

#include "base/secret.h"
#include "protocol/ledger/limits.h"
#include "protocol/wire/box.h"
#include "resharing/consent.h"
#include "resharing/run/run_evidence.h"
#include "resharing/votes.h"

/* A slice of a run's keys takes about this many multiplications on P-256. A run gets one in each
 * millisecond, and more at once if it has had to wait, so that a busy node does not time out. */
#define SLICE_WORK 32
#define SLICE_MS 1
#define WAIT_FOR_EXTRA_SLICE_MS 5

_Static_assert(NEPH_VOTING + 1 == NEPH_COMPLAINT_PHASES, "a complaint names a live phase");

neph_wire_refusal_t neph_blame(neph_result result, uint32_t node)
{
    return (neph_wire_refusal_t){.result = result, .nodes = {node}, .nodes_count = node != 0};
}

bool neph_run_is_live(const neph_run *run)
{
    return run->phase < NEPH_FAILED;
}

neph_scalar *neph_run_values_from(const neph_run *run, size_t dealer)
{
    return run->values.at + dealer * run->terms.shape.keys;
}

neph_node_set neph_run_unheard(const neph_run *run)
{
    if (neph_terms_rotate(&run->terms))
        return neph_nodes_difference(&run->terms.nodes, &run->exchange.heard);
    if (neph_terms_generate(&run->terms))
        return neph_nodes_difference(&run->terms.dealers, &run->pledged);
    return (neph_node_set){0};
}

void neph_run_wipe(neph_run *run)
{
    neph_deal_free(&run->deal);
    neph_key_exchange_free(&run->exchange);
    neph_secrets_free(&run->values);
    neph_combined_keys_free(&run->combined);
    neph_secret_free(run->run_secret, NEPH_BOX_KEY_SIZE);
    run->run_secret = NULL;
    for (size_t i = 0; i < NEPH_MAX_NODES; i++) {
        neph_buffer_free(&run->commitments[i]);
        neph_buffer_free(&run->early_votes[i]);
    }
}

void neph_run_fail(neph_run *run, neph_wire_refusal_t why)
{
    if (!neph_run_is_live(run))
        return;
    run->phase = NEPH_FAILED;
    run->failure = why;
}

void neph_run_give_up(neph_run *run, neph_wire_refusal_t why)
{
    run->declines |= neph_run_is_live(run);
    neph_run_fail(run, why);
}

/* A large run, above all on P-384, gives each node real work to do between two messages. */
static uint64_t timeout_ms(const neph_run *run)
{
    const neph_feldman *shape = &run->terms.shape;
    const uint64_t points = shape->keys * (shape->t + 1) * run->terms.proposal.dealers_count;
    return NEPH_RUN_TIMEOUT_MS + points * neph_point_cost(shape->curve->id) / 4;
}

static void extend_deadline(const neph_resharing_context *context, neph_run *run)
{
    run->deadline_ms = neph_now_ms(context) + timeout_ms(run);
}

/* A third of the time-out leaves a node that is passed the proposal time to complain in its turn.
 */
static void enter_phase(const neph_resharing_context *context, neph_run *run, neph_phase phase)
{
    run->phase = phase;
    run->complain_ms = neph_now_ms(context) + timeout_ms(run) / 3;
    extend_deadline(context, run);
}

/* How many keys to work on in this step, after the first `done`, if each takes `work`
 * multiplications. It asks for the step that the next slice needs. */
static size_t next_slice(const neph_resharing_context *context, neph_run *run, size_t done,
                         size_t work)
{
    const neph_feldman *shape = &run->terms.shape;
    const uint64_t now_ms = neph_now_ms(context);
    const size_t left = shape->keys - done;
    const size_t slice = 1 + (SLICE_WORK - 1) / (work * neph_point_cost(shape->curve->id));
    if (done > 0 && !neph_step_due(context->step, run->sliced_ms + SLICE_MS))
        return 0;
    const uint64_t owed = 1 + (done > 0 ? (now_ms - run->sliced_ms) / WAIT_FOR_EXTRA_SLICE_MS : 0);
    run->sliced_ms = now_ms;
    if (owed * slice >= left)
        return left;
    neph_step_due(context->step, now_ms + SLICE_MS);
    return (size_t)owed * slice;
}

/* Our shares of some bases, which must be current still. No copy outlasts the step, since a commit
 * could not erase it. */
static neph_result gather_base_shares(neph_secrets *shares, const neph_resharing_context *context,
                                      const neph_terms *terms, size_t first, size_t count)
{
    NEPH_TRY(neph_secrets_alloc(shares, count));
    for (size_t i = 0; i < count; i++) {
        const neph_scalar *share;
        NEPH_TRY(neph_base_share(&share, context, terms, first + i));
        shares->at[i] = *share;
    }
    return NEPH_OK;
}

static neph_result keep_dealing(neph_run *run, size_t dealer, const neph_wire_dealing_t *dealing)
{
    NEPH_TRY(neph_buffer_append(&run->commitments[dealer], dealing->commitments));
    neph_nodes_add(&run->dealt, dealing->dealer);
    return NEPH_OK;
}

static neph_result keep_own_dealing(neph_run *run, neph_span encoded)
{
    const neph_feldman *shape = &run->terms.shape;
    neph_wire_dealing_t dealing;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(dealing, &dealing), encoded));
    const size_t dealer = neph_terms_dealer(&run->terms, dealing.dealer);
    NEPH_TRY(neph_dealing_receipt_make(&run->receipts[dealer], &run->terms, &dealing));
    NEPH_TRY(neph_scalars_read(shape->curve, neph_run_values_from(run, dealer), shape->keys,
                               dealing.values));
    return keep_dealing(run, dealer, &dealing);
}

static neph_result send_dealing(const neph_resharing_context *context, const neph_run *run,
                                neph_span encoded)
{
    neph_wire_dealing_t dealing;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(dealing, &dealing), encoded));
    NEPH_SCOPED_BUFFER(boxed);
    if (neph_terms_rotate(&run->terms)) {
        const neph_result result =
            neph_key_exchange_box(&boxed, &run->exchange, &dealing, context->random);
        /* A node that offered a useless key gets nothing, and the time-out is its own. */
        if (result != NEPH_OK)
            return result == NEPH_ERR_POINT ? NEPH_OK : result;
        dealing.values = neph_buffer_span(&boxed);
    }
    neph_mesh_send(context->mesh,
                   neph_link_for_run(context, run->terms.proposal.kind, dealing.recipient),
                   NEPH_WIRE_DEALING, 0, NEPH_WIRE(dealing, &dealing));
    return NEPH_OK;
}

/* Sends our deal, if we have one. A node that gets no share has then done its part. */
static neph_result deal(const neph_resharing_context *context, neph_run *run)
{
    const neph_terms *terms = &run->terms;
    const uint32_t own = neph_own_node(context);
    const neph_self *signer = neph_run_link_key(context, terms->proposal.kind);
    NEPH_REQUIRE(signer, NEPH_ERR_LINK_KEY);
    for (size_t i = 0; neph_nodes_has(&terms->dealers, own) && i < terms->participants.count; i++) {
        NEPH_SCOPED_BUFFER(dealing);
        NEPH_TRY(
            neph_deal_write(&dealing, &run->deal, terms, signer, own, i, NULL, context->random));
        NEPH_TRY(terms->participants.ids[i] == own
                     ? keep_own_dealing(run, neph_buffer_span(&dealing))
                     : send_dealing(context, run, neph_buffer_span(&dealing)));
    }
    neph_deal_free(&run->deal);
    enter_phase(context, run,
                neph_nodes_has(&terms->participants, own) ? NEPH_DEALING : NEPH_ENDED);
    return NEPH_OK;
}

static neph_result send_pledge(const neph_resharing_context *context, neph_run *run)
{
    const uint32_t own = neph_own_node(context);
    neph_wire_pledge_t pledge;
    neph_id_copy(pledge.run, run->terms.id);
    NEPH_TRY(neph_commitments_hash(pledge.hash, &run->terms, own,
                                   neph_buffer_span(&run->deal.commitments)));
    neph_nodes_add(&run->pledged, own);
    neph_send_to_nodes(context, &run->terms.participants, NEPH_WIRE_PLEDGE,
                       NEPH_WIRE(pledge, &pledge));
    return NEPH_OK;
}

/* The key dies with the run, so a later theft of the node's identity opens no recorded dealing. */
static neph_result send_run_key(const neph_resharing_context *context, neph_run *run)
{
    run->run_secret = neph_secret_alloc(NEPH_BOX_KEY_SIZE);
    NEPH_REQUIRE(run->run_secret, NEPH_ERR_MEMORY);
    NEPH_TRY(neph_random_fill(context->random, run->run_secret, NEPH_BOX_KEY_SIZE));
    neph_wire_run_key_t key;
    neph_id_copy(key.run, run->terms.id);
    NEPH_TRY(neph_box_public_key(key.key, run->run_secret));
    neph_mesh_send(context->mesh, neph_mesh_peer(context->mesh, run->link), NEPH_WIRE_RUN_KEY,
                   run->tag, NEPH_WIRE(run_key, &key));
    return NEPH_OK;
}

static neph_result begin(const neph_resharing_context *context, neph_run *run)
{
    const neph_terms *terms = &run->terms;
    if (neph_nodes_has(&terms->participants, neph_own_node(context)))
        NEPH_TRY(neph_secrets_alloc(&run->values, terms->dealers.count * terms->shape.keys));
    if (neph_terms_dealt_from_outside(terms)) {
        enter_phase(context, run, NEPH_DEALING);
        return send_run_key(context, run);
    }
    enter_phase(context, run, NEPH_PLEDGING);
    /* Before the deal, since it reseeds the generator. */
    return neph_terms_rotate(terms) ? neph_key_exchange_begin(&run->exchange, context, terms)
                                    : NEPH_OK;
}

static bool is_making_deal(const neph_resharing_context *context, const neph_run *run)
{
    return run->phase == NEPH_PLEDGING && run->deal.keys < run->terms.shape.keys &&
           neph_nodes_has(&run->terms.dealers, neph_own_node(context));
}

static neph_result make_deal(const neph_resharing_context *context, neph_run *run)
{
    const neph_terms *terms = &run->terms;
    const size_t count =
        next_slice(context, run, run->deal.keys, terms->shape.t + !terms->shape.zero);
    if (count == 0)
        return NEPH_OK;
    NEPH_SCOPED_SECRETS(constants);
    if (terms->proposal.kind == NEPH_WIRE_RUN_REDISTRIBUTE || neph_terms_rotate(terms))
        NEPH_TRY(gather_base_shares(&constants, context, terms, run->deal.keys, count));
    NEPH_TRY(neph_deal_extend(&run->deal, terms, count, constants.at, context->random));
    return neph_terms_generate(terms) && !is_making_deal(context, run) ? send_pledge(context, run)
                                                                       : NEPH_OK;
}

static neph_result take_vote(const neph_resharing_context *context, neph_run *run, uint32_t voter,
                             neph_span body)
{
    neph_wire_vote_t vote;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(vote, &vote), body));
    neph_holding *holding = neph_vault_find(context->vault, vote.hash);
    if (holding)
        return neph_votes_count(holding, voter, &vote);

    const size_t position = neph_terms_participant(&run->terms, voter);
    if (position == NEPH_NOT_LISTED)
        return NEPH_OK;
    if (run->phase == NEPH_VOTING) {
        neph_nodes_add(&run->compared, voter);
        neph_run_compare_vote(context, run, voter, &vote);
    } else if (neph_run_is_live(run) && run->early_votes[position].size == 0) {
        return neph_buffer_append(&run->early_votes[position], body);
    }
    return NEPH_OK;
}

static void take_early_votes(const neph_resharing_context *context, neph_run *run)
{
    const neph_node_set *voters = &run->terms.participants;
    for (size_t i = 0; i < voters->count; i++) {
        NEPH_SCOPED_BUFFER(vote);
        vote = run->early_votes[i];
        run->early_votes[i] = (neph_buffer){0};
        if (vote.size > 0 &&
            take_vote(context, run, voters->ids[i], neph_buffer_span(&vote)) != NEPH_OK)
            neph_log(context->step, NEPH_LOG_DEBUG, "node %u sent a bad vote", voters->ids[i]);
    }
}

static neph_span receipts_of(const neph_run *run)
{
    return NEPH_SPAN(run->receipts, run->terms.dealers.count * sizeof *run->receipts);
}

/* Whoever deals last can give this node commitments that fit its value, and yet cancel the others'
 * in one coefficient. To decline would put the blame on this node. But such commitments cannot fit
 * t + 1 nodes, so it sends a vote for nothing, and the receipts show who dealt two sets. */
static void abstain(const neph_resharing_context *context, neph_run *run)
{
    neph_wire_vote_t vote = {.receipts = receipts_of(run)};
    neph_id_copy(vote.run, run->terms.id);
    neph_send_to_nodes(context, &run->terms.participants, NEPH_WIRE_VOTE, NEPH_WIRE(vote, &vote));
    run->abstains = true;
    enter_phase(context, run, NEPH_VOTING);
    take_early_votes(context, run);
}

static bool is_combined(const neph_run *run)
{
    return run->combined.keys == run->terms.shape.keys;
}

static neph_result combine(const neph_resharing_context *context, neph_run *run)
{
    const neph_terms *terms = &run->terms;
    neph_combined_keys *made = &run->combined;
    /* To read a point and add it takes a quarter of a multiplication. */
    const size_t count =
        next_slice(context, run, made->keys, 2 + (terms->shape.t + 1) * terms->dealers.count / 4);
    if (count == 0)
        return NEPH_OK;
    NEPH_SCOPED_SECRETS(bases);
    if (terms->shape.zero)
        NEPH_TRY(gather_base_shares(&bases, context, terms, made->keys, count));
    const neph_result result = neph_dealings_combine(made, terms, count, neph_own_node(context),
                                                     run->commitments, run->values.at, bases.at);
    if (result == NEPH_OK && !is_combined(run))
        return NEPH_OK;
    if (result == NEPH_ERR_DEALING || result == NEPH_ERR_POINT)
        NEPH_TRY(neph_run_find_cheats(context, run));
    run->unchecked.count = 0;
    neph_secrets_free(&run->values);
    if (result != NEPH_OK)
        neph_combined_keys_free(made);
    if (!neph_run_is_live(run))
        return NEPH_OK;
    if (result != NEPH_ERR_POINT || !run->proposer)
        return result;
    abstain(context, run);
    return NEPH_OK;
}

static neph_result prepare(const neph_resharing_context *context, neph_run *run,
                           neph_wire_refusal_t *why)
{
    const neph_terms *terms = &run->terms;
    neph_secrets *shares = &run->combined.shares;
    for (size_t i = 0; terms->shape.zero && i < terms->shape.keys; i++)
        NEPH_REQUIRE(neph_terms_key(terms, context->ledger, i), NEPH_ERR_VERSION);
    if (neph_terms_rotate(terms))
        NEPH_TRY(neph_key_exchange_finish(&run->exchange, context->ledger, &run->terms));

    neph_version *version = NULL;
    NEPH_TRY(neph_dealings_version(&version, &run->combined, terms));
    neph_holding *holding = NULL;
    NEPH_SCOPED_BUFFER(vote);
    neph_result result = neph_consent_to_prepare(context, terms, version, why);
    if (result == NEPH_OK)
        result = neph_votes_make(&vote, context, version, shares);
    if (result == NEPH_OK)
        result = neph_vault_prepare(context->vault, &holding, version, shares, NEPH_NO_BYTES);
    if (result != NEPH_OK) {
        neph_version_free(version);
        return result;
    }
    neph_combined_keys_free(&run->combined);
    /* Our vote waits in votes.c until it is durable, with the shares and the next link key. */
    neph_key_exchange_keep(&run->exchange, context->keyring);
    holding->vote = vote;
    vote = (neph_buffer){0};
    holding->proposer = run->proposer;
    neph_id_copy(run->hash, holding->hash);
    enter_phase(context, run, NEPH_VOTING);
    take_early_votes(context, run);
    return neph_buffer_append(&holding->receipts, receipts_of(run));
}

static neph_result advance(const neph_resharing_context *context, neph_run *run,
                           uint64_t prepare_after_ms, neph_wire_refusal_t *why)
{
    const size_t dealers = run->terms.dealers.count;
    const bool rotates = neph_terms_rotate(&run->terms);
    /* The votes of a prepared version hold under its own roster, whatever has come since. */
    if (!neph_terms_rest_on(&run->terms, context->ledger) &&
        (rotates || run->phase != NEPH_VOTING)) {
        *why = neph_blame(NEPH_ERR_OLD_ROSTER, 0);
        return NEPH_ERR_OLD_ROSTER;
    }
    if (run->phase == NEPH_STARTING)
        NEPH_TRY(begin(context, run));
    if (is_making_deal(context, run))
        NEPH_TRY(make_deal(context, run));
    if (run->phase == NEPH_PLEDGING && rotates)
        NEPH_TRY(neph_key_exchange_advance(&run->exchange, context, &run->terms));
    if (run->phase == NEPH_PLEDGING && !is_making_deal(context, run) &&
        neph_run_unheard(run).count == 0)
        NEPH_TRY(deal(context, run));
    if (run->phase != NEPH_DEALING)
        return NEPH_OK;
    /* Or one dealer could hide another's cheating by keeping silent. */
    if (run->dealt.count < dealers)
        return neph_now_ms(context) >= run->complain_ms ? neph_run_find_cheats(context, run)
                                                        : NEPH_OK;
    if (!is_combined(run))
        NEPH_TRY(combine(context, run));
    if (is_combined(run) && (!run->proposer || neph_step_due(context->step, prepare_after_ms)))
        return prepare(context, run, why);
    return NEPH_OK;
}

void neph_run_advance(const neph_resharing_context *context, neph_run *run,
                      uint64_t prepare_after_ms)
{
    if (!neph_run_is_live(run))
        return;
    neph_wire_refusal_t why = neph_blame(NEPH_OK, neph_own_node(context));
    why.result = advance(context, run, prepare_after_ms, &why);
    if (why.result != NEPH_OK)
        neph_run_give_up(run, why);
}

static neph_result take_pledge(neph_run *run, uint32_t sender, neph_span body)
{
    neph_wire_pledge_t pledge;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(pledge, &pledge), body));
    const size_t dealer = neph_terms_dealer(&run->terms, sender);
    if (run->phase == NEPH_PLEDGING && dealer != NEPH_NOT_LISTED &&
        !neph_nodes_has(&run->pledged, sender)) {
        neph_id_copy(run->pledges[dealer], pledge.hash);
        neph_nodes_add(&run->pledged, sender);
    }
    return NEPH_OK;
}

static neph_result check_signature(neph_dealing_receipt *receipt,
                                   const neph_resharing_context *context, const neph_run *run,
                                   const neph_wire_dealing_t *dealing)
{
    const neph_identity *signer = NULL;
    neph_link_key dealer;
    if (neph_terms_dealt_from_outside(&run->terms)) {
        const neph_peer *administrator = neph_mesh_peer(context->mesh, run->link);
        signer = administrator ? administrator->link.peer : NULL;
    } else if (neph_link_key_find(&dealer, neph_buffer_span(&run->terms.signers),
                                  dealing->dealer)) {
        signer = &dealer.key;
    }
    NEPH_REQUIRE(signer, NEPH_ERR_CLOSED);
    NEPH_TRY(neph_dealing_receipt_make(receipt, &run->terms, dealing));
    return neph_dealing_receipt_verify(receipt, &run->terms, dealing->dealer, dealing->recipient,
                                       signer);
}

static neph_result check_dealing(const neph_resharing_context *context, neph_run *run,
                                 size_t dealer, const neph_wire_dealing_t *dealing)
{
    neph_dealing_receipt *receipt = &run->receipts[dealer];
    NEPH_TRY(check_signature(receipt, context, run, dealing));
    neph_scalar *values = neph_run_values_from(run, dealer);
    if (run->terms.shape.zero) {
        NEPH_TRY(neph_dealing_read(values, &run->terms, dealing));
        NEPH_TRY(keep_dealing(run, dealer, dealing));
        neph_nodes_add(&run->unchecked, dealing->dealer);
        return NEPH_OK;
    }
    NEPH_TRY(neph_dealing_check(values, &run->terms, dealing, run->run_secret));
    if (neph_terms_generate(&run->terms))
        NEPH_REQUIRE(neph_nodes_has(&run->pledged, dealing->dealer) &&
                         neph_id_equal(run->pledges[dealer], receipt->commitments),
                     NEPH_ERR_RUN);
    return keep_dealing(run, dealer, dealing);
}

static neph_result take_dealing(const neph_resharing_context *context, neph_run *run,
                                uint32_t sender, const neph_wire_dealing_t *dealing)
{
    const uint32_t own = neph_own_node(context);
    const size_t dealer = neph_terms_dealer(&run->terms, dealing->dealer);
    if (sender != (neph_terms_dealt_from_outside(&run->terms) ? 0 : dealing->dealer) ||
        dealing->recipient != own || run->phase > NEPH_DEALING ||
        neph_nodes_has(&run->dealt, dealing->dealer))
        return NEPH_OK;

    const neph_result result = check_dealing(context, run, dealer, dealing);
    if (result == NEPH_OK) {
        extend_deadline(context, run);
    } else if (result == NEPH_ERR_DEALING && sender) {
        return neph_run_accuse(context, run, dealing);
    } else if (result == NEPH_ERR_MEMORY || result == NEPH_ERR_CRYPTO || !sender) {
        neph_run_give_up(run, neph_blame(result, sender ? own : 0));
    }
    /* A dealing that is unsigned, or not the one pledged, proves nothing to others. It counts as
     * never sent, and its dealer will time out. */
    return NEPH_OK;
}

static neph_result take_accusation(const neph_resharing_context *context, neph_run *run,
                                   uint32_t sender, const neph_wire_dealing_t *dealing)
{
    if (neph_terms_dealt_from_outside(&run->terms) ||
        neph_terms_participant(&run->terms, dealing->recipient) == NEPH_NOT_LISTED ||
        neph_terms_participant(&run->terms, sender) == NEPH_NOT_LISTED)
        return NEPH_OK;
    neph_dealing_receipt receipt;
    NEPH_TRY(check_signature(&receipt, context, run, dealing));
    NEPH_SCOPED_SECRETS(values);
    NEPH_TRY(neph_secrets_alloc(&values, run->terms.shape.keys));
    if (neph_dealing_check(values.at, &run->terms, dealing, NULL) == NEPH_ERR_DEALING)
        return neph_run_accuse(context, run, dealing);
    return NEPH_OK;
}

static neph_result take_complaint(neph_run *run, uint32_t sender, neph_span body)
{
    neph_wire_run_complaint_t complaint;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(run_complaint, &complaint), body));
    const neph_node_set nodes = NEPH_NODES_OF(complaint.nodes);
    neph_complaints_note(&run->complaints, &run->terms.nodes, sender, complaint.phase, &nodes);
    return NEPH_OK;
}

neph_result neph_run_receive(const neph_resharing_context *context, neph_run *run, uint32_t sender,
                             const neph_frame *frame)
{
    if (frame->type == NEPH_WIRE_VOTE)
        return take_vote(context, run, sender, frame->body);
    if (!neph_run_is_live(run))
        return NEPH_OK;
    if (frame->type == NEPH_WIRE_RUN_COMPLAINT)
        return take_complaint(run, sender, frame->body);
    if (frame->type == NEPH_WIRE_PLEDGE)
        return take_pledge(run, sender, frame->body);
    if (frame->type == NEPH_WIRE_NEXT_KEY)
        return neph_terms_rotate(&run->terms)
                   ? neph_key_exchange_receive(&run->exchange, context, &run->terms, sender,
                                               frame->body)
                   : NEPH_ERR_RUN;
    /* Only a participant has room for what is dealt. */
    if (!run->values.at && frame->type == NEPH_WIRE_DEALING)
        return NEPH_OK;
    neph_wire_dealing_t dealing;
    NEPH_TRY(neph_wire_decode(NEPH_WIRE(dealing, &dealing), frame->body));
    NEPH_REQUIRE(neph_terms_dealer(&run->terms, dealing.dealer) != NEPH_NOT_LISTED, NEPH_ERR_RUN);
    if (frame->type == NEPH_WIRE_ACCUSATION)
        return take_accusation(context, run, sender, &dealing);
    NEPH_SCOPED_BUFFER(values);
    if (neph_terms_rotate(&run->terms)) {
        NEPH_TRY(neph_key_exchange_unbox(&values, &run->exchange, &dealing));
        dealing.values = neph_buffer_span(&values);
    }
    return take_dealing(context, run, sender, &dealing);
}
