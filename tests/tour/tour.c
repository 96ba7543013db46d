#include "tests/tour/tour.h"

#include <string.h>

#include "admin/query.h"
#include "client/client.h"
#include "resharing/next_roster.h"

#define NODES 4

/* What a tour begins from. */
typedef struct beginning {
    world_disk disks[1 + NODES];
    neph_key keys[TOUR_KEYS];
    neph_buffer certificate;
    uint64_t now_ms;
} beginning;

static beginning usual, with_claim, with_schnorr_keys;

world *tour_make_world(void)
{
    return world_make(1, NODES, 1);
}

void tour_begin_empty(tour *t)
{
    *t = (tour){.w = tour_make_world()};
    t->host = t->w->administrators[0];
    t->w->combiners[0]->prefetch = false;
    bridge_start(t->host);
}

static neph_result furnish_cluster(tour *t)
{
    NEPH_TRY(tour_start_cluster(t));
    return tour_publish(
        t, (neph_wire_record_t){.kind = NEPH_WIRE_RECORD_SCHEDULE, .has_schedule = true});
}

static neph_result furnish_with_keys(tour *t, neph_buffer *certificate)
{
    NEPH_TRY(furnish_cluster(t));
    NEPH_TRY(tour_set_recovery_key(t));
    NEPH_TRY(tour_create(t, "web", &neph_p256, NEPH_USE_SIGN, &t->keys[TOUR_WEB]));
    NEPH_TRY(tour_create(t, "wallet", &neph_secp256k1, NEPH_USE_SIGN, &t->keys[TOUR_WALLET]));
    NEPH_TRY(tour_create(t, "vault", &neph_p256, NEPH_USE_AGREE, &t->keys[TOUR_VAULT]));
    for (size_t i = 0; i < TOUR_KEYS; i++)
        NEPH_TRY(tour_grant(t, &t->keys[i]));

    neph_wire_record_t limit = {
        .kind = NEPH_WIRE_RECORD_LIMIT, .has_limit = true, .limit = {1000, 60000, true}};
    neph_id_copy(limit.key, t->keys[TOUR_WEB].id);
    NEPH_TRY(tour_publish(t, limit));
    NEPH_TRY(tour_use(t, &t->keys[TOUR_WEB]));

    tour_certificate(certificate, &t->keys[TOUR_WEB]);
    neph_wire_record_t certificates = {.kind = NEPH_WIRE_RECORD_X509,
                                       .x509_chain = neph_buffer_span(certificate)};
    neph_id_copy(certificates.key, t->keys[TOUR_WEB].id);
    return tour_publish(t, certificates);
}

static neph_result furnish(tour *t)
{
    return furnish_with_keys(t, &usual.certificate);
}

static void drop_echoes(void *context, world_frame *frame)
{
    (void)context;
    frame->dropped = frame->type == NEPH_WIRE_CLAIM_ECHO;
}

/* No node hears another's ECHO, so the owner gives up and each node is left with its promise. */
static neph_result furnish_with_claim(tour *t)
{
    neph_key key;
    NEPH_TRY(furnish_with_keys(t, &with_claim.certificate));
    NEPH_TRY(tour_enrol_owner(t, "shop/"));
    NEPH_TRY(tour_open(&t->client, BRIDGE_CLIENT));
    t->w->tap = drop_echoes;
    return neph_key_create(t->client, "shop/new", NEPH_CURVE_P256, NEPH_USE_SIGN, NULL, 0, &key)
               ? NEPH_OK
               : NEPH_ERR_UNEXPECTED;
}

/* Every further curve would slow each act that moves keys, so these two have a beginning of their
 * own. They stand in the places of the keys for ECDSA. */
static neph_result furnish_with_schnorr_keys(tour *t)
{
    NEPH_TRY(furnish_cluster(t));
    NEPH_TRY(tour_create(t, "web", &neph_ed25519, NEPH_USE_SIGN_ED25519, &t->keys[TOUR_WEB]));
    NEPH_TRY(
        tour_create(t, "wallet", &neph_secp256k1, NEPH_USE_SIGN_BIP340, &t->keys[TOUR_WALLET]));
    NEPH_TRY(tour_grant(t, &t->keys[TOUR_WEB]));
    return tour_grant(t, &t->keys[TOUR_WALLET]);
}

static void play_beginning(beginning *from, neph_result (*play)(tour *t))
{
    tour t;
    tour_begin_empty(&t);
    world_start_servers(t.w);
    tour_must(&t, play(&t));
    world_run(t.w, NEPH_ROTATION_GAP_MS); /* so that an act need not wait to rotate */
    for (uint32_t id = 1; id <= NODES; id++)
        world_disk_copy(&from->disks[id], &t.w->nodes[id]->disk);
    memcpy(from->keys, t.keys, sizeof t.keys);
    from->now_ms = t.w->now_ms;
    tour_end(&t);
}

