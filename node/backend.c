#include "node/backend.h"

#include <string.h>

static const char *const names[] = {"plain", "sgx", "sgx-sim"};
static const neph_backend *const built[] = {&neph_plain_backend};

neph_result neph_backend_find(const neph_backend **backend, const char *name, neph_error *error)
{
    size_t index;
    NEPH_TRY(neph_word_choose(&index, name, names, NEPH_COUNT(names), error));
    for (size_t i = 0; i < NEPH_COUNT(built); i++) {
        *backend = built[i];
        if (strcmp(built[i]->name, names[index]) == 0)
            return NEPH_OK;
    }
    *backend = NULL;
    return NEPH_FAIL(error, NEPH_ERR_UNSUPPORTED,
                     "this nephele-node was built without the %s backend: use plain", names[index]);
}
