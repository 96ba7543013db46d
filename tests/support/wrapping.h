/* The linker's --wrap sends other objects' calls of a function to the stand-in that WRAPS it, which
 * reaches the function itself through one that is declared REAL. */
#ifndef NEPH_TESTS_WRAPPING_H
#define NEPH_TESTS_WRAPPING_H

/* These declare wrap_NAME and real_NAME, with the function's own type. */
#define WRAPS(name) __typeof__(name) wrap_##name __asm__("__wrap_" #name)
#define REAL(name) __typeof__(name) real_##name __asm__("__real_" #name)

#endif