static void begin_from(tour *t, beginning *from, neph_result (*play)(tour *t))
{
    if (!from->now_ms)
        play_beginning(from, play);
    tour_begin_empty(t);
    t->w->now_ms = from->now_ms;
    memcpy(t->keys, from->keys, sizeof t->keys);
    t->certificate = neph_buffer_span(&from->certificate);
    for (uint32_t id = 1; id <= NODES; id++)
        world_disk_copy(&t->w->nodes[id]->disk, &from->disks[id]);
    /* Or they would draw again what they drew for the beginning. */
    for (size_t i = 0; i < t->w->process_count; i++)
        t->w->processes[i].generator.state ^= UINT32_MAX;
}

void tour_begin(tour *t)
{
    begin_from(t, &usual, furnish);
}

void tour_begin_with_claim(tour *t)
{
    begin_from(t, &with_claim, furnish_with_claim);
}

static void begin_with_schnorr_keys(tour *t)
{
    begin_from(t, &with_schnorr_keys, furnish_with_schnorr_keys);
}

void tour_close_clients(tour *t)
{
    neph_client_close(t->client);
    neph_client_close(t->administrator);
    t->client = t->administrator = NULL;
}

void tour_end(tour *t)
{
    tour_close_clients(t);
    world_free(t->w);
}

void tour_must(const tour *t, neph_result result)
{
    world_must(result, result == NEPH_ERR_IO ? neph_last_error() : t->error.text);
}

void tour_check_running(const tour *t)
{
    for (size_t i = 0; i < t->w->process_count; i++)
        world_must(t->w->processes[i].failure[0] ? NEPH_ERR_UNEXPECTED : NEPH_OK,
                   t->w->processes[i].failure);
}

/* The acts. */

static int count_key(void *count, const neph_key *key)
{
    *(size_t *)count += strlen(key->name) > 0;
    return 0;
}

static neph_result look_up(tour *t)
{
    static uint8_t der[NEPH_CERTIFICATES_MAX];
    size_t count = 0, size = sizeof der;
    neph_key key;
    NEPH_TRY(tour_open(&t->client, BRIDGE_CLIENT));
    const bool failed = neph_key_find(t->client, "wallet", &key) ||
                        neph_key_find_alias(t->client, (const uint8_t *)"web", 3, &key) ||
                        neph_key_get_certificates(t->client, &key, der, &size) ||
                        neph_key_list(t->client, count_key, &count);
    return failed ? NEPH_ERR_IO : count == TOUR_KEYS ? NEPH_OK : NEPH_ERR_UNKNOWN_KEY;
}

static neph_result sign(tour *t)
{
    NEPH_TRY(tour_use(t, &t->keys[TOUR_WEB]));
    return tour_use(t, &t->keys[TOUR_WALLET]);
}

static neph_result agree(tour *t)
{
    return tour_use(t, &t->keys[TOUR_VAULT]);
}

/* The nodes were starting when their first ECHO was due, so this waits for the second. Two of them
 * hear each other only once they have the name, and so answer with CLAIM_HELD. */
static void await_promised_name(tour *t)
{
    world_cut(t->w->nodes[3], t->w->nodes[4], true);
    tour_wait(t, 200);
    world_cut(t->w->nodes[3], t->w->nodes[4], false);
}

static neph_result create(tour *t)
{
    neph_key key;
    NEPH_TRY(tour_create(t, "new", &neph_ed25519, NEPH_USE_SIGN_ED25519, &key));
    await_promised_name(t);
    NEPH_TRY(tour_open(&t->client, BRIDGE_CLIENT));
    const bool failed = neph_key_find(t->client, "shop/new", &key) ||
                        neph_key_rename(t->client, &key, "shop/renamed");
    return failed ? NEPH_ERR_IO : NEPH_OK;
}

static neph_result import(tour *t)
{
    neph_key key;
    return tour_import(t, "old", &neph_p256, &key);
}

static neph_result refresh(tour *t)
{
    NEPH_TRY(tour_refresh(t, NULL));
    return tour_use(t, &t->keys[TOUR_WEB]);
}

/* A rotation comes before a refresh. It finds every kind of link open, and leaves the client on an
 * old roster. */
