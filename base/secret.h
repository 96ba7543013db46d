/* Memory for secrets that outlive a function call: shares, slots and identity keys.
 *
 * It comes from OpenSSL's secure heap, which a node sets up at start, locked against swapping and
 * left out of core dumps. In a process without one it is ordinary memory that is wiped. */
#ifndef NEPH_BASE_SECRET_H
#define NEPH_BASE_SECRET_H

#include "base/result.h"

/* Zeroed memory, or NULL. */
NEPH_CHECK void *neph_secret_alloc(size_t size);

/* Wipes and frees. Takes NULL. */
void neph_secret_free(void *secret, size_t size);

/* Zeroes memory in a way that the compiler may not leave out. */
void neph_wipe(void *secret, size_t size);

/* Zeroes the stack below the caller, where returned functions, ours and our libraries', may have
 * left copies. */
void neph_wipe_stack(void);

/* Takes the same time wherever the two differ. Whether they differ becomes public. */
NEPH_CHECK bool neph_secret_equal(const void *a, const void *b, size_t size);

/* Marks the place where a value that came from a secret becomes public; a comment there says why
 * it may. It does nothing. `make test-ct` links the same objects with one that lets Valgrind allow
 * branches on the value from then on. */
void neph_declassify(const void *value, size_t size);

#endif
