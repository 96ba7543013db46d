#include "combiner/stock.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/limits.h"

/* Sizes, in slots of P-256. A node makes a batch in one go, so a large one would hold up the
 * requests behind it, while beyond REFILL_SIZE little is saved. */
#define IDLE_STOCK 8
#define MAX_STOCK 768
#define REFILL_SIZE 64
#define MAX_ORDER 128
#define MIN_STOCK 2 /* on any curve */

/* A stock holds this fraction of its demand: about 100 ms of a steady load. */
#define DEMAND_SHARE 16
#define DEMAND_HALF_LIFE_MS 1000

#define MAX_OPEN_ORDERS 8 /* for one stock */
#define UNWANTED_MS 5000
#define MAX_BACKOFF_MS 1000
#define MAX_WAITING_BACKOFF_MS 50

/* Beyond twice the usual time: when the members of an order are asked whether they are there, and
 * when their quorum is passed over although they are. */
#define PROBE_MS 50
#define STALL_MS 400

typedef struct neph_slot_batch {
    struct neph_slot_batch *next;
    neph_stock *stock;
    uint64_t number;
    uint32_t count, taken, spent;
    size_t tickets; /* out, and not yet spent */
    bool urgent;
    bool closed; /* it offers no more slots */
    uint64_t link_changes;

    /* While it is being made. */
    neph_places awaited;
    uint64_t ordered_ms, probed_ms;
    bool probe_judged, stalled;

    /* With prefetching: each slot's W, then each member's points. */
    neph_span w;
    uint8_t bytes[];
} slot_batch;

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t most(size_t a, size_t b)
{
    return a > b ? a : b;
}

static uint64_t now_ms(const neph_stocks *stocks)
{
    return stocks->roster->step->now.steady_ms;
}

size_t neph_curve_cost(const neph_curve *curve)
{
    return curve == &neph_p384 ? 32 : 1;
}

static void free_batch(slot_batch **link)
{
    slot_batch *batch = *link;
    *link = batch->next;
    batch->stock->users--;
    free(batch);
}

static void free_stock(neph_stock **stock)
{
    if (*stock)
        neph_quorum_free((*stock)->quorum);
    free(*stock);
    *stock = NULL;
}

void neph_stocks_free(neph_stocks *stocks)
{
    while (stocks->batches)
        free_batch(&stocks->batches);
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++)
        free_stock(&stocks->stocks[n]);
}

void neph_stocks_note_commit(neph_stocks *stocks)
{
    stocks->commits++;
    stocks->commit_ms = now_ms(stocks);
    for (slot_batch *batch = stocks->batches; batch; batch = batch->next)
        batch->closed = true;
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++) {
        neph_stock *stock = stocks->stocks[n];
        if (stock) {
            stock->demand = 0;
            stock->ordered = false;
            stock->retry_ms = 0;
        }
    }
}

/* Answers to orders. */

static slot_batch *find_open(const neph_stocks *stocks, const neph_peer *node, uint64_t number,
                             neph_places *place)
{
    slot_batch *batch = stocks->batches;
    while (batch && batch->number != number)
        batch = batch->next;
    if (!batch || batch->closed)
        return NULL;
    *place = neph_place_of(batch->stock->team.document, node->node) & batch->stock->team.places;
    return *place ? batch : NULL;
}

static void give_up(neph_stocks *stocks, slot_batch *batch)
{
    neph_stock *stock = batch->stock;
    batch->closed = true;
    stock->backoff_ms = least(2 * stock->backoff_ms + 1, MAX_BACKOFF_MS);
    stock->retry_ms = now_ms(stocks) + stock->backoff_ms;
}

static void blame_quorum(neph_stocks *stocks, const slot_batch *batch, const char *what)
{
    char text[NEPH_TEAM_TEXT];
    neph_error_set(&stocks->trouble, "%s %s", neph_team_text(text, batch->stock->team), what);
    neph_roster_note_failure(stocks->roster, batch->stock->team, what);
}

