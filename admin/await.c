#include "admin/await.h"

#include "admin/query.h"
#include "protocol/mesh/peer.h"

#define SHORTEST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 250

/* A report costs a node time, so the longer the work takes, the less often it is asked for one. */
void neph_session_back_off(neph_session *session, uint64_t since_ms)
{
    const uint64_t now = neph_steady_ms();
    const uint64_t pause_ms =
        neph_sooner(SHORTEST_PAUSE_MS + (now - since_ms) / 4, LONGEST_PAUSE_MS);
    neph_session_idle(session, now + pause_ms);
}

typedef struct tally {
    size_t reporting, left;
    bool starting; /* a node that has work left */
    const char *stalled;
} tally;

static tally count_reports(const neph_session *session, const neph_work *work)
{
    const neph_wire_document_t *head = &session->ledger.chain.head->body;
    tally sum = {.stalled = "\"nephele status\" shows why"};
    for (size_t i = 0; i < head->nodes_count; i++) {
        const neph_party *party = neph_session_node(session, head->nodes[i].id);
        if (!party || !party->has_report || party->report.store_error[0] ||
            party->report.document_version < head->version)
            continue;
        const size_t left = work->left(work->context, &party->report);
        sum.reporting++;
        sum.left = left > sum.left ? left : sum.left;
        sum.starting |= left > 0 && party->report.starting;
        if (party->report.stalled[0])
            sum.stalled = party->report.stalled;
    }
    return sum;
}

neph_result neph_session_await_work(neph_session *session, const neph_work *work, neph_error *error)
{
    const uint64_t started_ms = neph_steady_ms();
    uint64_t advanced_ms = started_ms;
    for (size_t least = SIZE_MAX;; neph_session_back_off(session, started_ms)) {
        NEPH_TRY(neph_session_gather_reports(session, error));
        const tally now = count_reports(session, work);
        const bool heard = now.reporting >= neph_receipts_needed(session->ledger.chain.head);
        if (heard && now.left == 0)
            return NEPH_OK;
        if (heard && now.left < least) {
            least = now.left;
            advanced_ms = neph_steady_ms();
        }
        /* A node begins its work once it has fetched the ledger, which takes long with many keys.
         * One that says so for longer than a start lasts is lying, or keeps restarting. */
        if (now.starting && neph_steady_ms() - started_ms < NEPH_LONGEST_START_MS)
            advanced_ms = neph_steady_ms();
        neph_session_progress(session, work->what, now.left, 0);
        if (neph_steady_ms() - advanced_ms < work->stall_ms)
            continue;
        if (!heard)
            return NEPH_FAIL(error, NEPH_ERR_TIMEOUT,
                             "only %zu nodes report; \"nephele status\" shows why", now.reporting);
        return NEPH_FAIL(error, NEPH_ERR_TIMEOUT, "%s: still %zu (%s)", work->what, now.left,
                         now.stalled);
    }
}
