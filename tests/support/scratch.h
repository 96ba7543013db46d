/* A folder for one test's files. */
#ifndef NEPH_TESTS_SCRATCH_H
#define NEPH_TESTS_SCRATCH_H

#include <string.h>

#include "config/file.h"

/* Its name has a space, a # and an accent. It is removed at the end of the scope. */
#define SCRATCH(name) NEPH_CLEANUP(scratch_remove) neph_path name = scratch_make()

neph_path scratch_make(void);
void scratch_remove(const neph_path *folder);
neph_path scratch_path(const char *folder, const char *name);

/* How many entries it holds. */
size_t scratch_count(const char *folder);

#define assert_mentions(error, phrase) \
    assert_string_equal(strstr((error).text, phrase) ? (phrase) : (error).text, phrase)

#endif
