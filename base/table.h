/* A set of items ordered by a 32-byte hash, which must be each item's first member.
 *
 * It is 256 sorted arrays, one for each first byte. The order does not depend on the history, so
 * two parties can compare their tables bucket by bucket, and a list can resume after any id.
 * The table owns its arrays but not the items. All zeros is an empty table. */
#ifndef NEPH_BASE_TABLE_H
#define NEPH_BASE_TABLE_H

#include "base/hash.h"

#define NEPH_TABLE_BUCKETS 256

typedef struct neph_bucket {
    void **items;
    uint32_t count;
    uint32_t capacity;
} neph_bucket;

typedef struct neph_table {
    neph_bucket buckets[NEPH_TABLE_BUCKETS];
    size_t count;
} neph_table;

void *neph_table_find(const neph_table *table, const uint8_t id[NEPH_HASH_SIZE]);

/* Makes sure that the next `more` insertions under ids that start like `id` succeed. */
NEPH_CHECK neph_result neph_table_reserve(neph_table *table, const uint8_t id[NEPH_HASH_SIZE],
                                          size_t more);

/* The id must not be in the table yet. */
NEPH_CHECK neph_result neph_table_insert(neph_table *table, void *item);

/* Returns the item, or NULL. */
void *neph_table_remove(neph_table *table, const uint8_t id[NEPH_HASH_SIZE]);

/* The item with the least id above `id`, or the first of all for NULL. */
void *neph_table_after(const neph_table *table, const uint8_t *id);

/* Walks the table in order, and returns NULL at its end:
 *
 *     neph_cursor at = {0};
 *     for (item *it; (it = neph_table_next(table, &at));)
 *
 * The table must not change meanwhile; neph_table_after allows that. */
typedef struct neph_cursor {
    uint32_t bucket;
    uint32_t index;
} neph_cursor;
void *neph_table_next(const neph_table *table, neph_cursor *at);

/* Empties the table, passing each item to `release` unless that is NULL. */
void neph_table_free(neph_table *table, void (*release)(void *item));

#endif
