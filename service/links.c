#include "service/links_private.h"

#include <stdlib.h>
#include <string.h>

#include "service/log.h"

#define MOST_QUEUED_ON_LINK (16 * 1024 * 1024)
#define MOST_QUEUED (128 * 1024 * 1024)
#define MOST_DRAINING 64
#define DRAIN_MS 3000
#define SWEEP_MS 250
#define STALL_MS 30000
#define KEEPALIVE_S 60

typedef struct queued_write {
    uv_write_t request;
    size_t size;
    char bytes[];
} queued_write;

static uv_stream_t *stream(tcp_link *link)
{
    return (uv_stream_t *)&link->socket;
}

static void tell(const tcp_link *link, neph_entry_kind kind, const char *name, neph_span data)
{
    const neph_links_owner *owner = &link->links->owner;
    owner->event(owner->context, (neph_entry){kind, link->number, name, data});
}

/* The low byte comes first, to spread links over the table's buckets. */
static void make_key(uint8_t key[NEPH_HASH_SIZE], uint64_t number)
{
    memset(key, 0, NEPH_HASH_SIZE);
    key[0] = (uint8_t)(number >> 1);
    neph_integer_write(key + 1, 8, number);
}

static tcp_link *find(const neph_links *links, uint64_t number)
{
    uint8_t key[NEPH_HASH_SIZE];
    make_key(key, number);
    return neph_table_find(&links->table, key);
}

tcp_link *neph_tcp_link_create(neph_links *links, uint64_t number)
{
    tcp_link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (tcp_link){.number = number, .links = links, .phase = TCP_LINK_RESOLVING};
    make_key(link->key, number);
    if (neph_table_insert(&links->table, link) == NEPH_OK)
        return link;
    free(link);
    return NULL;
}

void neph_tcp_link_free(tcp_link *link)
{
    neph_table_remove(&link->links->table, link->key);
    uv_freeaddrinfo(link->addresses);
    free(link);
}

void neph_tcp_link_make_socket(tcp_link *link)
{
    uv_tcp_init(link->links->loop, &link->socket);
    link->socket.data = link;
    link->phase = TCP_LINK_DIALLING;
}

/* The kernel ends a link that stalls, or whose far end has vanished while it was idle. */
void neph_tcp_tune(uv_tcp_t *socket)
{
    const int stall_ms = STALL_MS;
    uv_os_fd_t descriptor;
    uv_tcp_nodelay(socket, 1);
    uv_tcp_keepalive(socket, 1, KEEPALIVE_S);
    if (uv_fileno((uv_handle_t *)socket, &descriptor) == 0)
        setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &stall_ms, sizeof stall_ms);
}

static void on_closed(uv_handle_t *handle)
{
    neph_tcp_link_free(handle->data);
}

void neph_tcp_link_drop(tcp_link *link, const char *why)
{
    const tcp_phase phase = link->phase;
    if (phase == TCP_LINK_GONE)
        return;
    link->phase = TCP_LINK_GONE;
    link->deadline_ms = 0;
    link->links->draining -= phase == TCP_LINK_DRAINING;
    /* In the first two phases, the callback that is already due frees the link. */
    if (phase == TCP_LINK_RESOLVING)
        uv_cancel((uv_req_t *)&link->request.resolve);
    else if (phase != TCP_LINK_REDIALLING)
        uv_close((uv_handle_t *)&link->socket, on_closed);
    if (why && phase != TCP_LINK_DRAINING)
        tell(link, NEPH_EVENT_CLOSED, why, NEPH_NO_BYTES);
}

static void sweep(uv_timer_t *timer)
{
    neph_links *links = timer->data;
    bool waiting = false;
    neph_cursor at = {0};
    for (tcp_link *link; (link = neph_table_next(&links->table, &at));) {
        if (link->deadline_ms == 0)
            continue;
        if (uv_now(links->loop) < link->deadline_ms)
            waiting = true;
        else if (link->phase == TCP_LINK_DIALLING)
            neph_tcp_link_redial(link);
        else
            neph_tcp_link_drop(link, NULL);
    }
    if (!waiting)
        uv_timer_stop(timer);
}

void neph_tcp_link_set_deadline(tcp_link *link, uint64_t after_ms)
{
    neph_links *links = link->links;
    link->deadline_ms = uv_now(links->loop) + after_ms;
    if (!uv_is_active((uv_handle_t *)&links->sweeper))
        uv_timer_start(&links->sweeper, sweep, SWEEP_MS, SWEEP_MS);
}

static void lend_scratch(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer)
{
    (void)wanted;
    const tcp_link *link = handle->data;
    *buffer = uv_buf_init(link->links->scratch, LINKS_READ_SIZE);
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer)
{
    tcp_link *link = socket->data;
    if (size < 0) {
        neph_tcp_link_drop(link, size == UV_EOF ? "closed by the peer" : uv_strerror((int)size));
        return;
    }
    /* After a full buffer libuv would read on, and let one peer fill a whole step. */
    if (size == LINKS_READ_SIZE) {
        uv_read_stop(socket);
        link->paused = true;
        link->links->paused++;
    }
    if (size > 0 && link->phase == TCP_LINK_OPEN)
        tell(link, NEPH_EVENT_RECEIVED, NULL, NEPH_SPAN(buffer->base, (size_t)size));
}

static void start_reading(tcp_link *link)
{
    const int status = uv_read_start(stream(link), lend_scratch, on_read);
    if (status < 0)
        neph_tcp_link_drop(link, uv_strerror(status));
}