static void blame_member(neph_stocks *stocks, slot_batch *batch, const neph_peer *node,
                         const char *why)
{
    const neph_document *document = batch->stock->team.document;
    neph_error_set(&stocks->trouble, "node %u gives no slots: %s", node->node, why);
    neph_roster_suspect(stocks->roster, (neph_team){document, neph_place_of(document, node->node)});
    give_up(stocks, batch);
}

static size_t points_size(const slot_batch *batch)
{
    return batch->count * batch->stock->quorum->curve->point_size;
}

static uint8_t *points_of(slot_batch *batch, size_t position)
{
    return batch->bytes + batch->w.size + position * points_size(batch);
}

static void finish(neph_stocks *stocks, slot_batch *batch)
{
    neph_stock *stock = batch->stock;
    if (stocks->prefetch) {
        neph_span points[NEPH_MAX_QUORUM];
        for (size_t position = 0; position < stock->quorum->size; position++)
            points[position] = NEPH_SPAN(points_of(batch, position), points_size(batch));
        if (neph_quorum_join_points(stock->quorum, batch->bytes, points, batch->count) != NEPH_OK) {
            blame_quorum(stocks, batch, "sent nonce points that do not agree");
            give_up(stocks, batch);
            return;
        }
    }
    const uint64_t took_ms = now_ms(stocks) - batch->ordered_ms;
    stock->order_ms = (3 * stock->order_ms + least(took_ms, STALL_MS)) / 4;
    stock->backoff_ms = 0;
    stocks->trouble.text[0] = '\0';
}

void neph_stocks_on_points(neph_stocks *stocks, const neph_peer *node, uint64_t tag,
                           const neph_wire_points_t *points)
{
    neph_places place;
    slot_batch *batch = find_open(stocks, node, tag & ~NEPH_ORDER_TAG, &place);
    if (!batch || !(batch->awaited & place))
        return;
    if (stocks->prefetch) {
        if (points->points.size != points_size(batch)) {
            blame_member(stocks, batch, node, "it sent the wrong number of points");
            return;
        }
        const size_t position = (size_t)neph_quorum_position(batch->stock->quorum, node->node);
        memcpy(points_of(batch, position), points->points.data, points->points.size);
    }
    batch->awaited &= ~place;
    if (!batch->awaited)
        finish(stocks, batch);
}

void neph_stocks_on_refusal(neph_stocks *stocks, const neph_peer *node, uint64_t tag,
                            const neph_wire_refusal_t *refusal)
{
    neph_places place;
    slot_batch *batch = find_open(stocks, node, tag & ~NEPH_ORDER_TAG, &place);
    if (!batch || !(batch->awaited & place))
        return;
    neph_team accused = {batch->stock->team.document, 0};
    for (size_t n = 0; n < refusal->nodes_count; n++)
        accused.places |= neph_place_of(accused.document, refusal->nodes[n]);
    accused.places &= batch->stock->team.places & ~place;
    if (!accused.places) {
        blame_member(stocks, batch, node,
                     refusal->text[0] ? refusal->text : neph_result_text(refusal->result));
        return;
    }
    /* It is one node's word against another's, so it counts against the whole quorum. */
    char text[NEPH_TEAM_TEXT];
    neph_error what;
    neph_error_set(&what, "cannot make slots: node %u says that it does not hear from %s",
                   node->node, neph_team_text(text, accused));
    blame_quorum(stocks, batch, what.text);
    give_up(stocks, batch);
}

void neph_stocks_on_release(neph_stocks *stocks, const neph_peer *node, uint64_t batch_number)
{
    /* A commit would have closed the batch already, as its certificate comes first. */
    neph_places place;
    slot_batch *batch = find_open(stocks, node, batch_number, &place);
    if (batch)
        blame_member(stocks, batch, node, "it dropped a batch");
}

/* Review. */

/* While one member's masks are missing nobody answers the order, so silence accuses nobody. A
 * question that each can refuse by itself shows who is there. */
