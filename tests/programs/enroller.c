/* Enrols a client through an administrator's session, after another administrator whose clock is a
 * minute ahead has barred it.
 *
 *     enroller IDENTITY [PID...]
 *
 * The processes, which are the test's nodes, are killed once the session has connected to them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/session.h"

static neph_result enrol(int count, char **words, neph_error *error)
{
    NEPH_REQUIRE(count >= 2, NEPH_ERR_ARGUMENT);
    neph_wire_record_t record = {.kind = NEPH_WIRE_RECORD_CLIENT,
                                 .sequence = neph_wall_ms() + 60000,
                                 .name = "enrolled",
                                 .has_identity = true};
    NEPH_TRY(neph_identity_read(&record.identity, words[1], error));
    NEPH_TRY(neph_identity_id(record.client, &record.identity));
    NEPH_SCOPED_SESSION(session);
    NEPH_TRY(neph_session_open(&session, NULL, error));
    NEPH_TRY(neph_session_reach(session, session->ledger.chain.head->body.nodes_count, error));
    for (int i = 2; i < count; i++) {
        const pid_t node = (pid_t)strtol(words[i], NULL, 10);
        NEPH_REQUIRE(node > 1 && kill(node, SIGKILL) == 0, NEPH_ERR_ARGUMENT);
    }

    NEPH_SCOPED_BUFFER(barring);
    NEPH_TRY(neph_record_make(&barring, &session->ledger.chain, &record, session->self));
    const neph_span signed_record = neph_buffer_span(&barring);
    NEPH_TRY(neph_session_publish_signed(session, &signed_record, 1, error));
    const uint64_t rival = record.sequence;
    record.allowed = true;
    NEPH_TRY(neph_session_publish_records(session, &record, 1, error));

    NEPH_TRY(neph_session_read_records(session, error));
    const neph_record *standing =
        neph_ledger_record(&session->ledger, NEPH_WIRE_RECORD_CLIENT, NULL, record.client, 0);
    if (!standing || !standing->allowed || standing->sequence != rival + 1)
        return NEPH_FAIL(error, NEPH_ERR_SUPERSEDED, "the enrolment does not stand");
    return NEPH_OK;
}

int main(int argc, char **argv)
{
    neph_error error = {{0}};
    const neph_result result = enrol(argc, argv, &error);
    if (result != NEPH_OK)
        fprintf(stderr, "%s: %s\n", neph_result_text(result), error.text);
    return result != NEPH_OK;
}
