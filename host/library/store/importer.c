/* Has an image or a volume made from its source, as in common/wire/import.h. */
#include "host/library/store/importer.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/system/cancel.h"
#include "host/library/system/helper.h"

#define FAREWELL_MS 2000

static bool follow(int socket, const jiffy_import_options *options, jiffy_error *error)
{
    jiffy_error message;
    for (;;) {
        if (!cancel_await(socket, CLOCK_NEVER, error))
            return false;
        if (io_receive_message(socket, &message, sizeof(message), NULL, 0, CLOCK_NEVER) !=
            sizeof(message))
            break;
        message.message[sizeof(message.message) - 1] = '\0';
        if (message.code != JIFFY_OK)
            return error_copy(error, &message);
        if (!*message.message)
            return true;
        if (options->on_progress)
            options->on_progress(options->context, message.message);
    }
    return error_set(error, JIFFY_ERROR_SYSTEM,
                     "jiffy-source crashed or was killed; check the host's memory, and that its "
                     "libraries are installed (libarchive13, libnettle8)");
}

/* It ends the importer first, so that nothing goes on writing in the stage. */
static void dismiss(pid_t pid, int socket)
{
    shutdown(socket, SHUT_WR);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, FAREWELL_MS)) == 0)
        kill(pid, SIGKILL); /* it may be opening a pipe that has no writer */
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

bool importer_run(const struct store_stage *stage, const char *source, uint64_t volume_size,
                  const jiffy_import_options *options, jiffy_error *error)
{
    char limit[24], size[24], without[16], folder[PATH_MAX];
    snprintf(limit, sizeof(limit), "%" PRIu64,
             options->size_limit ? options->size_limit : (uint64_t)IMPORT_DEFAULT_SIZE_LIMIT);
    snprintf(size, sizeof(size), "%" PRIu64, volume_size);
    snprintf(without, sizeof(without), "%u", options->unsafe_without);
    /* Such a path, from a shell's <(...), means nothing in another process. */
    bool is_lent = fnmatch("@(/dev/stdin|/dev/fd/*|/proc/self/fd/*)", source, FNM_EXTMATCH) == 0;
    int ends[2], lent = is_lent ? open(source, O_RDONLY | O_CLOEXEC) : -1;
    if ((is_lent && lent < 0) || !realpath(stage->path, folder) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        io_close(&lent);
        return error_system(error, "cannot start importing %s", source);
    }

    /* With the caller's environment, in which skopeo finds logins and proxies. */
    pid_t pid =
        helper_spawn(JIFFY_STRINGS("jiffy-source", is_lent ? "/dev/stdin" : source, folder, limit,
                                   size, without),
                     environ, strcmp(source, "-") == 0 ? STDIN_FILENO : lent, ends[1], error);
    io_close(&lent);
    close(ends[1]);
    bool done = pid > 0 && follow(ends[0], options, error);
    if (pid > 0)
        dismiss(pid, ends[0]);
    close(ends[0]);
    return done;
}