static void watch_order(neph_stocks *stocks, slot_batch *batch)
{
    neph_roster *roster = stocks->roster;
    const neph_team team = batch->stock->team;
    const uint64_t usual_ms = batch->ordered_ms + 2 * batch->stock->order_ms;
    if (!batch->probed_ms) {
        if (!neph_step_due(roster->step, usual_ms + PROBE_MS))
            return;
        const neph_wire_ask_points_t probe = {.batch = stocks->next_batch++, .count = 1};
        neph_roster_send(roster, team, NEPH_WIRE_ASK_POINTS, NEPH_ORDER_TAG | probe.batch,
                         NEPH_WIRE(ask_points, &probe));
        batch->probed_ms = now_ms(stocks);
    }
    const uint64_t waited_ms = now_ms(stocks) - batch->probed_ms;
    if (!batch->probe_judged &&
        neph_step_due(roster->step, batch->probed_ms + neph_roster_patience_ms(roster, team))) {
        const neph_places there = neph_roster_heard(roster, team, waited_ms);
        batch->probe_judged = there != 0;
        if (there)
            neph_roster_note_late(roster, neph_team_among(team, ~there), waited_ms);
    }
    if (batch->probe_judged && !batch->stalled &&
        neph_step_due(roster->step, usual_ms + STALL_MS)) {
        batch->stalled = true;
        blame_quorum(stocks, batch, "are slow to make slots");
    }
    if (neph_step_due(roster->step, batch->ordered_ms + NEPH_BATCH_TIMEOUT_MS + STALL_MS))
        give_up(stocks, batch);
}

static bool is_unwanted(const neph_stocks *stocks, const neph_stock *stock)
{
    return now_ms(stocks) >= stock->wanted_ms + UNWANTED_MS;
}

/* Frees the batches that are of no more use, and has the nodes free what they still hold of them.
 */
static void sweep(neph_stocks *stocks)
{
    for (slot_batch **link = &stocks->batches; *link;) {
        const slot_batch *batch = *link;
        if (!batch->closed || batch->tickets > 0) {
            link = &(*link)->next;
            continue;
        }
        const neph_wire_release_t release = {.batch = batch->number};
        if (batch->spent < batch->count)
            neph_roster_send(stocks->roster, batch->stock->team, NEPH_WIRE_RELEASE, 0,
                             NEPH_WIRE(release, &release));
        free_batch(link);
    }
}

void neph_stocks_review(neph_stocks *stocks)
{
    for (slot_batch *batch = stocks->batches; batch; batch = batch->next) {
        if (is_unwanted(stocks, batch->stock) ||
            !neph_roster_intact(stocks->roster, batch->stock->team, batch->link_changes))
            batch->closed = true;
        if (!batch->closed && batch->awaited)
            watch_order(stocks, batch);
    }
    const bool halve = now_ms(stocks) >= stocks->halved_ms + DEMAND_HALF_LIFE_MS;
    if (halve)
        stocks->halved_ms = now_ms(stocks);
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++) {
        neph_stock *stock = stocks->stocks[n];
        if (stock && stock->users == 0 && is_unwanted(stocks, stock))
            free_stock(&stocks->stocks[n]);
        else if (stock && halve)
            stock->demand /= 2;
    }
}

/* Taking. */

/* Closes the batches of the stock that has gone unwanted for longest, to make room for another. */
static void evict(neph_stocks *stocks)
{
    const neph_stock *idlest = NULL;
    for (const slot_batch *batch = stocks->batches; batch; batch = batch->next)
        if (!batch->closed && batch->stock->waiting == 0 &&
            (!idlest || batch->stock->wanted_ms < idlest->wanted_ms))
            idlest = batch->stock;
    for (slot_batch *batch = stocks->batches; batch && idlest; batch = batch->next)
        batch->closed |= batch->stock == idlest;
    sweep(stocks);
}

