/* Runs the importer, so that no archive is ever parsed in the caller's process. */
#include "sdk/lib/importer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/clock.h"
#include "sdk/lib/error.h"
#include "sdk/lib/helper.h"
#include "sdk/lib/io.h"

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
                     "the importer crashed or was killed; check the source, and the host's memory");
}

bool importer_run(const struct store_stage *stage, const char *source, uint64_t volume_size,
                  const jiffy_import_options *options, jiffy_error *error)
{
    char limit[24], size[24], folder[PATH_MAX];
    snprintf(limit, sizeof(limit), "%" PRIu64,
             options->size_limit ? options->size_limit : (uint64_t)DEFAULT_SIZE_LIMIT);
    snprintf(size, sizeof(size), "%" PRIu64, volume_size);
    int ends[2];
    if (!realpath(stage->path, folder) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot start the importer");

    /* With the caller's environment, in which skopeo finds logins and proxies. */
    bool reads_input = strcmp(source, "-") == 0 || strcmp(source, "/dev/stdin") == 0;
    pid_t pid = helper_spawn(JIFFY_STRINGS("jiffy-import", source, folder, limit, size), environ,
                             reads_input ? STDIN_FILENO : -1, ends[1], error);
    close(ends[1]);
    bool done = pid > 0 && follow(ends[0], options, error);
    close(ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return done;
}
