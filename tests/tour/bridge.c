#include "tests/tour/bridge.h"

#include <errno.h>
#include <openssl/rand.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "client/connection.h"
#include "config/client.h"
#include "tests/support/wrapping.h"

WRAPS(neph_client_config_load);
WRAPS(neph_cluster_file_save);
WRAPS(neph_tls_create);
REAL(neph_tls_create);
WRAPS(RAND_priv_bytes_ex);
WRAPS(getrandom);
WRAPS(getpid);
WRAPS(neph_steady_ms);
WRAPS(neph_wall_ms);
WRAPS(neph_wait_for_sockets);
WRAPS(neph_endpoints_find);
WRAPS(neph_client_socket_open);
WRAPS(neph_client_socket_is_ours);
WRAPS(neph_client_socket_close);
WRAPS(connect);
WRAPS(getsockopt);
WRAPS(recv);
WRAPS(send);
WRAPS(shutdown);

/* A descriptor is an index into `lines`. */
typedef struct line {
    uint64_t link; /* 0 while it is free */
    bool connected, closed;
    neph_buffer received;
} line;

static struct {
    world_process *process;
    line lines[64];
    uint64_t dials;
    neph_buffer actions;
    bool outside;
} bridge;

bool bridge_is_inside(void)
{
    return !bridge.outside;
}

void bridge_step_out(bool outside)
{
    bridge.outside = outside;
}

static void act(neph_entry action)
{
    bridge.outside = true;
    MUST(neph_batch_append(&bridge.actions, action));
    bridge.outside = false;
    bridge.process->wake_ms = 0;
}

static neph_result step(void *state, neph_time now, neph_span events, neph_buffer *actions)
{
    (void)state, (void)now;
    while (events.size > 0) {
        neph_entry event;
        NEPH_TRY(neph_batch_take(&events, &event));
        for (line *l = bridge.lines; l < bridge.lines + NEPH_COUNT(bridge.lines); l++) {
            if (!l->link || l->link != event.number)
                continue;
            l->connected |= event.kind == NEPH_EVENT_CONNECTED;
            l->closed |= event.kind == NEPH_EVENT_CLOSED;
            NEPH_TRY(neph_buffer_append(&l->received, event.data));
        }
    }
    NEPH_TRY(neph_buffer_append(actions, neph_buffer_span(&bridge.actions)));
    neph_buffer_truncate(&bridge.actions, 0);
    return neph_batch_append(actions, (neph_entry){.kind = NEPH_ACTION_WAKE, .number = UINT64_MAX});
}

static void release(void *state)
{
    (void)state;
    for (size_t fd = 0; fd < NEPH_COUNT(bridge.lines); fd++)
        MUST(bridge.lines[fd].link ? NEPH_ERR_UNEXPECTED : NEPH_OK); /* a socket has leaked */
    neph_buffer_free(&bridge.actions);
    memset(&bridge, 0, sizeof bridge);
}

void bridge_start(world_process *process)
{
    bridge.process = process;
    world_start_machine(process, (neph_machine){NULL, step, release});
}

/* What a client takes from its machine. */

neph_result wrap_neph_client_config_load(neph_client_config *config, const char *path,
                                         neph_error *error)
{
    const parties *r = bridge.process->world->parties;
    const party *who = path && strcmp(path, BRIDGE_CLIENT) == 0 ? r->clients : r->administrators;
    *config = (neph_client_config){.timeout_ms = BRIDGE_TIMEOUT_MS};
    NEPH_TRY(neph_self_open(&config->self, who->secret));
    return neph_chain_add(&config->chain, neph_buffer_span(&r->first), NULL, error);
}

neph_result wrap_neph_cluster_file_save(const char *path, const neph_chain *chain,
                                        neph_error *error)
{
    (void)path, (void)chain, (void)error;
    return NEPH_ERR_IO;
}

neph_result wrap_neph_tls_create(neph_channels **channels, const neph_self *self)
{
    if (bridge.process->world->tls)
        return real_neph_tls_create(channels, self);
    return bridge.process->platform.channels(bridge.process, self, channels);
}

int wrap_RAND_priv_bytes_ex(OSSL_LIB_CTX *context, unsigned char *out, size_t size,
                            unsigned strength)
{
    (void)context, (void)strength;
    static seeded without_world;
    seeded_fill(bridge.process ? &bridge.process->generator : &without_world, out, size);
    return 1;
}

