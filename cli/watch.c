#include "cli/watch.h"

#include "config/duration.h"

#define DEFAULT_PATIENCE_MS 30000
#define SHORTEST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 250

neph_result neph_call_duration(neph_call *call, const char *name, uint64_t *ms)
{
    const char *text = neph_call_option(call, name, NULL);
    if (text && neph_duration_read(ms, text, &call->error) != NEPH_OK)
        return NEPH_FAIL(&call->error, NEPH_ERR_ARGUMENT, "--%s: %s", name, call->error.text);
    return NEPH_OK;
}

neph_result neph_call_patience(neph_call *call, uint64_t *patience_ms)
{
    *patience_ms = DEFAULT_PATIENCE_MS;
    return neph_call_duration(call, "wait", patience_ms);
}

/* A report costs a node time, so the longer the work takes, the less often it is asked for one. */
void neph_watch_pause(neph_session *session, uint64_t since_ms)
{
    const uint64_t now = neph_steady_ms();
    const uint64_t pause_ms =
        neph_sooner(SHORTEST_PAUSE_MS + (now - since_ms) / 4, LONGEST_PAUSE_MS);
    for (neph_frame frame; neph_session_await(session, now + pause_ms, &frame);)
        continue;
}

typedef struct tally {
    size_t reporting, left;
    const char *stalled;
} tally;

static tally count_reports(const neph_session *session, const neph_watch *watch)
{
    const neph_wire_document_t *head = &session->ledger.chain.head->body;
    tally sum = {.stalled = "\"nephele status\" shows why"};
    for (size_t i = 0; i < head->nodes_count; i++) {
        const neph_party *party = neph_session_node(session, head->nodes[i].id);
        if (!party || !party->has_report || party->report.store_error[0] ||
            party->report.document_version < head->version)
            continue;
        const size_t left = watch->left(watch->context, &party->report);
        sum.reporting++;
        sum.left = left > sum.left ? left : sum.left;
        if (party->report.stalled[0])
            sum.stalled = party->report.stalled;
    }
    return sum;
}

neph_result neph_watch_nodes(neph_call *call, neph_session *session, const neph_watch *watch)
{
    const uint64_t started_ms = neph_steady_ms();
    uint64_t advanced_ms = started_ms;
    for (size_t least = SIZE_MAX;; neph_watch_pause(session, started_ms)) {
        NEPH_TRY(neph_session_gather_reports(session, &call->error));
        const tally now = count_reports(session, watch);
        const bool heard = now.reporting >= neph_receipts_needed(session->ledger.chain.head);
        if (heard && now.left == 0) {
            neph_progress_end();
            return NEPH_OK;
        }
        if (heard && now.left < least) {
            least = now.left;
            advanced_ms = neph_steady_ms();
        }
        neph_progress("%s: %zu", watch->what, now.left);
        if (neph_steady_ms() - advanced_ms < watch->patience_ms)
            continue;
        if (!heard)
            return NEPH_FAIL(&call->error, NEPH_ERR_TIMEOUT,
                             "only %zu nodes report; \"nephele status\" shows why", now.reporting);
        return NEPH_FAIL(&call->error, NEPH_ERR_TIMEOUT, "%s: still %zu (%s)", watch->what,
                         now.left, now.stalled);
    }
}
