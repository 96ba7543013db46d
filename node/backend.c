#include "node/backend.h"

static const neph_backend *const backends[] = {&neph_plain_backend, &neph_sgx_backend,
                                               &neph_sgx_sim_backend};

neph_result neph_backend_find(const neph_backend **backend, const char *name, neph_error *error)
{
    const char *names[NEPH_COUNT(backends)];
    for (size_t i = 0; i < NEPH_COUNT(backends); i++)
        names[i] = backends[i]->name;
    size_t index;
    NEPH_TRY(neph_word_choose(&index, name, names, NEPH_COUNT(names), error));
    *backend = backends[index];
    return NEPH_OK;
}
