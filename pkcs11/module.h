/* The module's life: C_Initialize, C_Finalize, forks, and the one lock.
 *
 * The lock guards the tables of sessions and objects. It is held for a look at them and never
 * during a call into libnephele, so any number of threads wait for the cluster at once.
 *
 * A thread that holds the lock or has borrowed a session is inside the gate of client/fork.h, so
 * the child of a fork finds neither this lock nor one of OpenSSL's taken. */
#ifndef NEPH_PKCS11_MODULE_H
#define NEPH_PKCS11_MODULE_H

#include "pkcs11/cryptoki.h"

/* What C_Initialize read. It outlives every call that has borrowed a session. */
typedef struct neph_p11_setup {
    neph_client *client;
    char *only; /* NEPHELE_PKCS11_KEYS: the names that a listing shows, or NULL for all */
} neph_p11_setup;

/* `NEPH_P11_LOCKED;` holds the lock to the end of the scope. */
#define NEPH_P11_LOCKED \
    NEPH_CLEANUP(neph_p11_unlock) __attribute__((unused)) const bool locked = neph_p11_lock()
bool neph_p11_lock(void);
void neph_p11_unlock(const bool *locked);

/* With the lock held. NULL unless the module is initialized. */
const neph_p11_setup *neph_p11_setup_get(void);

/* These take the lock. */
NEPH_CHECK CK_RV neph_p11_check_ready(void);
NEPH_CHECK CK_RV neph_p11_check_slot(CK_SLOT_ID slot);

#endif
