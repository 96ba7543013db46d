/* Erasing takes four things of SQLite.
 *
 * - A rollback journal, not a write-ahead log. Emptying the journal is the commit, so there is no
 *   moment at which a write has happened and the old bytes are still in a file.
 * - secure_delete, which zeroes what is freed.
 * - Padding. When SQLite rebalances a tree it can leave copies of rows in the unused middle of a
 *   page, where secure_delete never looks. A page's worth of zeros before each blob pushes all of
 *   it out into overflow pages, which never move and are zeroed whole.
 * - Scrubbing. SQLite does not journal a free page that it takes, so a write that is rolled back
 *   leaves its blobs there. The first write after a start or a failure zeroes every free page. */
#include "node/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/file.h"

#define FILE_NAME "store.db"
#define APPLICATION_ID 1313165384 /* "NEPH" */
#define FORMAT 1
#define PAGE_SIZE 1024
#define READ_BATCH (256 * 1024)
#define BUSY_MS 1000

#define TEXT(number) #number
#define SQL(number) TEXT(number)

struct neph_store {
    neph_path folder, path;
    int lock;
    sqlite3 *db;
    sqlite3_stmt *rows; /* NULL once they are all read */
    sqlite3_stmt *put, *delete;
    bool scrubbed;
};

static neph_result damaged(const neph_store *store, const char *how, neph_error *error)
{
    return NEPH_FAIL(error, NEPH_ERR_STORE,
                     "the store %s is damaged (%.200s): move its folder aside and start the node "
                     "again, and the other nodes will repair it",
                     store->path.text, how);
}

static neph_result failure(const neph_store *store, const char *verb, neph_error *error)
{
    const int code = sqlite3_errcode(store->db), cause = sqlite3_system_errno(store->db);
    const char *why = sqlite3_errmsg(store->db), *path = store->path.text;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return damaged(store, why, error);
    const bool system = cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    if (code == SQLITE_FULL || (system && (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)))
        return NEPH_FAIL(error, NEPH_ERR_STORE, "the disk is full: make room for the store %s",
                         path);
    return NEPH_FAIL(error, NEPH_ERR_STORE, "cannot %s the store %s: %s", verb, path,
                     system ? strerror(cause) : why);
}

static bool execute(neph_store *store, const char *sql)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool prepare(neph_store *store, sqlite3_stmt **statement, const char *sql)
{
    return sqlite3_prepare_v2(store->db, sql, -1, statement, NULL) == SQLITE_OK;
}

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
    *statement = NULL;
}

/* Opening. */

static neph_result lock(neph_store *store, neph_error *error)
{
    const char *folder = store->folder.text;
    NEPH_TRY(neph_folder_make(folder, 0700, error));
    store->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock >= 0 && flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return NEPH_OK;
    if (errno == EWOULDBLOCK)
        return NEPH_FAIL(error, NEPH_ERR_STORE,
                         "another nephele-node is already using %s: stop it first, or give each "
                         "node a folder of its own",
                         folder);
    return NEPH_FAIL(error, NEPH_ERR_STORE, "cannot lock %s: %s", folder, strerror(errno));
}

static neph_result ask(neph_store *store, sqlite3_stmt **answer, const char *sql, neph_error *error)
{
    finalize(answer);
    if (!prepare(store, answer, sql) || sqlite3_step(*answer) != SQLITE_ROW)
        return failure(store, "read", error);
    return NEPH_OK;
}

static neph_result check(neph_store *store, bool *is_new, neph_error *error)
{
    NEPH_CLEANUP(finalize) sqlite3_stmt *answer = NULL;
    /* The first question rolls back what a crash left, which may be the store's creation. */
    NEPH_TRY(ask(store, &answer, "PRAGMA page_count", error));
    struct stat file;
    *is_new = stat(store->path.text, &file) == 0 && file.st_size == 0;
    if (*is_new)
        return NEPH_OK;
    NEPH_TRY(ask(store, &answer,
                 "SELECT application_id, user_version, page_size, journal_mode = 'wal' "
                 "FROM pragma_application_id, pragma_user_version, pragma_page_size, "
                 "pragma_journal_mode",
                 error));
    const int format = sqlite3_column_int(answer, 1);
    if (sqlite3_column_int(answer, 0) != APPLICATION_ID || format < 1)
        return damaged(store, "it is not a node's store", error);
    if (format > FORMAT)
        return NEPH_FAIL(error, NEPH_ERR_FORMAT,
                         "the store %s has format %d, which is newer than this release knows: "
                         "upgrade Nephele",
                         store->path.text, format);
    if (sqlite3_column_int(answer, 2) != PAGE_SIZE || sqlite3_column_int(answer, 3))
        return damaged(store, "another program has changed its pages or its journal", error);
    NEPH_TRY(ask(store, &answer, "PRAGMA integrity_check(1)", error));
    const char *verdict = (const char *)sqlite3_column_text(answer, 0);
    NEPH_REQUIRE(verdict, NEPH_ERR_MEMORY);
    const char *last_line = strrchr(verdict, '\n');
    if (strcmp(verdict, "ok") != 0)
        return damaged(store, last_line ? last_line + 1 : verdict, error);
    return NEPH_OK;
}

/* clang-format off */
static const char settings[] =
    "PRAGMA page_size = " SQL(PAGE_SIZE) ";"
    "PRAGMA journal_mode = TRUNCATE;"
    "PRAGMA synchronous = FULL;"
    "PRAGMA secure_delete = ON;"
    "PRAGMA temp_store = MEMORY;";

