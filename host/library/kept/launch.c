/* Starts a keeper. */
#include "host/library/kept/launch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/kept/keeper.h"
#include "host/library/system/cancel.h"
#include "host/library/system/helper.h"

/* Absolute, since the keeper leaves the caller's folder. */
static bool format_setting(char setting[PATH_MAX], const char *name, const char *path,
                           jiffy_error *error)
{
    char absolute[PATH_MAX];
    return paths_format(setting, error, "%s=%s", name,
                        path && realpath(path, absolute) ? absolute
                        : path                           ? path
                                                         : "");
}

/*
 * It gets none of the caller's descriptors, signal settings or environment, which may hold secrets.
 */
static bool spawn_keeper(int socket, jiffy_error *error)
{
    char state[PATH_MAX], helpers[PATH_MAX], settings[3][PATH_MAX];
    if (!paths_helper(helpers, ".", error) || !paths_state(state, ".", error) ||
        !format_setting(settings[0], "JIFFY_HOME", state, error) ||
        !format_setting(settings[1], "JIFFY_LIBEXEC", helpers, error) ||
        !format_setting(settings[2], "JIFFY_CGROUP", secure_getenv("JIFFY_CGROUP"), error))
        return false;

    pid_t pid =
        helper_spawn(JIFFY_STRINGS("jiffy-keeper"),
                     (char *[]){settings[0], settings[1], settings[2], NULL}, socket, -1, error);
    if (pid > 0) /* it forks and exits at once, so that the keeper is no child of the caller's */
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return pid > 0;
}

/*
 * Each of the keeper's own waits has a deadline, and its death closes the socket. After a shutdown,
 * it has either sent its outcome or never will, and then ends its sandbox.
 */
static void await_outcome(int socket, jiffy_error *outcome)
{
    error_set(outcome, JIFFY_ERROR_HOST, "the keeper ended as it started; install Jiffy again");
    if (!cancel_await(socket, CLOCK_NEVER, outcome))
        shutdown(socket, SHUT_RDWR);
    jiffy_error received;
    if (io_receive_message(socket, &received, sizeof(received), NULL, 0, CLOCK_NEVER) ==
        sizeof(received))
        *outcome = received;
}

/* One byte stands for none. */
static void send_part(int socket, const void *part, size_t size)
{
    io_send_message(socket, part ? part : "", part ? size : 1, NULL, 0, CLOCK_NEVER);
}

bool launch_new(const struct keeper_start *start, const struct clone_order *order, int folder,
                const jiffy_snapshot *snapshot, jiffy_error *error)
{
    int ends[2], files[1 + KEEPER_SNAPSHOT_FILES] = {folder};
    size_t count = 1 + (snapshot ? keeper_list_files(snapshot, &files[1]) : 0);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    bool spawned = spawn_keeper(ends[1], error);
    close(ends[1]);

    jiffy_error outcome;
    if (spawned) {
        io_send_message(ends[0], start, sizeof(*start), files, count, CLOCK_NEVER);
        send_part(ends[0], &order->folders, sizeof(order->folders));
        send_part(ends[0], order->secrets, sizeof(*order->secrets));
        send_part(ends[0], order->traits, sizeof(*order->traits));
        await_outcome(ends[0], &outcome);
    }
    close(ends[0]);
    return spawned && (outcome.code == JIFFY_OK || error_copy(error, &outcome));
}

bool launch_again(const char *name, const struct proxy_start *secrets, int folder,
                  jiffy_error *error)
{
    struct keeper_start start = {KEEPER_VERSION};
    snprintf(start.name, sizeof(start.name), "%s", name);
    return launch_new(&start, &(struct clone_order){.secrets = secrets}, folder, NULL, error);
}
