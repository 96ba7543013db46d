#include "service/monitor.h"

#include <http_parser.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "service/log.h"

/* A visit is one request. A newcomer takes the place of the oldest, so idlers lock nobody out. */
#define MAX_VISITS 8
#define VISIT_MS 10000
#define MAX_REQUEST 16384

typedef struct visit {
    struct monitor *monitor;
    uint64_t number;
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_write_t write;
    http_parser parser;
    size_t received, path_size;
    char path[64];
    bool complete;
    neph_buffer response;
    int handles;
} visit;

typedef struct monitor {
    neph_host *host;
    uv_tcp_t listener;
    visit *visits[MAX_VISITS]; /* by number, modulo their count */
    uint64_t last_number;
    char input[4096];
} monitor;

static void on_closed(uv_handle_t *handle)
{
    visit *it = handle->data;
    if (--it->handles > 0)
        return;
    neph_buffer_free(&it->response);
    free(it);
}

static void end(visit *it)
{
    if (!it || uv_is_closing((uv_handle_t *)&it->socket))
        return;
    it->monitor->visits[it->number % MAX_VISITS] = NULL;
    uv_close((uv_handle_t *)&it->socket, on_closed);
    uv_close((uv_handle_t *)&it->timer, on_closed);
}

/* Responses. */

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    end(write->handle->data);
}

static neph_result send_response(visit *it, enum http_status status, neph_span body)
{
    NEPH_TRY(neph_text_append(&it->response,
                              "HTTP/1.1 %d %s\r\n"
                              "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                              "Content-Length: %zu\r\nAllow: GET, HEAD\r\n"
                              "Connection: close\r\n\r\n",
                              status, http_status_str(status), body.size));
    if (it->parser.method != HTTP_HEAD)
        NEPH_TRY(neph_buffer_append(&it->response, body));
    const uv_buf_t bytes = {(char *)it->response.data, it->response.size};
    return uv_write(&it->write, (uv_stream_t *)&it->socket, &bytes, 1, on_written) == 0
               ? NEPH_OK
               : NEPH_ERR_IO;
}

static void respond(visit *it, enum http_status status, neph_span body)
{
    if (send_response(it, status, body) != NEPH_OK)
        end(it);
}

static void respond_with_line(visit *it, enum http_status status, const char *text)
{
    NEPH_SCOPED_BUFFER(line);
    if (neph_text_append(&line, "%s\n", text) == NEPH_OK)
        respond(it, status, neph_buffer_span(&line));
    else
        end(it);
}

static bool on_action(void *context, const neph_entry *action)
{
    monitor *self = context;
    if (action->kind != NEPH_ACTION_METRICS)
        return false;
    visit *it = self->visits[action->number % MAX_VISITS];
    if (!it || it->number != action->number || it->response.size > 0)
        return true;
    if (strcmp(it->path, "/health") == 0) {
        const bool well = !action->name[0];
        respond_with_line(it, well ? HTTP_STATUS_OK : HTTP_STATUS_SERVICE_UNAVAILABLE,
                          well ? "ok" : action->name);
        return true;
    }
    NEPH_SCOPED_METRICS(page);
    page.result = neph_buffer_append(&page.text, action->data);
    neph_host_measure(self->host, &page);
    if (page.result == NEPH_OK && action->data.size > 0)
        respond(it, HTTP_STATUS_OK, neph_buffer_span(&page.text));
    else
        respond_with_line(it, HTTP_STATUS_INTERNAL_SERVER_ERROR, neph_result_text(NEPH_ERR_MEMORY));
    return true;
}

/* Requests. */

static int on_url(http_parser *parser, const char *part, size_t size)
{
    visit *it = parser->data;
    const size_t room = sizeof it->path - 1 - it->path_size, taken = size < room ? size : room;
    memcpy(it->path + it->path_size, part, taken);
    it->path_size += taken;
    return 0;
}

static int on_headers(http_parser *parser)
{
    visit *it = parser->data;
    it->complete = true;
    http_parser_pause(parser, 1);
    return 0;
}

