#include "tests/support/scratch.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/unit.h"

neph_path scratch_make(void)
{
    neph_path made = scratch_path(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "néph #XXXXXX");
    neph_path real;
    assert_non_null(mkdtemp(made.text));
    assert_non_null(realpath(made.text, real.text));
    return real;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void scratch_remove(const neph_path *folder)
{
    assert_int_equal(nftw(folder->text, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

neph_path scratch_path(const char *folder, const char *name)
{
    neph_path path;
    assert_ok(neph_path_join(&path, folder, name, NULL));
    return path;
}

size_t scratch_count(const char *folder)
{
    size_t count = 0;
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    assert_true(entries && closedir(entries) == 0);
    return count;
}
