/* Disks, sealing that hides nothing, and a channel that encrypts nothing. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/world_private.h"

#define CHECKSUM_SIZE 8

static size_t position(const world_disk *disk, const char *name)
{
    size_t index = 0;
    while (index < disk->count && strcmp(disk->rows[index].name, name) < 0)
        index++;
    return index;
}

world_row *world_disk_find(const world_disk *disk, const char *name)
{
    const size_t index = position(disk, name);
    return index < disk->count && strcmp(disk->rows[index].name, name) == 0 ? &disk->rows[index]
                                                                            : NULL;
}

static void delete_row(world_disk *disk, world_row *row)
{
    free(row->name);
    neph_buffer_free(&row->data);
    memmove(row, row + 1, (--disk->count - (size_t)(row - disk->rows)) * sizeof *row);
}

static void insert_row(world_disk *disk, const char *name, neph_span data)
{
    const size_t index = position(disk, name);
    world_row row = {.name = strdup(name)};
    world_row *rows = realloc(disk->rows, (disk->count + 1) * sizeof row);
    if (!row.name || !rows)
        abort();
    MUST(neph_buffer_append(&row.data, data));
    memmove(rows + index + 1, rows + index, (disk->count++ - index) * sizeof row);
    rows[index] = row;
    disk->rows = rows;
}

void world_disk_apply(world_disk *disk, neph_span changes)
{
    while (changes.size > 0) {
        neph_entry change;
        MUST(neph_batch_take(&changes, &change));
        world_row *old = world_disk_find(disk, change.name);
        if (old)
            delete_row(disk, old);
        if (change.kind == NEPH_ACTION_PUT)
            insert_row(disk, change.name, change.data);
    }
}

void world_disk_free(world_disk *disk)
{
    while (disk->count > 0)
        delete_row(disk, &disk->rows[disk->count - 1]);
    free(disk->rows);
    disk->rows = NULL;
}

void world_disk_copy(world_disk *to, const world_disk *from)
{
    world_disk_free(to);
    for (size_t i = 0; i < from->count; i++)
        insert_row(to, from->rows[i].name, neph_buffer_span(&from->rows[i].data));
}

neph_span world_row_plain(const world_row *row)
{
    return NEPH_SPAN(row->data.data + CHECKSUM_SIZE, row->data.size - CHECKSUM_SIZE);
}

static uint64_t checksum(const world_process *process, const char *name, neph_span plain)
{
    return world_checksum(world_checksum(process->index + 1, NEPH_SPAN(name, strlen(name) + 1)),
                          plain);
}

static neph_result seal(void *context, const char *name, neph_span plain, neph_buffer *out)
{
    uint8_t sum[CHECKSUM_SIZE];
    neph_integer_write(sum, sizeof sum, checksum(context, name, plain));
    NEPH_TRY(neph_buffer_append(out, NEPH_SPAN_OF(sum)));
    return neph_buffer_append(out, plain);
}

static neph_result unseal(void *context, const char *name, neph_span sealed, neph_buffer *out)
{
    NEPH_REQUIRE(sealed.size >= CHECKSUM_SIZE, NEPH_ERR_SEALED);
    const neph_span plain = NEPH_SPAN(sealed.data + CHECKSUM_SIZE, sealed.size - CHECKSUM_SIZE);
    NEPH_REQUIRE(neph_integer_read(sealed.data, CHECKSUM_SIZE) == checksum(context, name, plain),
                 NEPH_ERR_SEALED);
    return neph_buffer_append(out, plain);
}

/* The handshake is each side's identity, taken on trust. */
typedef struct bare_channels {
    neph_channels interface;
    neph_identity own;
} bare_channels;

typedef struct bare_channel {
    neph_identity peer;
    size_t known; /* bytes of it */
} bare_channel;

static neph_result bare_open(neph_channels *channels, bool dialled, void **channel,
                             neph_buffer *out)
{
    (void)dialled;
    *channel = calloc(1, sizeof(bare_channel));
    NEPH_REQUIRE(*channel, NEPH_ERR_MEMORY);
    return neph_buffer_append(out,
                              NEPH_SPAN(&((bare_channels *)channels)->own, sizeof(neph_identity)));
}

static neph_result bare_receive(void *state, neph_span in, neph_buffer *plain, neph_buffer *out,
                                neph_error *error)
{
    (void)out, (void)error;
    bare_channel *channel = state;
    for (; channel->known < sizeof channel->peer && in.size > 0; in.data++, in.size--)
        ((uint8_t *)&channel->peer)[channel->known++] = *in.data;
    return neph_buffer_append(plain, in);
}

static const neph_identity *bare_peer(void *state)
{
    const bare_channel *channel = state;
    return channel->known == sizeof channel->peer ? &channel->peer : NULL;
}

static neph_result bare_send(void *state, neph_span plain, neph_buffer *out)
{
    (void)state;
    return neph_buffer_append(out, plain);
}

static void bare_free(neph_channels *channels)
{
    free(channels);
}

static neph_result make_channels(void *context, const neph_self *self, neph_channels **channels)
{
    if (((world_process *)context)->world->tls)
        return neph_tls_create(channels, self);
    bare_channels *bare = malloc(sizeof *bare);
    NEPH_REQUIRE(bare, NEPH_ERR_MEMORY);
    *bare = (bare_channels){
        {bare_open, bare_receive, bare_peer, bare_send, free, bare_free, NULL, NULL},
        *neph_self_identity(self)};
    *channels = &bare->interface;
    return NEPH_OK;
}

neph_channels *world_channels(world_process *process)
{
    if (!process->channels)
        MUST(make_channels(process, process->party->self, &process->channels));
    return process->channels;
}

void world_platform_init(world_process *process)
{
    process->platform = (neph_platform){.backend = "simulated",
                                        .random = &process->generator.random,
                                        .max_keys = NEPH_MAX_KEYS,
                                        .context = process,
                                        .seal = seal,
                                        .unseal = unseal,
                                        .channels = make_channels};
}
