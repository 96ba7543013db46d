#include "resharing/standing.h"

/* Honest nodes decline now and then, when two proposals cross. */
#define DECLINES_FORGIVEN 2

#define FIRST_AVOIDANCE_MS 2000
#define LONGEST_AVOIDANCE_MS 64000
#define BAN_MS (10 * 60 * 1000)

#define FIRST_BACKOFF_MS 40
#define LONGEST_BACKOFF_MS 5120
#define FAILURES_FORGOTTEN_MS 30000

#define RUN_SPACING_MS 10
#define RUN_BURST_MS 500

neph_standing *neph_standing_of(neph_standings *standings, uint32_t node)
{
    for (size_t i = 0; i < NEPH_COUNT(standings->nodes); i++)
        if (standings->nodes[i].node == node)
            return &standings->nodes[i];
    neph_standing *oldest = &standings->nodes[standings->added++ % NEPH_COUNT(standings->nodes)];
    *oldest = (neph_standing){.node = node};
    return oldest;
}

/* `first` after one failure, doubling with each up to `longest`. */
static uint64_t doubled(uint64_t first, uint32_t failures, uint64_t longest)
{
    for (; failures > 1 && first < longest; failures--)
        first *= 2;
    return failures ? first : 0;
}

/* The excuse outlasts the avoidance, so that nodes which saw the fault at different times agree. */
static void avoid(neph_standing *standing, uint64_t now_ms, uint64_t for_ms)
{
    if (standing->avoid_until_ms > now_ms + for_ms)
        return;
    standing->avoid_until_ms = now_ms + for_ms;
    standing->excuse_until_ms = standing->avoid_until_ms + 2 * LONGEST_AVOIDANCE_MS;
}

void neph_standing_timed_out(neph_standing *standing, uint64_t now_ms)
{
    avoid(standing, now_ms, doubled(FIRST_AVOIDANCE_MS, ++standing->faults, LONGEST_AVOIDANCE_MS));
}

void neph_standing_declined(neph_standing *standing, uint64_t now_ms)
{
    if (++standing->declines > DECLINES_FORGIVEN)
        neph_standing_timed_out(standing, now_ms);
}

void neph_standing_cheated(neph_standing *standing, uint64_t now_ms, bool ban)
{
    standing->cheated = true;
    neph_standing_timed_out(standing, now_ms);
    if (ban) {
        standing->ban_until_ms = now_ms + BAN_MS;
        avoid(standing, now_ms, BAN_MS);
    }
}

void neph_standing_certified(neph_standing *standing)
{
    standing->declines = standing->faults = 0;
    standing->avoid_until_ms = standing->ban_until_ms;
    standing->excuse_until_ms =
        standing->cheated ? standing->ban_until_ms + 2 * LONGEST_AVOIDANCE_MS : 0;
}

void neph_standing_proposal_ended(neph_standing *standing, uint64_t now_ms, bool certified)
{
    if (certified || now_ms > standing->failed_ms + FAILURES_FORGOTTEN_MS)
        standing->failures = 0;
    if (!certified) {
        standing->failures++;
        standing->failed_ms = now_ms;
    }
}

static uint64_t backoff_ms(const neph_standing *standing)
{
    return doubled(FIRST_BACKOFF_MS, standing->failures, LONGEST_BACKOFF_MS);
}

uint64_t neph_standing_next_proposal_ms(const neph_standing *own)
{
    const uint64_t rested_ms = own->failed_ms + backoff_ms(own);
    return rested_ms > own->paced_ms ? rested_ms : own->paced_ms;
}

bool neph_standing_admit_proposal(neph_standing *standing, uint64_t now_ms)
{
    if (now_ms < standing->failed_ms + backoff_ms(standing) / 2 ||
        standing->paced_ms > now_ms + RUN_BURST_MS)
        return false;
    standing->paced_ms =
        (standing->paced_ms > now_ms ? standing->paced_ms : now_ms) + RUN_SPACING_MS;
    return true;
}
