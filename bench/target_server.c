/* A TLS server, which signs once in each full handshake. The handshake checks that signature. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "bench/target.h"

#define PATIENCE_SECONDS 10

static SSL_CTX *context;
static struct sockaddr_in address;

static void *open_session(void)
{
    return NULL;
}

/* The server has done all of its part only once it answers. */
static const char *fetch(SSL *link, int descriptor)
{
    static const char request[] = "GET / HTTP/1.0\r\n\r\n", good[] = "HTTP/1.1 200";
    char answer[1024];
    if (!link || !SSL_set_fd(link, descriptor) || SSL_connect(link) != 1 ||
        SSL_write(link, request, sizeof request - 1) <= 0 ||
        SSL_read(link, answer, sizeof answer) < (int)sizeof good) {
        const char *reason = ERR_reason_error_string(ERR_peek_last_error());
        ERR_clear_error();
        return reason ? reason : "the server closed the connection, or did not answer";
    }
    return memcmp(answer, good, sizeof good - 1) == 0 ? NULL : "the server did not answer 200";
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other targets write the signature. */
static const char *shake_hands(void *session, size_t key, const uint8_t *digest, uint8_t *signature)
{
    (void)session, (void)key, (void)digest, (void)signature;
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    demand(descriptor >= 0, "cannot open a socket", strerror(errno));
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* A reset leaves no port in TIME_WAIT, of which there would soon be too many. */
    setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    SSL *link = SSL_new(context);
    const char *failure = connect(descriptor, (struct sockaddr *)&address, sizeof address) == 0
                              ? fetch(link, descriptor)
                              : strerrordesc_np(errno);
    SSL_free(link);
    close(descriptor);
    return failure;
}

target target_of_server(uint16_t port, const char *certificate)
{
    address = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    context = SSL_CTX_new(TLS_client_method());
    demand(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
               SSL_CTX_set1_groups_list(context, "X25519") &&
               SSL_CTX_load_verify_file(context, certificate),
           certificate, "cannot read this certificate");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    return (target){.open_session = open_session, .sign = shake_hands};
}