static neph_stock **find_room(neph_stocks *stocks)
{
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++)
        if (!stocks->stocks[n])
            return &stocks->stocks[n];
    evict(stocks);
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++)
        if (stocks->stocks[n]->users == 0 && stocks->stocks[n]->waiting == 0) {
            free_stock(&stocks->stocks[n]);
            return &stocks->stocks[n];
        }
    return NULL;
}

static neph_stock *open_stock(neph_stocks *stocks, const neph_curve *curve, neph_team team)
{
    neph_stock **room = find_room(stocks);
    if (!room || !(*room = calloc(1, sizeof **room)))
        return NULL;
    uint32_t ids[NEPH_MAX_NODES];
    const size_t count = neph_team_ids(team, ids);
    neph_quorum *quorum;
    if (neph_quorum_new(&quorum, curve, team.document->body.threshold, ids, count) == NEPH_OK)
        **room = (neph_stock){.team = team, .quorum = quorum};
    else
        free_stock(room);
    return *room;
}

neph_stock *neph_stocks_want(neph_stocks *stocks, const neph_curve *curve, neph_team quorum)
{
    neph_stock *found = NULL;
    for (size_t n = 0; n < NEPH_MAX_STOCKS && !found; n++) {
        neph_stock *stock = stocks->stocks[n];
        if (stock && stock->quorum->curve == curve && neph_team_equal(stock->team, quorum))
            found = stock;
    }
    if (!found)
        found = open_stock(stocks, curve, quorum);
    if (found) {
        found->wanted = true;
        found->wanted_ms = now_ms(stocks);
    }
    return found;
}

bool neph_stocks_take(neph_stocks *stocks, neph_stock *stock, neph_ticket *ticket)
{
    slot_batch *batch = stocks->batches;
    while (batch && (batch->stock != stock || batch->closed || batch->awaited))
        batch = batch->next;
    if (!batch) {
        stock->waiting++;
        return false;
    }
    *ticket = (neph_ticket){.stock = stock,
                            .batch_number = batch->number,
                            .slot = batch->taken++,
                            .commits = stocks->commits,
                            .link_changes = stocks->roster->link_changes,
                            .batch = batch};
    batch->closed = batch->taken == batch->count;
    batch->tickets++;
    stock->users++;
    stock->demand++;
    return true;
}

neph_span neph_ticket_w(const neph_ticket *ticket)
{
    const neph_span w = ticket->batch->w;
    return w.size ? neph_span_item(w, ticket->slot, neph_quorum_w_size(ticket->stock->quorum))
                  : NEPH_NO_BYTES;
}

void neph_ticket_spend(neph_ticket *ticket)
{
    ticket->batch->spent++;
    ticket->batch->tickets--;
    ticket->batch = NULL;
}

void neph_ticket_return(neph_ticket *ticket)
{
    if (ticket->batch)
        ticket->batch->tickets--;
    ticket->stock->users--;
    *ticket = (neph_ticket){0};
}

/* Ordering. */

/* The limits are each node's, but holding all stocks together to them is simpler, and enough. */
static bool has_room(const neph_stocks *stocks, size_t count)
{
    size_t batches = 1, slots = count;
    for (const slot_batch *batch = stocks->batches; batch; batch = batch->next) {
        batches++;
        slots += batch->count;
    }
    return batches <= NEPH_MAX_LINK_BATCHES && slots <= NEPH_MAX_LINK_SLOTS;
}

