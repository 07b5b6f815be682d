/* Gives an open snapshot or image a name in the store. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/store/stored.h"

#define COPY_SIZE (16 * SNAPSHOT_PAGE_SIZE)

static bool copy_sparsely(int source, int copy)
{
    static const uint8_t zeros[COPY_SIZE];
    uint8_t *bytes = malloc(COPY_SIZE);
    uint64_t offset = 0;
    ssize_t count = -1;
    while (bytes &&
           (count = TEMP_FAILURE_RETRY(pread(source, bytes, COPY_SIZE, (off_t)offset))) > 0 &&
           (memcmp(bytes, zeros, (size_t)count) == 0 ||
            io_write_at(copy, bytes, (size_t)count, offset)))
        offset += (uint64_t)count;
    free(bytes);
    return count == 0 && ftruncate(copy, (off_t)offset) == 0;
}

/*
 * A hard link, so that snapshots share their layers and removing one breaks no other. A file whose
 * last name has been removed cannot get another, and is copied.
 */
static bool add_file(int folder, const char *name, int fd)
{
    char source[IO_PATH_SIZE];
    if (linkat(AT_FDCWD, io_path(source, fd, ""), folder, name, AT_SYMLINK_FOLLOW) == 0)
        return fsync(fd) == 0;
    int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, STORE_FILE_MODE);
    bool copied = copy >= 0 && copy_sparsely(fd, copy) && fsync(copy) == 0;
    io_close(&copy);
    return copied;
}

bool stored_write(const jiffy_snapshot *snapshot, int folder, const jiffy_snapshot *sibling)
{
    const struct snapshot *contents = &snapshot->contents;
    bool added = add_file(folder, STORED_MANIFEST, snapshot->manifest);
    for (unsigned i = 0; added && i < snapshot->info.layers; i++) {
        char name[STORED_LAYER_NAME_SIZE];
        stored_layer_name(name, i);
        bool is_shared = sibling && i < sibling->info.layers &&
                         sibling->contents.header->layers[i].id == contents->header->layers[i].id;
        added = add_file(folder, name, (is_shared ? &sibling->contents : contents)->layers[i]);
    }
    return added;
}

bool stored_publish(const jiffy_snapshot *snapshot, bool replace, jiffy_error *error)
{
    struct store_stage stage;
    bool published = store_begin(&stage, error) &&
                     (stored_write(snapshot, stage.folder, NULL) ||
                      error_system(error, "cannot write the %s '%s'", store_noun(snapshot->kind),
                                   snapshot->name)) &&
                     store_publish(&stage, snapshot->kind, snapshot->name, replace, error);
    store_discard(&stage);
    return published;
}
