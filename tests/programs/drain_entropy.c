/* Keeps the processor's source of seeds empty, as a busy neighbour might, until it is killed. */
#include <stdint.h>

int main(void)
{
    for (uint64_t seed;;)
        __asm__ volatile("rdseed %0" : "=r"(seed) : : "cc");
}
