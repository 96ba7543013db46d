#include "tests/support/bare_mesh.h"

#include <stdlib.h>

#include "tests/support/world_private.h"

static void joined(void *context, neph_peer *peer)
{
    (void)peer;
    ((bare_mesh *)context)->peers++;
}

static void left(void *context, neph_peer *peer)
{
    (void)peer;
    ((bare_mesh *)context)->peers--;
}

static void renewed(void *context, neph_peer *peer)
{
    (void)peer;
    ((bare_mesh *)context)->renewals++;
}

static void refused(void *context, uint32_t node, const char *address)
{
    (void)node, (void)address;
    ((bare_mesh *)context)->refusals++;
}

static const neph_self *link_key(void *context, neph_span *late_roster)
{
    const bare_mesh *b = context;
    neph_link_key expected;
    *late_roster = b->late_roster;
    if (b->insisted)
        return b->insisted;
    return neph_roster_expects(&expected, b->ledger.roster, &b->ledger.chain,
                               neph_mesh_own_node(b->mesh))
               ? dealer_find_key(b->dealer, &expected.key, b->keys_known)
               : NULL;
}

static neph_result published(void *context, neph_peer *peer, uint64_t tag, const uint8_t *hash)
{
    const bare_mesh *b = context;
    uint8_t signature[NEPH_IDENTITY_SIGNATURE_SIZE];
    neph_wire_receipt_t receipt = {0};
    if (b->process->node)
        NEPH_TRY(neph_mesh_receipt(b->mesh, &receipt, signature, hash));
    neph_mesh_send(b->mesh, peer, NEPH_WIRE_RECEIPT, tag, NEPH_WIRE(receipt, &receipt));
    return NEPH_OK;
}

static neph_result take_note(void *context, neph_peer *peer, const neph_frame *frame)
{
    bare_mesh *b = context;
    b->notes++;
    b->outdated_notes += peer->outdated;
    b->last_note = frame->tag;
    return NEPH_OK;
}

static neph_result give_report(void *context, neph_peer *peer, const neph_frame *frame)
{
    const bare_mesh *b = context;
    neph_wire_report_t report;
    neph_mesh_report(b->mesh, &report);
    if (b->amend_report)
        b->amend_report(&report);
    neph_mesh_send(b->mesh, peer, NEPH_WIRE_REPORT, frame->tag, NEPH_WIRE(report, &report));
    return NEPH_OK;
}

static const neph_route routes[] = {
    {BARE_NOTE, NEPH_MESH_DAEMONS | NEPH_MESH_USERS, take_note, true},
    {NEPH_WIRE_ASK_REPORT, NEPH_ADMINISTRATOR, give_report, false}};

static neph_result step(void *state, neph_time now, neph_span events, neph_buffer *actions)
{
    bare_mesh *b = state;
    neph_step_begin(&b->step, now, actions);
    NEPH_TRY(neph_buffer_append(actions, neph_buffer_span(&b->early_actions)));
    neph_buffer_free(&b->early_actions);
    for (neph_entry event; events.size > 0; neph_mesh_event(b->mesh, &event))
        NEPH_TRY(neph_batch_take(&events, &event));
    neph_mesh_tick(b->mesh);
    neph_mesh_flush(b->mesh);
    return neph_step_end(&b->step);
}

static void release(void *state)
{
    bare_mesh *b = state;
    neph_mesh_free(b->mesh);
    world_must(b->peers == 0 ? NEPH_OK : NEPH_ERR_UNEXPECTED, "every peer that joined has left");
    neph_ledger_free(&b->ledger);
    neph_buffer_free(&b->early_actions);
    free(b);
}

bare_mesh *bare_mesh_start(world_process *process, const dealer *d)
{
    bare_mesh *b = world_allocate(sizeof *b);
    b->process = process;
    b->dealer = d;
    b->keys_known = SIZE_MAX;
    const neph_roster *added;
    for (size_t i = 0; i < d->ledger.chain.count; i++)
        MUST(neph_ledger_add_document(
            &b->ledger, neph_buffer_span(&d->ledger.chain.documents[i]->encoded), NULL, NULL));
    if (d->ledger.roster)
        MUST(neph_ledger_restore_roster(&b->ledger, neph_buffer_span(&d->ledger.roster->encoded),
                                        &added));
    const neph_mesh_owner owner = {.context = b,
                                   .routes = routes,
                                   .route_count = NEPH_COUNT(routes),
                                   .peer_joined = joined,
                                   .peer_left = left,
                                   .published = published,
                                   .is_combiner = !process->node,
                                   .link_key = link_key,
                                   .peer_renewed = renewed,
                                   .link_key_refused = refused};
    MUST(neph_mesh_create(&b->mesh, process->party->self, world_channels(process), &b->ledger,
                          &b->step, &owner));
    world_start_machine(process, (neph_machine){b, step, release});
    return b;
}

neph_mesh *bare_mesh_enter(bare_mesh *b)
{
    b->step.actions = &b->early_actions;
    b->process->wake_ms = 0;
    return b->mesh;
}

void bare_mesh_add_roster(bare_mesh *b, const neph_roster *roster)
{
    const neph_roster *added;
    MUST(neph_ledger_add_roster(&b->ledger, neph_buffer_span(&roster->encoded), &added));
    neph_mesh_spread_roster(bare_mesh_enter(b));
}
