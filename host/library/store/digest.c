/* Tells files by their contents. */
#include "host/library/store/digest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/store/memo.h"
#include "snapshot/checksum.h"

#define PIECE_SIZE (256 << 10)

/* A larger file, like a block device, is hardly a kernel, and would only delay its refusal. */
#define READ_SIZE_MAX (1LL << 30)

uint64_t digest_add_version(uint64_t key, const struct stat *file)
{
    int64_t facts[8] = {file->st_size, file->st_mtim.tv_sec, file->st_mtim.tv_nsec,
                        file->st_ctim.tv_sec, file->st_ctim.tv_nsec};
    return checksum_of(facts, sizeof(facts), key);
}

static bool read_digest(int fd, uint64_t size, uint64_t *digest)
{
    char *piece = malloc(PIECE_SIZE);
    bool is_read = piece != NULL;
    *digest = size;
    for (uint64_t offset = 0; is_read && offset < size; offset += PIECE_SIZE) {
        size_t count = MIN(size - offset, PIECE_SIZE);
        memset(piece + count, 0, PIECE_SIZE - count);
        is_read = io_read_at(fd, piece, count, offset);
        *digest = checksum_of(piece, PIECE_SIZE, *digest);
    }
    free(piece);
    return is_read;
}

bool digest_add_file(uint64_t *key, int fd, const char *path, jiffy_error *error)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return error_system(error, "cannot read %s", path);
    uint64_t version = digest_add_version(0, &file), digest[4] = {version};
    if (S_ISREG(file.st_mode) && file.st_size <= READ_SIZE_MAX &&
        !memo_recall(path, version, digest)) {
        if (!read_digest(fd, (uint64_t)file.st_size, digest))
            return error_system(error, "cannot read %s", path);
        memo_keep(path, version, digest[0]);
    }
    *key = checksum_of(digest, sizeof(digest), *key) | 1;
    return true;
}
