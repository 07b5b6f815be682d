/* A kept sandbox: every operation is a request to its keeper. */
#include "host/library/kept/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/kept/keeper.h"
#include "host/library/system/cancel.h"
#include "host/library/vm/monitor.h"

/* A request may have to wait for a checkpoint, which writes all that has changed. */
#define PATIENCE_MS 600000

struct remote {
    jiffy_sandbox sandbox;
    int folder;
};

/* The keeper is gone. If it had time, it has left word of why. */
static bool explain_absence(int folder, const char *name, jiffy_error *error)
{
    jiffy_error ending;
    struct stat file;
    int fd = openat(folder, KEEPER_ENDING, O_RDONLY | O_CLOEXEC);
    bool has_word = fd >= 0 && io_read_at(fd, &ending, sizeof(ending), 0);
    io_close(&fd);
    if (has_word) {
        error_set(error, ending.code, "the sandbox '%s' has ended: %.900s", name, ending.message);
        return error_blame(error, ending.error_number);
    }
    if (fstat(folder, &file) == 0 && file.st_nlink == 0)
        return error_set(error, JIFFY_ERROR_STATE, "the sandbox '%s' has been stopped", name);
    char warning[MONITOR_AT_STAKE_SIZE];
    io_read_text(folder, KEEPER_AT_STAKE, warning, sizeof(warning));
    return error_set(error, JIFFY_ERROR_MONITOR,
                     "the sandbox '%s' is still starting, or its keeper was killed%s%s; jiffy stop "
                     "%s forgets it",
                     name, *warning ? ", in which case " : "", warning, name);
}

/* Returns the connection, still open, or -1. */
static int request(int folder, const char *name, struct keeper_request message,
                   struct keeper_reply *reply, int *fds, size_t fd_count, jiffy_error *error)
{
    uint64_t deadline = clock_deadline(PATIENCE_MS);
    message.version = KEEPER_VERSION;
    int connection = keeper_open_socket(folder, false);
    ssize_t size = -1;
    bool is_sent = connection >= 0 &&
                   io_send_message(connection, &message, sizeof(message), NULL, 0, deadline);
    /* These change nothing. A keeper finishes a checkpoint by itself, and drops it. */
    bool may_be_cancelled = message.type == KEEPER_ATTACH || message.type == KEEPER_STATUS ||
                            message.type == KEEPER_CHECKPOINT;
    if (is_sent && may_be_cancelled && !cancel_await(connection, deadline, error)) {
        close(connection);
        return -1;
    }
    if (is_sent)
        size = io_receive_message(connection, reply, sizeof(*reply), fds, fd_count, deadline);

    if (size < 0 && errno != ENOENT && errno != ECONNREFUSED && errno != EPIPE &&
        errno != ECONNRESET)
        error_system(error, "cannot reach the keeper of '%s'", name);
    else if (size < (ssize_t)sizeof(reply->error))
        explain_absence(folder, name, error);
    else if (reply->error.code != JIFFY_OK)
        error_copy(error, &reply->error);
    else if (size != sizeof(*reply) && message.type != KEEPER_STOP)
        error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                  "the keeper of '%s' gave a reply of another release's; run: jiffy stop %s", name,
                  name);
    else if (fd_count > 0 && fds[0] < 0 && (errno = EMFILE))
        error_system(error, "cannot hear from the keeper of '%s'", name);
    else
        return connection;
    for (size_t i = 0; size >= 0 && i < fd_count; i++)
        io_close(&fds[i]);
    io_close(&connection);
    return -1;
}

static bool ask(jiffy_sandbox *sandbox, struct keeper_request message, struct keeper_reply *reply,
                int *fds, size_t fd_count, jiffy_error *error)
{
    int connection = request(((struct remote *)sandbox)->folder, sandbox->id, message, reply, fds,
                             fd_count, error);
    return connection >= 0 && close(connection) == 0;
}

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection = -1;
    *hold = request(((struct remote *)sandbox)->folder, sandbox->id,
                    (struct keeper_request){.type = KEEPER_CONNECT}, &reply, &connection, 1, error);
    return connection;
}

static void disconnect_agent(jiffy_sandbox *sandbox, int hold)
{
    (void)sandbox;
    close(hold);
}

bool remote_stop(int folder, const char *name, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection =
        request(folder, name, (struct keeper_request){.type = KEEPER_STOP}, &reply, NULL, 0, error);
    return connection >= 0 && close(connection) == 0;
}

