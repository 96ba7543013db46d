/* Two habits of the SDK's host library, put right. */
#ifndef NEPH_OE_ENCLAVE_HOST_SDK_H
#define NEPH_OE_ENCLAVE_HOST_SDK_H

/* For a process whose enclave makes quotes. Others do without Intel's libraries. */
void neph_sdk_use_quote_provider(void);

#endif
