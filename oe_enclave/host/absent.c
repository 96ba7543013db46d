/* What a build without the SDK links in place of the rest of this folder. */
#include "oe_enclave/host/enclave.h"
#include "oe_enclave/verifier.h"

neph_quote_verifier *const neph_sgx_verifier = NULL;

neph_result neph_enclave_open(neph_enclave *enclave, const char *path, bool simulated,
                              neph_error *error)
{
    (void)enclave, (void)path;
    return NEPH_FAIL(error, NEPH_ERR_UNSUPPORTED,
                     "this nephele-node was built without the %s backend: use plain",
                     simulated ? "sgx-sim" : "sgx");
}