void neph_tcp_link_open(tcp_link *link, neph_entry_kind kind, const char *name)
{
    link->phase = TCP_LINK_OPEN;
    link->deadline_ms = 0;
    tell(link, kind, name, NEPH_NO_BYTES);
    start_reading(link);
}

void neph_links_resume(neph_links *links)
{
    links->step++;
    if (links->paused == 0)
        return;
    links->paused = 0;
    neph_cursor at = {0};
    for (tcp_link *link; (link = neph_table_next(&links->table, &at));) {
        if (link->paused && link->phase == TCP_LINK_OPEN)
            start_reading(link);
        link->paused = false;
    }
}

static void on_written(uv_write_t *request, int status)
{
    queued_write *write = (queued_write *)request;
    tcp_link *link = request->handle->data;
    link->links->queued -= write->size;
    free(write);
    if (status < 0)
        neph_tcp_link_drop(link, uv_strerror(status));
}

static size_t backlog(tcp_link *link)
{
    const bool writes = link->phase == TCP_LINK_OPEN || link->phase == TCP_LINK_DRAINING;
    return writes ? uv_stream_get_write_queue_size(stream(link)) : 0;
}

static void drop_slow_reader(tcp_link *link)
{
    neph_say(NEPH_LOG_WARNING, "closing a link whose peer has left %zu bytes unread",
             backlog(link));
    neph_tcp_link_drop(link, "the peer does not read what is sent to it");
}

/* The count still includes links that were dropped in this turn, so it is made afresh. */
static void relieve(neph_links *links)
{
    tcp_link *slowest = NULL;
    size_t total = 0;
    neph_cursor at = {0};
    for (tcp_link *link; (link = neph_table_next(&links->table, &at));) {
        total += backlog(link);
        if (!slowest || backlog(link) > backlog(slowest))
            slowest = link;
    }
    if (slowest && total > MOST_QUEUED)
        drop_slow_reader(slowest);
}

static int enqueue(tcp_link *link, neph_span bytes)
{
    queued_write *write = malloc(sizeof *write + bytes.size);
    if (!write)
        return UV_ENOMEM;
    write->size = bytes.size;
    const uv_buf_t buffer = {memcpy(write->bytes, bytes.data, bytes.size), bytes.size};
    const int status = uv_write(&write->request, stream(link), &buffer, 1, on_written);
    if (status < 0)
        free(write);
    else
        link->links->queued += bytes.size;
    return status;
}

static void send_bytes(tcp_link *link, neph_span bytes)
{
    if (backlog(link) > MOST_QUEUED_ON_LINK) {
        drop_slow_reader(link);
        return;
    }
    link->sent_in = link->links->step;
    const uv_buf_t buffer = {(char *)bytes.data, bytes.size};
    int status = uv_try_write(stream(link), &buffer, 1);
    const size_t sent = status > 0 ? (size_t)status : 0;
    if (sent < bytes.size && (status >= 0 || status == UV_EAGAIN))
        status = enqueue(link, NEPH_SPAN(bytes.data + sent, bytes.size - sent));
    if (status < 0)
        neph_tcp_link_drop(link, uv_strerror(status));
    else if (link->links->queued > MOST_QUEUED)
        relieve(link->links);
}

/* Closing a socket that still receives resets it, and the peer may then never read why it was
 * refused. So a link with last words is only shut, and the peer has a moment to hang up. */
static void close_link(tcp_link *link)
{
    neph_links *links = link->links;
    const bool last_words =
        link->phase == TCP_LINK_OPEN && (link->sent_in == links->step || backlog(link) > 0);
    if (!last_words || links->draining >= MOST_DRAINING ||
        uv_shutdown(&link->request.shutdown, stream(link), NULL) < 0) {
        neph_tcp_link_drop(link, NULL);
        return;
    }
    link->phase = TCP_LINK_DRAINING;
    links->draining++;
    neph_tcp_link_set_deadline(link, DRAIN_MS);
}

void neph_links_act(neph_links *links, const neph_entry *action)
{
    if (links->stopped)
        return;
    tcp_link *link = find(links, action->number);
    if (action->kind == NEPH_ACTION_DIAL && !link)
        neph_tcp_dial(links, action->number, action->name);
    else if (action->kind == NEPH_ACTION_SEND && link && link->phase == TCP_LINK_OPEN)
        send_bytes(link, action->data);
    else if (action->kind == NEPH_ACTION_CLOSE && link && link->phase != TCP_LINK_DRAINING)
        close_link(link);
}

neph_links *neph_links_create(uv_loop_t *loop, neph_links_owner owner)
{
    neph_links *links = calloc(1, sizeof *links);
    if (!links)
        return NULL;
    links->loop = loop;
    links->owner = owner;
    links->step = 1;
    uv_timer_init(loop, &links->sweeper);
    links->sweeper.data = links;
    return links;
}

void neph_links_stop(neph_links *links)
{
    if (links->stopped)
        return;
    links->stopped = true;
    uv_close((uv_handle_t *)&links->sweeper, NULL);
    for (size_t i = 0; i < links->listener_count; i++)
        uv_close((uv_handle_t *)&links->listeners[i], NULL);
    neph_cursor at = {0};
    for (tcp_link *link; (link = neph_table_next(&links->table, &at));)
        neph_tcp_link_drop(link, NULL);
}

void neph_links_free(neph_links *links)
{
    if (links)
        neph_table_free(&links->table, NULL);
    free(links);
}
