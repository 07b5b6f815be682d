/* Writes a snapshot as one file, as in common/wire/export.h. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/export.h"
#include "host/library/store/stored.h"
#include "host/library/system/cancel.h"
#include "host/library/system/host.h"

#define PACKED_SIZE (128 << 10)

struct exporter {
    const char *path;
    int fd;
    uint64_t size;
    ZSTD_CCtx *packer;
    char packed[PACKED_SIZE];
};

static bool pack(struct exporter *exporter, const void *bytes, size_t size, ZSTD_EndDirective end,
                 jiffy_error *error)
{
    ZSTD_inBuffer input = {bytes, size, 0};
    size_t unwritten;
    do {
        ZSTD_outBuffer output = {exporter->packed, sizeof(exporter->packed), 0};
        unwritten = ZSTD_compressStream2(exporter->packer, &output, &input, end);
        if (ZSTD_isError(unwritten))
            return error_memory(error);
        if (!io_write_at(exporter->fd, exporter->packed, output.pos, exporter->size))
            return error_set(error, JIFFY_ERROR_SYSTEM, "cannot write %s: %m; choose another place",
                             exporter->path);
        exporter->size += output.pos;
    } while (input.pos < size || (end == ZSTD_e_end && unwritten > 0));
    return true;
}

static bool pack_batch(void *context, enum snapshot_space space, uint32_t first, uint32_t count,
                       const uint8_t *pages, jiffy_error *error)
{
    (void)space, (void)first;
    return cancel_check(error) &&
           pack(context, pages, (size_t)count * SNAPSHOT_PAGE_SIZE, ZSTD_e_continue, error);
}

static bool pack_snapshot(const jiffy_snapshot *snapshot, int fd, const char *path,
                          jiffy_error *error)
{
    struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION,
                                   (uint32_t)snapshot->contents.header->preamble.size};
    struct exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return error_memory(error);
    exporter->path = path;
    exporter->fd = fd;
    exporter->size = 0;
    exporter->packer = ZSTD_createCCtx();
    if (exporter->packer)
        ZSTD_CCtx_setParameter(exporter->packer, ZSTD_c_checksumFlag, 1);
    bool packed = (exporter->packer || error_memory(error)) &&
                  pack(exporter, &header, sizeof(header), ZSTD_e_continue, error) &&
                  pack(exporter, snapshot->bytes, header.manifest_size, ZSTD_e_continue, error) &&
                  stored_walk_pages(snapshot, 0, pack_batch, exporter, error) &&
                  pack(exporter, "", 0, ZSTD_e_end, error);
    ZSTD_freeCCtx(exporter->packer);
    free(exporter);
    return packed;
}

/*
 * Without a name where the file system allows that, so that not even a kill leaves a part behind.
 * It is for its owner alone: it holds the guest's memory.
 */
static int open_unnamed(const char *path, char partial[PATH_MAX], jiffy_error *error)
{
    char folder[PATH_MAX];
    uint64_t random;
    if (!host_random(&random, sizeof(random), error) || !paths_format(folder, error, "%s", path) ||
        !paths_format(partial, error, "%s.partial-%08x", path, (unsigned)random))
        return -1;
    int fd = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP)
        fd = open(partial, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        error_system(error, "cannot write %s", path);
    return fd;
}

static bool give_name(int fd, const char *partial, const char *path)
{
    char own[IO_PATH_SIZE];
    struct stat file;
    io_path(own, fd, "");
    return fstat(fd, &file) == 0 &&
           (file.st_nlink > 0 ||
            linkat(AT_FDCWD, own, AT_FDCWD, partial, AT_SYMLINK_FOLLOW) == 0) &&
           rename(partial, path) == 0;
}

bool jiffy_snapshot_export(const jiffy_snapshot *snapshot, const char *path, jiffy_error *error)
{
    char partial[PATH_MAX];
    struct stat file;
    if (lstat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return error_set(error, JIFFY_ERROR_INVALID, "%s is not a plain file; name one to write",
                         path);
    int fd = open_unnamed(path, partial, error);
    if (fd < 0)
        return false;
    bool exported = pack_snapshot(snapshot, fd, path, error) &&
                    ((fsync(fd) == 0 && give_name(fd, partial, path)) ||
                     error_system(error, "cannot write %s", path));
    if (!exported)
        unlink(partial);
    close(fd);
    return exported;
}
