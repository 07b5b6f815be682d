/* Runs the importer, so that no archive is ever parsed in the caller's process. */
#include "host/library/store/importer.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/system/helper.h"

#define DEFAULT_SIZE_LIMIT (32ULL << 30)

static bool follow(int socket, const jiffy_import_options *options, jiffy_error *error)
{
    jiffy_error message;
    while (io_receive_message(socket, &message, sizeof(message), NULL, 0, CLOCK_NEVER) ==
           sizeof(message)) {
        message.message[sizeof(message.message) - 1] = '\0';
        if (message.code != JIFFY_OK)
            return error_copy(error, &message);
        if (!*message.message)
            return true;
        if (options->on_progress)
            options->on_progress(options->context, message.message);
    }
    return error_set(error, JIFFY_ERROR_SYSTEM,
                     "the importer crashed or was killed; check the source, the host's memory, "
                     "and that its libraries are installed (libarchive13, libext2fs2)");
}

bool importer_run(const struct store_stage *stage, const char *source, uint64_t volume_size,
                  const jiffy_import_options *options, jiffy_error *error)
{
    char limit[24], size[24], folder[PATH_MAX];
    snprintf(limit, sizeof(limit), "%" PRIu64,
             options->size_limit ? options->size_limit : (uint64_t)DEFAULT_SIZE_LIMIT);
    snprintf(size, sizeof(size), "%" PRIu64, volume_size);
    /* Such a path, from a shell's <(...), means nothing in another process. */
    bool is_lent = fnmatch("@(/dev/stdin|/dev/fd/*|/proc/self/fd/*)", source, FNM_EXTMATCH) == 0;
    int ends[2], lent = is_lent ? open(source, O_RDONLY | O_CLOEXEC) : -1;
    if ((is_lent && lent < 0) || !realpath(stage->path, folder) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        io_close(&lent);
        return error_system(error, "cannot start importing %s", source);
    }

    /* With the caller's environment, in which skopeo finds logins and proxies. */
    pid_t pid = helper_spawn(
        JIFFY_STRINGS("jiffy-import", is_lent ? "/dev/stdin" : source, folder, limit, size),
        environ, strcmp(source, "-") == 0 ? STDIN_FILENO : lent, ends[1], error);
    io_close(&lent);
    close(ends[1]);
    bool done = pid > 0 && follow(ends[0], options, error);
    close(ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return done;
}
