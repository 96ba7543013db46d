/* What a node's host gives it: sealed blobs, the rows inside them, and batches of events. */
#include <stdlib.h>
#include <string.h>

#include "node/core/sealing.h"
#include "tests/fuzz/fuzz.h"

/* No edit of a sealed or boxed blob opens. */
static void open_blob(bool boxed, neph_span edits)
{
    const uint8_t *secret = tour_recovery_secret;
    const neph_span name = neph_span_of_text("cluster"), plain = neph_span_of_text("a row");
    uint8_t public_key[NEPH_BOX_KEY_SIZE];
    seeded generator;
    seeded_init(&generator, 1);
    NEPH_SCOPED_BUFFER(blob);
    NEPH_SCOPED_BUFFER(opened);
    MUST(neph_box_public_key(public_key, secret));
    MUST(boxed ? neph_box(&blob, public_key, name, plain, &generator.random)
               : neph_seal(&blob, secret, name, plain, &generator.random));
    const neph_span edited = fuzz_edited(neph_buffer_span(&blob), edits);
    const neph_result result = (boxed ? neph_unbox : neph_unseal)(&opened, secret, name, edited);
    FUZZ_ASSERT((result == NEPH_OK) == neph_span_equal_var(edited, neph_buffer_span(&blob)));
    FUZZ_ASSERT(opened.size == (result == NEPH_OK ? plain.size : 0));
}

/* Seals the row again, as only a faulty release could have written it. */
static void edit_row(world_process *node, neph_span *script)
{
    world_row *row = &node->disk.rows[fuzz_choose(script, node->disk.count)];
    const world_row *source =
        fuzz_choose(script, 8) == 7 ? &node->disk.rows[fuzz_choose(script, node->disk.count)] : row;
    const neph_span plain = world_row_plain(source);
    const neph_span body =
        fuzz_edited(NEPH_SPAN(plain.data + 1, plain.size - 1), fuzz_bytes(script));
    NEPH_SCOPED_BUFFER(edited);
    MUST(neph_buffer_append(&edited, NEPH_SPAN(plain.data, 1)));
    MUST(neph_buffer_append(&edited, body));
    neph_buffer_truncate(&row->data, 0);
    MUST(node->platform.seal(node, row->name, neph_buffer_span(&edited), &row->data));
}

/* Such a release would have written a manifest to match. */
static void mend_manifest(world_process *node)
{
    NEPH_CLEANUP(neph_chain_free) neph_chain chain = {0};
    NEPH_CLEANUP(neph_sealing_free) neph_sealing sealing = {0};
    NEPH_SCOPED_BUFFER(actions);
    MUST(neph_chain_add(&chain, neph_buffer_span(&node->world->parties->first), NULL, NULL));
    MUST(neph_sealing_open(&sealing, &node->platform, node->party->self,
                           neph_chain_fingerprint(&chain)));
    for (const world_row *row = node->disk.rows; row < node->disk.rows + node->disk.count; row++) {
        const neph_span plain = world_row_plain(row);
        if (strcmp(row->name, NEPH_MANIFEST_ROW) != 0 && strcmp(row->name, NEPH_LINK_KEYS_ROW) != 0)
            MUST(neph_sealing_write(&sealing, &actions, row->name,
                                    NEPH_SPAN(plain.data + 1, plain.size - 1)));
    }
    neph_buffer_truncate(&actions, 0);
    MUST(neph_sealing_end(&sealing, &actions));
    neph_span batch = neph_buffer_span(&actions);
    neph_entry manifest;
    MUST(neph_batch_take(&batch, &manifest));
    neph_buffer *stored = &world_disk_find(&node->disk, NEPH_MANIFEST_ROW)->data;
    neph_buffer_truncate(stored, 0);
    MUST(neph_buffer_append(stored, manifest.data));
}

/* An enclave's host may say anything at all. */
static void step_with_edited_events(world_process *node, neph_span *script)
{
    NEPH_SCOPED_BUFFER(actions);
    for (uint64_t now_ms = node->world->now_ms; script->size > 0 && actions.size < 1 << 20;) {
        NEPH_SCOPED_BUFFER(events);
        const uint32_t kind = (uint32_t)fuzz_choose(script, 11);
        const uint64_t link = fuzz_choose(script, 12);
        const neph_span peer = NEPH_SPAN(neph_self_identity(node->world->nodes[1]->party->self),
                                         sizeof(neph_identity));
        MUST(neph_batch_append(&events, (neph_entry){kind, link, "a name", peer}));
        now_ms += 10 * fuzz_number(script, 1);
        const neph_time now = {now_ms, UINT64_MAX >> fuzz_choose(script, 64)};
        if (node->machine.step(node->machine.state, now,
                               fuzz_edited(neph_buffer_span(&events), fuzz_bytes(script)),
                               &actions) != NEPH_OK)
            return;
    }
}

void fuzz_play(neph_span *script)
{
    const size_t how = fuzz_choose(script, 8);
    if (how < 2) {
        open_blob(how, *script);
        return;
    }
    tour t;
    tour_begin_with_claim(&t);
    fuzz_isolate_fields();
    world_process *node = t.w->nodes[2];
    for (size_t edits = 0; how > 2 && edits < 4 && script->size > 0; edits++)
        edit_row(node, script);
    mend_manifest(node);
    world_start(node);
    world_run(t.w, 0);
    if (how == 2) {
        step_with_edited_events(node, script);
    } else if (!node->up) {
        FUZZ_ASSERT(strstr(node->failure, "Nothing was changed") && node->writes == 0);
    } else if (how == 7) {
        world_start_servers(t.w);
        const neph_result refreshed = tour_refresh(&t, NULL),
                          signed_ = tour_use(&t, &t.keys[TOUR_WEB]);
        (void)refreshed, (void)signed_;
        tour_check_running(&t);
    }
    tour_end(&t);
}