static const char schema[] =
    "BEGIN;"
    "PRAGMA application_id = " SQL(APPLICATION_ID) ";"
    "PRAGMA user_version = " SQL(FORMAT) ";"
    "CREATE TABLE rows (name TEXT NOT NULL UNIQUE, padding BLOB NOT NULL, sealed BLOB NOT NULL);"
    "CREATE TABLE filler (zeros BLOB);"
    "COMMIT;";

static const char put_row[] = "REPLACE INTO rows VALUES (?1, zeroblob(" SQL(PAGE_SIZE) "), ?2)";

/* An overflow page holds all but 4 of its bytes. A blob has a limit, so this takes many rows. */
static const char fill_free_pages[] =
    "INSERT INTO filler SELECT zeroblob(min(freelist_count, 4096) * (" SQL(PAGE_SIZE) " - 4)) "
    "FROM pragma_freelist_count WHERE freelist_count > 0";
/* clang-format on */

neph_result neph_store_open(neph_store **opened, const char *folder, neph_error *error)
{
    neph_store *store = *opened = calloc(1, sizeof *store);
    NEPH_REQUIRE(store, NEPH_ERR_MEMORY);
    store->lock = -1;
    NEPH_TRY(neph_path_join(&store->folder, ".", folder, error));
    NEPH_TRY(neph_path_join(&store->path, store->folder.text, FILE_NAME, error));
    NEPH_TRY(lock(store, error));
    /* SQLite would make the file readable by all, and gives its journal the same mode. */
    if (!neph_path_exists(store->path.text))
        NEPH_TRY(neph_file_create(store->path.text, NEPH_NO_BYTES, 0600, error));
    if (sqlite3_open_v2(store->path.text, &store->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return failure(store, "open", error);
    sqlite3_busy_timeout(store->db, BUSY_MS);

    bool is_new;
    NEPH_TRY(check(store, &is_new, error));
    if (!execute(store, settings) || (is_new && !execute(store, schema)) ||
        !prepare(store, &store->rows, "SELECT name, sealed FROM rows ORDER BY name") ||
        !prepare(store, &store->put, put_row) ||
        !prepare(store, &store->delete, "DELETE FROM rows WHERE name = ?1"))
        return failure(store, "open", error);
    return NEPH_OK;
}

void neph_store_close(neph_store **closed)
{
    neph_store *store = *closed;
    if (!store)
        return;
    finalize(&store->rows);
    finalize(&store->put);
    finalize(&store->delete);
    sqlite3_close(store->db);
    if (store->lock >= 0)
        close(store->lock);
    free(store);
    *closed = NULL;
}

/* Reading and writing. */

static neph_result read_rows(void *context, neph_buffer *events, neph_error *error)
{
    neph_store *store = context;
    while (store->rows && events->size < READ_BATCH) {
        const int status = sqlite3_step(store->rows);
        if (status == SQLITE_DONE) {
            finalize(&store->rows);
            break;
        }
        if (status != SQLITE_ROW)
            return failure(store, "read", error);
        neph_entry row = {.kind = NEPH_EVENT_STORED};
        row.name = (const char *)sqlite3_column_text(store->rows, 0);
        row.data.data = sqlite3_column_blob(store->rows, 1);
        row.data.size = (size_t)sqlite3_column_bytes(store->rows, 1);
        NEPH_REQUIRE(sqlite3_errcode(store->db) != SQLITE_NOMEM, NEPH_ERR_MEMORY);
        NEPH_TRY(neph_batch_append(events, row));
    }
    return NEPH_OK;
}

static neph_result change_row(neph_store *store, const neph_entry *change, neph_error *error)
{
    const bool puts = change->kind == NEPH_ACTION_PUT;
    sqlite3_stmt *statement = puts ? store->put : store->delete;
    const bool done =
        sqlite3_bind_text(statement, 1, change->name, -1, SQLITE_STATIC) == SQLITE_OK &&
        (!puts || sqlite3_bind_blob64(statement, 2, change->data.data, change->data.size,
                                      SQLITE_STATIC) == SQLITE_OK) &&
        sqlite3_step(statement) == SQLITE_DONE;
    const neph_result result = done ? NEPH_OK : failure(store, "write", error);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

static bool scrub(neph_store *store)
{
    do {
        if (!execute(store, fill_free_pages))
            return false;
    } while (sqlite3_changes(store->db) > 0);
    return execute(store, "DELETE FROM filler");
}

static neph_result transact(neph_store *store, neph_span batch, neph_error *error)
{
    if (!execute(store, "BEGIN IMMEDIATE") || (!store->scrubbed && !scrub(store)))
        return failure(store, "write", error);
    while (batch.size > 0) {
        neph_entry change;
        NEPH_TRY(neph_batch_take(&batch, &change));
        NEPH_TRY(change_row(store, &change, error));
    }
    return execute(store, "COMMIT") ? NEPH_OK : failure(store, "write", error);
}

static neph_result write_rows(void *context, neph_span batch, neph_error *error)
{
    neph_store *store = context;
    const neph_result result = transact(store, batch, error);
    if (!sqlite3_get_autocommit(store->db))
        execute(store, "ROLLBACK");
    store->scrubbed = result == NEPH_OK;
    return result;
}

neph_storage neph_store_storage(neph_store *store)
{
    return (neph_storage){store, read_rows, write_rows};
}
