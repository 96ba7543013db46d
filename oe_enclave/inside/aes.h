/* Keeps every secret in the enclave away from table-based AES. */
#ifndef NEPH_OE_ENCLAVE_INSIDE_AES_H
#define NEPH_OE_ENCLAVE_INSIDE_AES_H

#include "base/result.h"

/* Before any secret is touched: fails unless the processor's instructions do all of AES-GCM. */
NEPH_CHECK neph_result neph_aes_check(neph_error *error);

#endif