static bool place_order(neph_stocks *stocks, neph_stock *stock, size_t count, bool urgent)
{
    const neph_quorum *quorum = stock->quorum;
    const size_t prefetched = stocks->prefetch ? count : 0;
    const size_t w_size = prefetched * neph_quorum_w_size(quorum);
    if (!has_room(stocks, count) && stock->waiting > 0)
        evict(stocks);
    if (!has_room(stocks, count))
        return false;
    slot_batch *batch =
        malloc(sizeof *batch + w_size + prefetched * quorum->size * quorum->curve->point_size);
    if (!batch)
        return false;
    *batch = (slot_batch){.stock = stock,
                          .number = stocks->next_batch++,
                          .count = (uint32_t)count,
                          .urgent = urgent,
                          .link_changes = stocks->roster->link_changes,
                          .awaited = stock->team.places,
                          .ordered_ms = now_ms(stocks)};
    batch->w = NEPH_SPAN(batch->bytes, w_size);
    slot_batch **last = &stocks->batches;
    while (*last)
        last = &(*last)->next;
    *last = batch;
    stock->users++;
    stock->ordered = true;

    neph_wire_order_t order = {.batch = batch->number,
                               .curve = quorum->curve->id,
                               .count = batch->count,
                               .with_points = stocks->prefetch,
                               .urgent = urgent};
    neph_id_copy(order.document, stock->team.document->hash);
    order.quorum_count = (pb_size_t)neph_team_ids(stock->team, order.quorum);
    neph_roster_send(stocks->roster, stock->team, NEPH_WIRE_ORDER, NEPH_ORDER_TAG | batch->number,
                     NEPH_WIRE(order, &order));
    watch_order(stocks, batch);
    return true;
}

/* The slots to have ready or on order, beyond those that requests wait for. */
static size_t reserve(const neph_stocks *stocks, const neph_stock *stock)
{
    const size_t cost = neph_curve_cost(stock->quorum->curve);
    const bool settled = now_ms(stocks) >= stocks->commit_ms + NEPH_SETTLED_MS;
    const size_t idle = most(settled ? IDLE_STOCK / cost : 0, MIN_STOCK);
    return least(idle + stock->demand / DEMAND_SHARE, MAX_STOCK / cost);
}

static bool is_backing_off(const neph_stocks *stocks, const neph_stock *stock)
{
    const uint64_t spared_ms = stock->waiting > 0 && stock->backoff_ms > MAX_WAITING_BACKOFF_MS
                                   ? stock->backoff_ms - MAX_WAITING_BACKOFF_MS
                                   : 0;
    return stock->retry_ms > spared_ms &&
           !neph_step_due(stocks->roster->step, stock->retry_ms - spared_ms);
}

static void replenish(neph_stocks *stocks, neph_stock *stock)
{
    size_t have = 0, orders = 0;
    for (const slot_batch *batch = stocks->batches; batch; batch = batch->next)
        if (batch->stock == stock && !batch->closed) {
            have += batch->count - batch->taken;
            orders += batch->awaited != 0;
        }
    /* Nodes hold back their next refresh for the first batch after a commit, so it covers only the
     * requests that wait. */
    const bool urgent = !stock->ordered && stock->waiting > 0;
    const size_t cost = neph_curve_cost(stock->quorum->curve);
    const size_t spare = urgent ? 0 : reserve(stocks, stock);
    const size_t want = stock->waiting + spare;
    const size_t refill = most(least(spare / 2, REFILL_SIZE / cost), 1);
    for (; orders < MAX_OPEN_ORDERS && (have < stock->waiting || have + refill <= want); orders++) {
        const size_t count = least(want - have, MAX_ORDER / cost);
        if (is_backing_off(stocks, stock) || !place_order(stocks, stock, count, urgent))
            return;
        have += count;
    }
}

void neph_stocks_replenish(neph_stocks *stocks)
{
    /* What is left of an urgent batch was for requests that have ended, and holds up the nodes. */
    for (slot_batch *batch = stocks->batches; batch; batch = batch->next)
        batch->closed |= batch->urgent && !batch->awaited;
    sweep(stocks);
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++)
        if (stocks->stocks[n] && stocks->stocks[n]->wanted)
            replenish(stocks, stocks->stocks[n]);
    for (size_t n = 0; n < NEPH_MAX_STOCKS; n++)
        if (stocks->stocks[n]) {
            stocks->stocks[n]->wanted = false;
            stocks->stocks[n]->waiting = 0;
        }
}
