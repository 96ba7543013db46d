/* What links.c (reading, writing and closing), listen.c and dial.c share. */
#ifndef NEPH_SERVICE_LINKS_PRIVATE_H
#define NEPH_SERVICE_LINKS_PRIVATE_H

#include "base/table.h"
#include "service/links.h"

#define LINKS_READ_SIZE (64 * 1024)
#define LINKS_MAX_LISTENERS 8

typedef enum tcp_phase {
    TCP_LINK_RESOLVING, /* it has no socket yet */
    TCP_LINK_DIALLING,
    TCP_LINK_REDIALLING, /* its socket is closing, and another address is next */
    TCP_LINK_OPEN,
    TCP_LINK_DRAINING, /* the machine has closed it, and its last bytes are on their way */
    TCP_LINK_GONE      /* libuv has yet to let go of it */
} tcp_phase;

typedef struct tcp_link tcp_link;
struct tcp_link {
    uint8_t key[NEPH_HASH_SIZE]; /* its number, for the table */
    uint64_t number;
    neph_links *links;
    tcp_phase phase;
    uint64_t deadline_ms; /* of dialling or draining; 0 for none */
    uint64_t sent_in;     /* the step of the last SEND */
    bool paused;
    uv_tcp_t socket;
    union {
        uv_getaddrinfo_t resolve;
        uv_connect_t connect;
        uv_shutdown_t shutdown;
    } request;
    struct addrinfo *addresses, *untried;
};

struct neph_links {
    uv_loop_t *loop;
    neph_links_owner owner;
    neph_table table; /* every link, until it is freed */
    uv_timer_t sweeper;
    uint64_t step;
    size_t queued; /* bytes that wait to be written, on all links */
    size_t paused, draining;
    bool stopped;

    uv_tcp_t listeners[LINKS_MAX_LISTENERS];
    size_t listener_count;
    size_t most_links;
    uint64_t last_accepted;
    uint64_t next_warning_ms;

    char scratch[LINKS_READ_SIZE];
};

/* links.c. A link starts without a socket; NULL for want of memory. */
tcp_link *neph_tcp_link_create(neph_links *links, uint64_t number);
void neph_tcp_link_free(tcp_link *link);
void neph_tcp_link_make_socket(tcp_link *link);
void neph_tcp_link_set_deadline(tcp_link *link, uint64_t after_ms);

/* Starts reading, and tells the machine with an ACCEPTED or a CONNECTED. */
void neph_tcp_link_open(tcp_link *link, neph_entry_kind kind, const char *name);

/* Closes at once, and tells the machine why unless that is NULL. */
void neph_tcp_link_drop(tcp_link *link, const char *why);

/* Options for a connected socket, or for a listening one to pass on. */
void neph_tcp_tune(uv_tcp_t *socket);

/* dial.c */
void neph_tcp_dial(neph_links *links, uint64_t number, const char *address);
void neph_tcp_link_redial(tcp_link *link);

#endif
