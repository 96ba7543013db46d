#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* The index of the first item whose id is not below `id`. */
static uint32_t position(const neph_bucket *bucket, const uint8_t *id)
{
    uint32_t low = 0, high = bucket->count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (memcmp(bucket->items[middle], id, NEPH_HASH_SIZE) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds_at(const neph_bucket *bucket, uint32_t index, const uint8_t *id)
{
    return index < bucket->count && neph_id_equal(bucket->items[index], id);
}

void *neph_table_find(const neph_table *table, const uint8_t id[NEPH_HASH_SIZE])
{
    const neph_bucket *bucket = &table->buckets[id[0]];
    const uint32_t index = position(bucket, id);
    return holds_at(bucket, index, id) ? bucket->items[index] : NULL;
}

neph_result neph_table_reserve(neph_table *table, const uint8_t id[NEPH_HASH_SIZE], size_t more)
{
    neph_bucket *bucket = &table->buckets[id[0]];
    if (more <= bucket->capacity - bucket->count)
        return NEPH_OK;
    const size_t capacity = 2 * (size_t)bucket->count + more;
    void **items = realloc(bucket->items, capacity * sizeof(void *));
    NEPH_REQUIRE(items, NEPH_ERR_MEMORY);
    bucket->items = items;
    bucket->capacity = (uint32_t)capacity;
    return NEPH_OK;
}

neph_result neph_table_insert(neph_table *table, void *item)
{
    const uint8_t *id = item;
    NEPH_TRY(neph_table_reserve(table, id, 1));
    neph_bucket *bucket = &table->buckets[id[0]];
    const uint32_t index = position(bucket, id);
    memmove(bucket->items + index + 1, bucket->items + index,
            (bucket->count - index) * sizeof(void *));
    bucket->items[index] = item;
    bucket->count++;
    table->count++;
    return NEPH_OK;
}

void *neph_table_remove(neph_table *table, const uint8_t id[NEPH_HASH_SIZE])
{
    neph_bucket *bucket = &table->buckets[id[0]];
    const uint32_t index = position(bucket, id);
    if (!holds_at(bucket, index, id))
        return NULL;
    void *item = bucket->items[index];
    bucket->count--;
    table->count--;
    memmove(bucket->items + index, bucket->items + index + 1,
            (bucket->count - index) * sizeof(void *));
    return item;
}

void *neph_table_after(const neph_table *table, const uint8_t *id)
{
    neph_cursor at = {0};
    if (id) {
        at.bucket = id[0];
        at.index = position(&table->buckets[id[0]], id);
        at.index += holds_at(&table->buckets[id[0]], at.index, id);
    }
    return neph_table_next(table, &at);
}

void *neph_table_next(const neph_table *table, neph_cursor *at)
{
    for (; table->count > 0 && at->bucket < NEPH_TABLE_BUCKETS; at->bucket++, at->index = 0)
        if (at->index < table->buckets[at->bucket].count)
            return table->buckets[at->bucket].items[at->index++];
    return NULL;
}

void neph_table_free(neph_table *table, void (*release)(void *item))
{
    for (size_t b = 0; b < NEPH_TABLE_BUCKETS; b++) {
        for (uint32_t i = 0; release && i < table->buckets[b].count; i++)
            release(table->buckets[b].items[i]);
        free(table->buckets[b].items);
    }
    memset(table, 0, sizeof *table);
}
