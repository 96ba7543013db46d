#include "cli/dealer.h"

#include <openssl/crypto.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "resharing/dealing.h"

#define SECURE_HEAP_SIZE (1024 * 1024)
#define SECURE_BLOCK_SIZE 32

neph_result neph_guard_memory(neph_call *call)
{
    if (prctl(PR_SET_DUMPABLE, 0) != 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) != 0 ||
        !CRYPTO_secure_malloc_init(SECURE_HEAP_SIZE, SECURE_BLOCK_SIZE))
        return NEPH_FAIL(&call->error, NEPH_ERR_IO, "cannot keep secrets out of core dumps");
    return NEPH_OK;
}

static neph_result deal_as(uint32_t dealer, const neph_self *self, const neph_attempt *attempt,
                           const neph_terms *terms, const neph_scalar *constants)
{
    NEPH_CLEANUP(neph_deal_free) neph_deal dealt = {0};
    NEPH_TRY(neph_deal_make(&dealt, terms, constants, &neph_system_random));
    for (size_t i = 0; i < terms->proposal.participants_count; i++) {
        NEPH_SCOPED_BUFFER(dealing);
        NEPH_TRY(neph_deal_write(&dealing, &dealt, terms, self, dealer, i, attempt->run_keys[i],
                                 &neph_system_random));
        neph_party_send_bytes(attempt->parties[i], NEPH_WIRE_DEALING, 0,
                              neph_buffer_span(&dealing));
    }
    return NEPH_OK;
}

neph_result neph_deal_out(const neph_session *session, const neph_attempt *attempt,
                          const neph_scalar *constants)
{
    const neph_wire_proposal_t *proposal = attempt->proposal;
    NEPH_SCOPED_BUFFER(encoded);
    NEPH_CLEANUP(neph_terms_free) neph_terms terms = {0};
    NEPH_TRY(neph_wire_encode(&encoded, NEPH_WIRE(proposal, proposal)));
    NEPH_TRY(neph_terms_parse(&terms, &session->ledger.chain, neph_self_id(session->self),
                              neph_buffer_span(&encoded)));
    for (size_t i = 0; i < proposal->dealers_count; i++)
        NEPH_TRY(deal_as(proposal->dealers[i], session->self, attempt, &terms,
                         constants + i * proposal->count));
    return NEPH_OK;
}