static bool reset(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct keeper_reply reply;
    return ask(sandbox, (struct keeper_request){.type = KEEPER_RESET}, &reply, NULL, 0, error) &&
           (reply.statistics.monitor_pid != 0 ||
            error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                      "the sandbox '%s' was started by an earlier release, which cannot reset it; "
                      "stop it, and start another",
                      sandbox->id));
}

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    struct keeper_reply reply;
    if (action == SANDBOX_RESET)
        return reset(sandbox, error);
    if (action == SANDBOX_STOP)
        return remote_stop(((struct remote *)sandbox)->folder, sandbox->id, error);
    return ask(sandbox, (struct keeper_request){.type = KEEPER_ACT, .action = action}, &reply, NULL,
               0, error);
}

static bool get_status(jiffy_sandbox *sandbox, struct sandbox_status *status, jiffy_error *error)
{
    struct keeper_reply reply;
    if (!ask(sandbox, (struct keeper_request){.type = KEEPER_STATUS}, &reply, NULL, 0, error))
        return false;
    keeper_unpack_status(&reply, status);
    return true;
}

static jiffy_snapshot *checkpoint(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct keeper_reply reply;
    int files[KEEPER_SNAPSHOT_FILES];
    if (!ask(sandbox, (struct keeper_request){.type = KEEPER_CHECKPOINT}, &reply, files,
             KEEPER_SNAPSHOT_FILES, error))
        return NULL;
    return keeper_adopt_files(reply.statistics.snapshot, files, error);
}

static int open_journal(jiffy_sandbox *sandbox, jiffy_error *error)
{
    struct keeper_reply reply;
    int journal = -1;
    ask(sandbox, (struct keeper_request){.type = KEEPER_JOURNAL}, &reply, &journal, 1, error);
    return journal;
}

/* A keeper that is too old for the request has no folders. */
static bool get_folders(jiffy_sandbox *sandbox, struct folders *folders, jiffy_error *error)
{
    struct keeper_reply reply;
    *folders = (struct folders){0};
    int connection =
        request(((struct remote *)sandbox)->folder, sandbox->id,
                (struct keeper_request){.type = KEEPER_FOLDERS}, &reply, NULL, 0, error);
    bool is_known = connection >= 0 &&
                    (reply.statistics.monitor_pid == 0 ||
                     io_receive_message(connection, folders, sizeof(*folders), NULL, 0,
                                        clock_deadline(PATIENCE_MS)) == sizeof(*folders) ||
                     explain_absence(((struct remote *)sandbox)->folder, sandbox->id, error));
    io_close(&connection);
    return is_known;
}

static void destroy(jiffy_sandbox *sandbox)
{
    io_close(&sandbox->end_fd);
    io_close(&((struct remote *)sandbox)->folder);
    free(sandbox->network);
    free(sandbox);
}

int remote_open_folder(const char *name, jiffy_error *error)
{
    char relative[PATH_MAX], path[PATH_MAX];
    if (!store_check_name("sandbox", name, true, error) ||
        !paths_format(relative, error, KEEPER_FOLDER "/%s", name) ||
        !paths_state(path, relative, error))
        return -1;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        error_set(error, JIFFY_ERROR_NOT_FOUND,
                  "there is no sandbox '%s'; jiffy ps lists them, and jiffy start makes one", name);
    else if (folder < 0)
        error_system(error, "cannot open %s", path);
    return folder;
}

jiffy_sandbox *jiffy_kept_attach(const char *name, jiffy_error *error)
{
    static const struct sandbox_driver driver = {connect_agent, disconnect_agent, act,
                                                 get_status,    checkpoint,       open_journal,
                                                 destroy,       get_folders};
    struct remote *remote = malloc(sizeof(*remote));
    if (!remote) {
        error_memory(error);
        return NULL;
    }
    struct keeper_reply reply;
    jiffy_sandbox *sandbox = &remote->sandbox;
    *remote = (struct remote){{&driver, 1, .end_fd = -1, .close = sandbox_release},
                              remote_open_folder(name, error)};
    if (remote->folder < 0 ||
        (sandbox->end_fd =
             request(remote->folder, name, (struct keeper_request){.type = KEEPER_ATTACH}, &reply,
                     NULL, 0, error)) < 0 ||
        !network_plan_copy(reply.options.has_network ? &reply.network : NULL, NULL,
                           &sandbox->network, error)) {
        destroy(sandbox);
        return NULL;
    }
    snprintf(sandbox->id, sizeof(sandbox->id), "%s", name);
    uint64_t patience_ms = reply.options.start_timeout_ms;
    sandbox->patience_ms = patience_ms ? patience_ms : MONITOR_PATIENCE_MS;
    sandbox->unsafe_without = reply.options.unsafe_without;
    return sandbox;
}
