/* Replies into the client library and an administrator's session. */
#include "tests/fuzz/fuzz.h"

void fuzz_play(neph_span *script)
{
    fuzz_frames(script, true);
}
