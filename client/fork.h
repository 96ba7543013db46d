/* What makes fork safe while other threads are inside the library.
 *
 * A thread is inside the gate whenever it may hold a lock, ours, OpenSSL's or the resolver's, and
 * steps out to wait. fork waits until the gate is empty, so the child finds every lock free and
 * every structure whole. The child's copies of our sockets are closed before fork returns, while
 * their numbers still mean them. */
#ifndef NEPH_CLIENT_FORK_H
#define NEPH_CLIENT_FORK_H

#include <sys/queue.h>
#include <sys/types.h>

#include "base/result.h"

/* These nest. Enter before taking any lock. */
void neph_gate_enter(void);
void neph_gate_leave(void);

/* Around a wait, with no lock held. They do nothing for a thread that is outside. */
void neph_gate_pause(void);
void neph_gate_resume(void);

/* Changes in the child of each fork. */
uint64_t neph_fork_count(void);

/* All zeros is a closed socket. An open one must not move. */
typedef struct neph_socket {
    bool open;
    int fd;
    dev_t device;
    ino_t inode;
    LIST_ENTRY(neph_socket) all;
} neph_socket;

/* A TCP socket that does not block, delay or survive exec. After a failure, errno says why. */
NEPH_CHECK neph_result neph_socket_open(neph_socket *opened, int family);

/* False once the host has closed the descriptor, whose number may be a file of its own by now. */
bool neph_socket_is_ours(const neph_socket *socket);

void neph_socket_close(neph_socket *socket);

#endif
