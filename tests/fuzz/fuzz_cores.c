/* Frames into the node and combiner cores, from any party and in any state. */
#include "tests/fuzz/fuzz.h"

void fuzz_play(neph_span *script)
{
    fuzz_frames(script, false);
}
