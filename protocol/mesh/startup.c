#include "protocol/mesh/startup.h"

/* A start waits this long, and longer only while fetching brings new items. */
#define START_MS 1500

/* A ledger of fewer items comes in a moment. */
#define LARGE_LEDGER 256

static size_t threshold(const neph_startup *startup)
{
    return startup->dialler->ledger->chain.head->body.threshold;
}

void neph_startup_synced(neph_startup *startup, uint32_t node)
{
    if (!neph_dialler_knows(startup->dialler, node))
        return;
    neph_nodes_add(&startup->settled, node);
    neph_nodes_add(&startup->synced, node);
    neph_startup_got_clients(startup, node);
}

void neph_startup_caught_up(neph_startup *startup, uint32_t node, size_t brought)
{
    if (brought >= LARGE_LEDGER)
        startup->had_large_round = true;
    else if (neph_dialler_knows(startup->dialler, node))
        neph_nodes_add(&startup->caught_up, node);
    startup->has_everything |= startup->caught_up.count > threshold(startup);
}

bool neph_startup_has_everything(const neph_startup *startup)
{
    return startup->has_everything;
}

void neph_startup_got_clients(neph_startup *startup, uint32_t node)
{
    if (neph_dialler_knows(startup->dialler, node))
        neph_nodes_add(&startup->gave_clients, node);
}

bool neph_startup_has_clients_from(const neph_startup *startup, uint32_t node)
{
    return startup->has_everything || neph_nodes_has(&startup->gave_clients, node);
}

bool neph_startup_serves_early(const neph_startup *startup)
{
    return startup->is_combiner && !(startup->over && startup->has_everything) &&
           (startup->fetched >= LARGE_LEDGER || startup->had_large_round) &&
           startup->gave_clients.count > threshold(startup);
}

void neph_startup_unreachable(neph_startup *startup, uint32_t node)
{
    neph_nodes_add(&startup->settled, node);
}

void neph_startup_extend(neph_startup *startup)
{
    const uint64_t now_ms = startup->step->now.steady_ms;
    startup->fetched++;
    if (!startup->over && now_ms < startup->begun_ms + NEPH_LONGEST_START_MS)
        startup->deadline_ms = now_ms + START_MS;
}

void neph_startup_tick(neph_startup *startup)
{
    if (startup->over)
        return;
    if (startup->begun_ms == 0) {
        startup->begun_ms = startup->step->now.steady_ms;
        startup->deadline_ms = startup->begun_ms + START_MS;
    }
    const neph_node_set others = neph_dialler_nodes(startup->dialler);
    const bool all_settled =
        neph_dialler_is_current(startup->dialler) && neph_nodes_has_all(&startup->settled, &others);
    startup->over = all_settled || neph_step_due(startup->step, startup->deadline_ms);
}

bool neph_startup_is_over(const neph_startup *startup)
{
    return startup->over;
}

neph_result neph_startup_check_in_sync(const neph_startup *startup)
{
    NEPH_REQUIRE(startup->over, NEPH_ERR_STARTING);
    if (startup->synced.count > 0 || !startup->is_combiner)
        return NEPH_OK;
    /* A combiner stores nothing, so until a node has told it, it knows nothing. */
    const neph_node_set nodes = neph_dialler_nodes(startup->dialler);
    for (size_t i = 0; i < nodes.count; i++)
        NEPH_REQUIRE(!neph_dialler_peer(startup->dialler, nodes.ids[i]), NEPH_ERR_STARTING);
    return NEPH_ERR_QUORUM;
}