ssize_t wrap_getrandom(void *out, size_t size, unsigned flags)
{
    (void)flags;
    return wrap_RAND_priv_bytes_ex(NULL, out, size, 0) ? (ssize_t)size : -1;
}

/* The library picks its first combiner by this, and a fuzzer's finding must replay. */
pid_t wrap_getpid(void)
{
    return 2;
}

uint64_t wrap_neph_steady_ms(void)
{
    return bridge.process->world->now_ms;
}

uint64_t wrap_neph_wall_ms(void)
{
    return world_wall_ms(bridge.process);
}

static bool poll_lines(struct pollfd *sockets, size_t count)
{
    bool any = false;
    for (struct pollfd *s = sockets; count-- > 0; s++) {
        const line *l = s->fd < 0 ? &(line){0} : &bridge.lines[s->fd];
        const bool readable = l->received.size > 0 || l->closed;
        s->revents = (short)(s->events & ((readable ? POLLIN : 0) | (l->connected ? POLLOUT : 0)));
        any |= s->revents != 0;
    }
    return any;
}

void wrap_neph_wait_for_sockets(struct pollfd *sockets, size_t count, uint64_t until_ms)
{
    world *w = bridge.process->world;
    bridge.outside = true;
    /* Real time moves even for a caller that does not wait. */
    until_ms = until_ms > w->now_ms ? until_ms : w->now_ms + 1;
    while (!poll_lines(sockets, count) && world_step(w, until_ms))
        continue;
    bridge.outside = false;
}

/* Sockets. An endpoint's port is the index of a process. */

bool wrap_neph_endpoints_find(neph_endpoints *endpoints, const char *address)
{
    const world *w = bridge.process->world;
    *endpoints = (neph_endpoints){.why = {"no such host"}};
    for (size_t i = 0; i < w->process_count; i++)
        if (strcmp(w->processes[i].address, address) == 0)
            endpoints->list[endpoints->count++].v4.sin_port = (in_port_t)i;
    return true;
}

neph_result wrap_neph_client_socket_open(neph_client_socket *opened, int family)
{
    (void)family;
    for (size_t fd = 0; fd < NEPH_COUNT(bridge.lines); fd++) {
        if (bridge.lines[fd].link)
            continue;
        bridge.lines[fd].link = 2 * bridge.dials++ + 1;
        *opened = (neph_client_socket){.open = true, .fd = (int)fd};
        return NEPH_OK;
    }
    errno = EMFILE;
    return NEPH_ERR_IO;
}

bool wrap_neph_client_socket_is_ours(const neph_client_socket *socket)
{
    return socket->open;
}

void wrap_neph_client_socket_close(neph_client_socket *socket)
{
    if (!socket->open)
        return;
    line *l = &bridge.lines[socket->fd];
    act((neph_entry){.kind = NEPH_ACTION_CLOSE, .number = l->link});
    neph_buffer_free(&l->received);
    *l = (line){0};
    socket->open = false;
}

int wrap_connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    (void)size;
    const size_t index = ((const union neph_endpoint *)address.__sockaddr__)->v4.sin_port;
    act((neph_entry){.kind = NEPH_ACTION_DIAL,
                     .number = bridge.lines[fd].link,
                     .name = bridge.process->world->processes[index].address});
    errno = EINPROGRESS;
    return -1;
}

int wrap_getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    (void)level, (void)name, (void)size;
    *(int *)value = bridge.lines[fd].connected ? 0 : ECONNREFUSED;
    return 0;
}

ssize_t wrap_recv(int fd, void *out, size_t room, int flags)
{
    (void)flags;
    neph_buffer *received = &bridge.lines[fd].received;
    const size_t size = received->size < room ? received->size : room;
    if (size > 0)
        memcpy(out, received->data, size);
    neph_buffer_drop_front(received, size);
    errno = EAGAIN;
    return size > 0 || bridge.lines[fd].closed ? (ssize_t)size : -1;
}

ssize_t wrap_send(int fd, const void *bytes, size_t size, int flags)
{
    (void)flags;
    act((neph_entry){NEPH_ACTION_SEND, bridge.lines[fd].link, NULL, NEPH_SPAN(bytes, size)});
    return (ssize_t)size;
}

int wrap_shutdown(int fd, int how)
{
    (void)how;
    bridge.lines[fd].closed = true;
    return 0;
}
