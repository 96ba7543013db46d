/* What must hold while the liars go on, once nothing else is wrong: requests are answered, keys are
 * refreshed, and every honest node keeps getting its shares and new link keys. */
#include <malloc.h>

#include "tests/sim/sim.h"

#define SIEGE_MS 50000
#define POLL_MS 20

/* Each liar may cost a few time-outs before all its disputes are known. */
#define LONGEST_WAIT_MS(t) (10000 + 10000 * (uint64_t)(t))
#define LEAST_PERCENT_ANSWERED 50

/* Of a node that holds at most SIM_MAX_KEYS keys. */
#define MOST_ROWS 150
#define MOST_STORED_BYTES (512 * 1024)
#define MOST_HEAP_BYTES (2 * 1024 * 1024)

/* Something that must happen again and again. */
typedef struct recurring {
    uint64_t mark, seen_ms;
} recurring;

static void expect(sim *s, recurring *event, uint64_t mark, const char *what, uint32_t node)
{
    if (event->seen_ms == 0 || mark != event->mark)
        *event = (recurring){mark, s->w->now_ms};
    const uint64_t waited_ms = s->w->now_ms - event->seen_ms;
    if (waited_ms > s->totals.longest_wait_ms)
        s->totals.longest_wait_ms = waited_ms;
    if (waited_ms > LONGEST_WAIT_MS(sim_head(s)->body.threshold))
        sim_fail(s, node ? "among liars, %s node %u for too long" : "among liars, %s for too long",
                 what, node);
}

static void check_answers(sim *s, uint64_t asked, uint64_t answered)
{
    if (100 * answered < LEAST_PERCENT_ANSWERED * asked)
        sim_fail(s, "among liars, only %u of %u requests were answered", (unsigned)answered,
                 (unsigned)asked);
}

void sim_hold_out(sim *s)
{
    const sim_nodes honest = sim_members(sim_head(s)) & ~s->liars;
    const uint8_t *key = s->keys[0].id;
    const neph_wire_schedule_t schedule = {.interval_ms = sim_roll(s, 500, 1500) *
                                                          sim_head(s)->body.threshold};
    MUST(puppet_set_schedule(s->admin, schedule));
    MUST(puppet_grant(s->admin, s->client->process, key, true));
    sim_tell(s, "the siege begins");
    s->totals.sieges++;
    s->besieged = true;
    s->request_gap_ms = 250;

    recurring signed_for = {0}, refreshed = {0};
    recurring current[1 + SIM_MAX_NODE] = {{0}}, rotated[1 + SIM_MAX_NODE] = {{0}};
    const uint64_t asked = s->totals.siege_requests, answered = s->totals.siege_answers;
    for (const uint64_t end_ms = s->w->now_ms + SIEGE_MS; s->w->now_ms < end_ms;) {
        world_run(s->w, POLL_MS);
        expect(s, &signed_for, s->totals.signatures, "no request is answered", 0);
        expect(s, &refreshed, sim_newest(s, key)->header.number, "no refresh succeeds", 0);
        for (uint32_t id = 1; id <= SIM_MAX_NODE; id++) {
            if (!(honest & SIM_NODE(id)))
                continue;
            expect(s, &current[id], sim_share(s, id, key) ? s->w->now_ms : 0,
                   "no current share reaches", id);
            expect(s, &rotated[id], s->keyrings[id].certified.number, "no new link key reaches",
                   id);
        }
    }
    s->request_gap_ms = 0;
    world_run(s->w, 2000);
    check_answers(s, s->totals.siege_requests - asked, s->totals.siege_answers - answered);
    s->besieged = false;
}

void sim_check_store(sim *s, const world_process *node)
{
    size_t bytes = 0;
    for (size_t i = 0; i < node->disk.count; i++)
        bytes += node->disk.rows[i].data.size;
    if (node->disk.count > MOST_ROWS || bytes > MOST_STORED_BYTES)
        sim_fail(s, "%s stores %zu bytes in %zu rows", node->name, bytes, node->disk.count);
}

static size_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

void sim_weigh_and_kill(sim *s, world_process *node)
{
    const size_t before = heap_bytes();
    world_crash(node, WORLD_KILL);
    if (before > heap_bytes() + MOST_HEAP_BYTES)
        sim_fail(s, "%s held %zu bytes of memory", node->name, before - heap_bytes());
}
