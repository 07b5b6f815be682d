/* Hands the importer the files of an OCI layout, and no other file of the host's. */
#include "host/source/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/untrusted/job_message.h"

#define FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define BLOBS "blobs/sha256/"

static bool has_digest(int fd, const char *expected)
{
    static uint8_t bytes[256 << 10];
    char text[2 * SHA256_DIGEST_SIZE + 1] = "";
    struct sha256_ctx state;
    sha256_init(&state);
    for (ssize_t count; (count = read(fd, bytes, sizeof(bytes))) > 0;)
        sha256_update(&state, (size_t)count, bytes);
    sha256_digest(&state, SHA256_DIGEST_SIZE, bytes);
    base16_encode_update(text, SHA256_DIGEST_SIZE, bytes);
    return strcmp(text, expected) == 0;
}

/* Build tools link to blobs elsewhere. Whoever has named a file's digest knows its contents. */
static bool may_leave_for(int fd, const char *path)
{
    return strncmp(path, BLOBS, strlen(BLOBS)) == 0 && has_digest(fd, path + strlen(BLOBS));
}

bool layout_open(int folder, const struct job_message *request, int *fd, jiffy_error *error)
{
    const char *path = request->text;
    struct open_how how = {.flags = FLAGS, .resolve = RESOLVE_BENEATH};
    struct stat file;
    *fd = -1;
    if (!job_message_names_part(request) || fstatat(folder, path, &file, 0) < 0 ||
        !S_ISREG(file.st_mode))
        return true;
    if ((*fd = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how))) >= 0)
        return true;
    if (errno != EXDEV || (*fd = openat(folder, path, FLAGS)) < 0)
        return error_system(error, "cannot open its file '%s'", path);
    if (may_leave_for(*fd, path))
        return true;
    io_close(fd);
    return strcmp(path, "manifest.json") == 0 || /* a root folder may have such a link */
           error_set(error, JIFFY_ERROR_INVALID,
                     "its file '%s' is a link that leads out of it; copy it with cp -rL", path);
}