static void serve(visit *it)
{
    it->path[strcspn(it->path, "?")] = '\0';
    if (it->parser.method != HTTP_GET && it->parser.method != HTTP_HEAD)
        respond_with_line(it, HTTP_STATUS_METHOD_NOT_ALLOWED, "use GET");
    else if (strcmp(it->path, "/metrics") != 0 && strcmp(it->path, "/health") != 0)
        respond_with_line(it, HTTP_STATUS_NOT_FOUND, "try /metrics or /health");
    else
        neph_host_post(it->monitor->host,
                       (neph_entry){.kind = NEPH_EVENT_MEASURE, .number = it->number});
}

static void lend_input(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    const visit *it = handle->data;
    *room = (uv_buf_t){it->monitor->input, sizeof it->monitor->input};
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *bytes)
{
    static const http_parser_settings settings = {.on_url = on_url,
                                                  .on_headers_complete = on_headers};
    visit *it = socket->data;
    if (size < 0)
        end(it);
    if (size <= 0)
        return;
    it->received += (size_t)size;
    http_parser_execute(&it->parser, &settings, bytes->base, (size_t)size);
    if (!it->complete && it->parser.http_errno == HPE_OK && it->received <= MAX_REQUEST)
        return;
    uv_read_stop(socket);
    if (it->complete)
        serve(it);
    else
        respond_with_line(it, HTTP_STATUS_BAD_REQUEST, "not an HTTP request of at most 16 KiB");
}

static void on_timeout(uv_timer_t *timer)
{
    end(timer->data);
}

static void on_connection(uv_stream_t *listener, int status)
{
    monitor *self = listener->data;
    /* Without memory for it, libuv offers no other: the endpoint falls silent, which alerts. */
    visit *it = status < 0 ? NULL : malloc(sizeof *it);
    if (!it)
        return;
    *it = (visit){.monitor = self, .number = ++self->last_number, .handles = 2};
    end(self->visits[it->number % MAX_VISITS]);
    self->visits[it->number % MAX_VISITS] = it;
    uv_tcp_init(listener->loop, &it->socket);
    uv_timer_init(listener->loop, &it->timer);
    http_parser_init(&it->parser, HTTP_REQUEST);
    it->socket.data = it->timer.data = it->parser.data = it;
    uv_timer_start(&it->timer, on_timeout, VISIT_MS, 0);
    if (uv_accept(listener, (uv_stream_t *)&it->socket) < 0 ||
        uv_read_start((uv_stream_t *)&it->socket, lend_input, on_read) < 0)
        end(it);
}

/* Life. */

static void stop(void *context)
{
    monitor *self = context;
    for (size_t i = 0; i < MAX_VISITS; i++)
        end(self->visits[i]);
    uv_close((uv_handle_t *)&self->listener, NULL);
}

static int listen_at(monitor *self, const char *host, uint16_t port)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    uv_getaddrinfo_t request;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status = uv_getaddrinfo(self->listener.loop, &request, NULL, host, service, &hints);
    if (status < 0)
        return status;
    status = uv_tcp_bind(&self->listener, request.addrinfo->ai_addr, 0);
    uv_freeaddrinfo(request.addrinfo);
    return status < 0 ? status : uv_listen((uv_stream_t *)&self->listener, 64, on_connection);
}

neph_result neph_monitor_attach(neph_host *host, const neph_daemon *daemon,
                                const neph_daemon_config *config, neph_error *error)
{
    const char *address = config->metrics[0] ? config->metrics : daemon->metrics;
    if (strcasecmp(address, "off") == 0)
        return NEPH_OK;
    char name[NEPH_MAX_HOST + 1];
    uint16_t port;
    NEPH_TRY(neph_address_split(name, &port, address, error));
    monitor *self = calloc(1, sizeof *self);
    NEPH_REQUIRE(self, NEPH_ERR_MEMORY);
    self->host = host;
    uv_tcp_init(neph_host_loop(host), &self->listener);
    self->listener.data = self;
    neph_host_attach(host, (neph_attachment){self, .act = on_action, .stop = stop, .free = free});

    const int status = listen_at(self, name, port);
    if (status == 0) {
        neph_say(NEPH_LOG_INFO, "metrics are at http://%s/metrics", address);
        return NEPH_OK;
    }
    neph_error why;
    neph_error_set(&why, "cannot serve metrics on %s: %s; set metrics to another address, or off",
                   address, uv_strerror(status));
    if (config->metrics[0])
        return NEPH_FAIL(error, NEPH_ERR_IO, "%s", why.text);
    neph_say(NEPH_LOG_WARNING, "%s", why.text);
    return NEPH_OK;
}