static neph_result rotate(tour *t)
{
    neph_key key;
    NEPH_TRY(tour_use(t, &t->keys[TOUR_WEB]));
    NEPH_REQUIRE(t->client->roster, NEPH_ERR_OLD_ROSTER);
    const uint64_t before = t->client->roster->version->header.number;
    NEPH_TRY(tour_refresh(t, "web"));
    NEPH_REQUIRE(!neph_key_find(t->client, "web", &key), NEPH_ERR_IO);
    NEPH_REQUIRE(t->client->roster && t->client->roster->version->header.number > before,
                 NEPH_ERR_OLD_ROSTER);
    return tour_use(t, &key);
}

static neph_result inspect(tour *t)
{
    neph_key key;
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(tour_session(t, &session));
    NEPH_TRY(neph_session_gather_reports(session, &t->error));
    NEPH_TRY(neph_session_find_key(session, "web", &key, &t->error));
    const neph_record *limit;
    NEPH_TRY(neph_session_read_record(session, NEPH_WIRE_RECORD_LIMIT, key.id, NULL, 0, &limit,
                                      &t->error));
    return neph_key_set_certificates(t->administrator, &key, t->certificate.data,
                                     t->certificate.size)
               ? NEPH_ERR_IO
               : NEPH_OK;
}

static neph_result destroy(tour *t)
{
    neph_wire_record_t body = {.kind = NEPH_WIRE_RECORD_STATE};
    neph_id_copy(body.key, t->keys[TOUR_VAULT].id);
    body.state = NEPH_WIRE_KEY_STATE_SUSPENDED;
    NEPH_TRY(tour_publish(t, body));
    NEPH_REQUIRE(agree(t) != NEPH_OK, NEPH_ERR_UNEXPECTED);
    body.state = NEPH_WIRE_KEY_STATE_DESTROYED;
    return tour_publish(t, body);
}

static neph_result repair(tour *t)
{
    bridge_step_out(true);
    world_crash(t->w->nodes[2], WORLD_KILL);
    world_replace_store(t->w->nodes[2], NULL);
    world_start(t->w->nodes[2]);
    bridge_step_out(false);
    tour_wait(t, 1500);
    const bool repaired = world_logged(t->w->nodes[2], "repaired: ");
    NEPH_TRY(tour_use(t, &t->keys[TOUR_WEB]));
    return repaired ? NEPH_OK : NEPH_ERR_NO_SHARE;
}

static neph_result replace(tour *t)
{
    bridge_step_out(true);
    world_start(t->w->nodes[NODES + 1]);
    bridge_step_out(false);
    NEPH_TRY(tour_replace_node(t, 1, NODES + 1));
    return tour_use(t, &t->keys[TOUR_WEB]);
}

static neph_result pin_again(tour *t)
{
    return tour_readmit(t, 2);
}

static neph_result readmit(tour *t)
{
    tour_lose_folder(t, 2);
    NEPH_TRY(pin_again(t));
    return tour_use(t, &t->keys[TOUR_WEB]);
}

static neph_result back_up(tour *t)
{
    NEPH_SCOPED_BUFFER(file);
    return tour_back_up(t, &file);
}

static neph_result catch_partial(tour *t)
{
    return tour_use_with_liar(t, &t->keys[TOUR_WEB], TOUR_WRONG_PARTIAL);
}

static neph_result catch_point(tour *t)
{
    return tour_use_with_liar(t, &t->keys[TOUR_WALLET], TOUR_WRONG_POINT);
}

static neph_result catch_mask(tour *t)
{
    return tour_use_with_liar(t, &t->keys[TOUR_WALLET], TOUR_WRONG_MASK);
}

/* The corpora name an act modulo TOUR_ACTS, so one act more changes what their inputs mean. */
const tour_act tour_acts[TOUR_ACTS] = {
    [TOUR_LOOK_UP] = {"look up", tour_begin, look_up, NULL},
    [TOUR_ROTATE] = {"rotate", tour_begin, rotate, NULL},
    {"start", tour_begin_empty, tour_start_cluster, tour_start_cluster},
    {"sign", tour_begin, sign, NULL},
    {"agree", tour_begin, agree, NULL},
    [TOUR_CREATE] = {"create", tour_begin_with_claim, create, NULL},
    {"import", tour_begin, import, NULL},
    {"refresh", tour_begin, refresh, NULL},
    {"inspect", tour_begin, inspect, NULL},
    {"destroy", tour_begin, destroy, NULL},
    {"repair", tour_begin, repair, NULL},
    {"replace", tour_begin, replace, NULL},
    {"readmit", tour_begin, readmit, pin_again},
    {"back up", tour_begin, back_up, NULL},
    {"catch a wrong partial signature", tour_begin, catch_partial, NULL},
    {"catch a wrong nonce point", tour_begin, catch_point, NULL},
    {"catch a wrong mask", tour_begin, catch_mask, NULL},
    {"sign by FROST", begin_with_schnorr_keys, sign, NULL},
};
