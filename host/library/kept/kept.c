/* Starts, lists and removes kept sandboxes. */
#include "host/library/kept/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/kept/keeper.h"
#include "host/library/kept/remote.h"
#include "host/library/sandbox/clone.h"
#include "host/library/system/cancel.h"
#include "host/library/system/helper.h"

/* Returns the folder, locked, or -1. */
static int lock_folder(int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) < 0)
        io_close(&folder);
    return folder;
}

/* The name of one that has ended is free. Its folder goes, so that its old handles stay dead. */
static int claim_name(const char *name, jiffy_error *error)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, error), folder = -1;
    if (parent >= 0 && paths_format(path, error, "%s/%s", parent_path, name)) {
        TEMP_FAILURE_RETRY(flock(parent, LOCK_EX));
        if ((folder = lock_folder(parent, name)) >= 0)
            store_remove_folder(path);
        io_close(&folder);
        if (mkdirat(parent, name, 0700) == 0)
            folder = lock_folder(parent, name);
        if (folder < 0 && errno == EEXIST)
            error_set(error, JIFFY_ERROR_EXISTS,
                      "the sandbox '%s' exists; choose another name, or run: jiffy stop %s", name,
                      name);
        else if (folder < 0)
            error_system(error, "cannot create %s", path);
    }
    io_unlock(&parent);
    return folder;
}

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

static bool hand_over(const struct keeper_start *start, const struct clone_order *order, int folder,
                      const jiffy_snapshot *snapshot, jiffy_error *error)
{
    int ends[2], files[1 + KEEPER_SNAPSHOT_FILES] = {folder};
    size_t count = 1 + keeper_list_files(snapshot, &files[1]);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket");
    bool spawned = spawn_keeper(ends[1], error);
    close(ends[1]);

    jiffy_error outcome;
    if (spawned) {
        io_send_message(ends[0], start, sizeof(*start), files, count, CLOCK_NEVER);
        io_send_message(ends[0], &order->folders, sizeof(order->folders), NULL, 0, CLOCK_NEVER);
        io_send_message(ends[0], order->secrets ? (const void *)order->secrets : "",
                        order->secrets ? sizeof(*order->secrets) : 1, NULL, 0, CLOCK_NEVER);
        await_outcome(ends[0], &outcome);
    }
    close(ends[0]);
    return spawned && (outcome.code == JIFFY_OK || error_copy(error, &outcome));
}

static jiffy_sandbox *start_kept(const char *name, jiffy_snapshot *snapshot,
                                 const struct clone_order *order, jiffy_error *error)
{
    struct keeper_start start = {KEEPER_VERSION, .mounts = order->mounts};
    if (order->network)
        start.network = *order->network;
    start.options = keeper_pack_options(&order->options, order->network != NULL);
    if (!(name ? store_check_name("sandbox", name, true, error)
               : sandbox_make_id(start.name, error)))
        return NULL;
    if (name)
        snprintf(start.name, sizeof(start.name), "%s", name);
    snprintf(start.snapshot, sizeof(start.snapshot), "%s", snapshot->name);

    int folder = claim_name(start.name, error);
    if (folder < 0)
        return NULL;
    bool started = hand_over(&start, order, folder, snapshot, error);
    if (!started)
        keeper_remove_folder(start.name);
    close(folder); /* the keeper's copy holds the lock */
    return started ? jiffy_kept_attach(start.name, error) : NULL;
}

jiffy_sandbox *jiffy_kept_start(const char *name, jiffy_snapshot *snapshot,
                                const jiffy_sandbox_options *options, jiffy_error *error)
{
    struct clone_order order;
    struct network_plan *network;
    jiffy_sandbox *sandbox = clone_parse_order(options, &order, &network, error)
                                 ? start_kept(name, snapshot, &order, error)
                                 : NULL;
    free(network);
    return sandbox;
}

bool jiffy_kept_remove(const char *name, jiffy_error *error)
{
    int folder = remote_open_folder(name, error);
    if (folder < 0)
        return false;
    struct stat file;
    jiffy_error failure;
    bool removed = remote_stop(folder, name, &failure) || error_copy(error, &failure);
    /* Without word of an earlier ending, it is the stop that has gone wrong in the guest. */
    bool lost_writes = !removed && failure.code == JIFFY_ERROR_GUEST &&
                       faccessat(folder, KEEPER_ENDING, F_OK, 0) < 0;
    if (!removed && !lost_writes && flock(folder, LOCK_EX | LOCK_NB) == 0) {
        char warning[MONITOR_AT_STAKE_SIZE];
        io_read_text(folder, KEEPER_AT_STAKE, warning, sizeof(warning));
        /* Or the name may be another's by now. */
        if (fstat(folder, &file) == 0 && file.st_nlink > 0)
            keeper_remove_folder(name);
        removed =
            !*warning || error_set(error, JIFFY_ERROR_GUEST,
                                   "the sandbox '%s' had already ended, and %s", name, warning);
    }
    io_unlock(&folder);
    return removed;
}

bool kept_forget_if_ended(const char *name)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, NULL), folder = -1;
    if (parent >= 0 && TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0)
        folder = lock_folder(parent, name);
    bool has_ended = folder >= 0 && paths_format(path, NULL, "%s/%s", parent_path, name);
    if (has_ended)
        store_remove_folder(path);
    io_unlock(&folder);
    io_unlock(&parent);
    return has_ended;
}

char **jiffy_kept_list(jiffy_error *error)
{
    return store_list_folder(KEEPER_FOLDER, error);
}
