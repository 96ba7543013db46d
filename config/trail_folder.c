#include "config/trail_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef char file_name[32];

static const char *name_of(file_name name, uint64_t number)
{
    snprintf(name, sizeof(file_name), "%08" PRIu64 ".jsonl", number);
    return name;
}

neph_result neph_trail_file_path(neph_path *path, const char *folder, uint64_t number,
                                 neph_error *error)
{
    file_name name;
    return neph_path_join(path, folder, name_of(name, number), error);
}

static neph_result unreadable(const char *path, neph_error *error)
{
    return NEPH_FAIL(error, NEPH_ERR_IO, "cannot read %s: %s", path, strerror(errno));
}

neph_result neph_trail_files_find(neph_trail_files *files, const char *folder, uint64_t least,
                                  neph_error *error)
{
    *files = (neph_trail_files){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return unreadable(folder, error);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        file_name name;
        struct stat status;
        const uint64_t number = strtoull(entry->d_name, NULL, 10);
        if (number == 0 || number < least || strcmp(entry->d_name, name_of(name, number)) != 0 ||
            fstatat(dirfd(listing), name, &status, 0) != 0)
            continue;
        files->first = files->first && files->first < number ? files->first : number;
        files->last = files->last > number ? files->last : number;
        files->size += (uint64_t)status.st_size;
    }
    closedir(listing);
    return NEPH_OK;
}

neph_result neph_trail_file_read(neph_buffer *text, const char *path, uint64_t *offset,
                                 neph_error *error)
{
    NEPH_TRY(neph_buffer_reserve(text, NEPH_TRAIL_PAGE));
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return unreadable(path, error);
    const ssize_t size = pread(file, text->data + text->size, NEPH_TRAIL_PAGE, (off_t)*offset);
    const neph_result result = size < 0 ? unreadable(path, error) : NEPH_OK;
    close(file);
    NEPH_TRY(result);
    text->size += (size_t)size;
    *offset += (uint64_t)size;
    return NEPH_OK;
}

neph_result neph_trail_read(neph_buffer *text, const char *folder, neph_trail_place *place,
                            neph_error *error)
{
    const size_t before = text->size;
    for (neph_trail_place at = *place;; at = (neph_trail_place){at.file + 1, 0}) {
        neph_trail_files files;
        neph_path path;
        NEPH_TRY(neph_trail_files_find(&files, folder, at.file, error));
        if (files.first != at.file && at.offset > 0)
            return NEPH_FAIL(error, NEPH_ERR_IO,
                             "a file of the trail was deleted while it was read: try again");
        if (files.first == 0)
            return NEPH_OK;
        at.file = files.first;
        NEPH_TRY(neph_trail_file_path(&path, folder, at.file, error));
        NEPH_TRY(neph_trail_file_read(text, path.text, &at.offset, error));
        if (text->size > before || at.file == files.last) {
            *place = at;
            return NEPH_OK;
        }
    }
}
