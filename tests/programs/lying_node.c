/* nephele-node, with a lie in every run. The linker sends some of the core's calls here.
 *
 *     LIE=refuse RESULT=N   declines, to the administrator and the nodes, with that result
 *     LIE=mute RESULT=N     refuses the administrator, and says nothing to the nodes
 *     LIE=feign RESULT=N    refuses the administrator, blaming node 1, and takes part all the same
 *     LIE=cheat             deals a wrong value to the first participant */
#include <stdlib.h>
#include <string.h>

#include "resharing/consent.h"

#define INTERPOSE(name)                                    \
    __typeof__(name) real_##name __asm__("__real_" #name); \
    __typeof__(name) lying_##name __asm__("__wrap_" #name)

INTERPOSE(neph_consent);
INTERPOSE(neph_resharing_receive);
INTERPOSE(neph_deal_make);

static bool lies(const char *how)
{
    const char *lie = getenv("LIE");
    return lie && strcmp(lie, how) == 0;
}

static neph_result result(void)
{
    const char *number = getenv("RESULT");
    return number ? (neph_result)strtoul(number, NULL, 10) : NEPH_ERR_DENIED;
}

neph_result lying_neph_consent(neph_resharing *resharing, neph_run *run, neph_wire_refusal_t *why)
{
    if (!lies("refuse"))
        return real_neph_consent(resharing, run, why);
    why->number = UINT64_MAX / 2;
    return result();
}

neph_result lying_neph_resharing_receive(neph_resharing *resharing, neph_peer *peer,
                                         const neph_frame *frame)
{
    if (frame->type == NEPH_WIRE_PROPOSAL && frame->tag && (lies("mute") || lies("feign"))) {
        const neph_wire_refusal_t why = neph_blame(result(), lies("feign") ? 1 : 0);
        neph_mesh_send(resharing->mesh, peer, NEPH_WIRE_REFUSAL, frame->tag,
                       NEPH_WIRE(refusal, &why));
    }
    return lies("mute") ? NEPH_OK : real_neph_resharing_receive(resharing, peer, frame);
}

neph_result lying_neph_deal_make(neph_deal *deal, const neph_terms *terms,
                                 const neph_scalar *constants, const neph_random *random)
{
    NEPH_TRY(real_neph_deal_make(deal, terms, constants, random));
    if (lies("cheat"))
        neph_scalar_negate(terms->shape.curve, deal->values.at, deal->values.at);
    return NEPH_OK;
}
