/* Makes one request to a keeper. */
#include "host/library/kept/line.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/kept/bed.h"
#include "host/library/kept/keeper.h"
#include "host/library/kept/launch.h"
#include "host/library/system/cancel.h"

#define NO_KEEPER (-3)
#define RETRY_MS 5

int line_open_folder(const char *name, jiffy_error *error)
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

/* The keeper is gone. If it had time, it has left word of why. */
bool line_explain_absence(struct line line, jiffy_error *error)
{
    const char *name = line.name;
    jiffy_error ending;
    struct stat file;
    int fd = openat(line.folder, KEEPER_ENDING, O_RDONLY | O_CLOEXEC);
    bool has_word = fd >= 0 && io_read_at(fd, &ending, sizeof(ending), 0);
    io_close(&fd);
    if (has_word) {
        error_set(error, ending.code, "the sandbox '%s' has ended: %.900s", name, ending.message);
        return error_blame(error, ending.error_number);
    }
    if (fstat(line.folder, &file) == 0 && file.st_nlink == 0)
        return error_set(error, JIFFY_ERROR_STATE, "the sandbox '%s' has been stopped", name);
    char warning[MONITOR_AT_STAKE_SIZE];
    io_read_text(line.folder, KEEPER_AT_STAKE, warning, sizeof(warning));
    return error_set(error, JIFFY_ERROR_MONITOR,
                     "the sandbox '%s' is still starting, or its keeper was killed%s%s; jiffy stop "
                     "%s forgets it",
                     name, *warning ? ", in which case " : "", warning, name);
}

/* As line_request, but NO_KEEPER if none answers. */
static int try_request(struct line line, struct keeper_request message, struct keeper_reply *reply,
                       int *fds, size_t fd_count, jiffy_error *error)
{
    uint64_t deadline = clock_deadline(LINE_PATIENCE_MS);
    int connection = keeper_open_socket(line.folder, false), failure = -1;
    ssize_t size = -1;
    bool is_sent = connection >= 0 &&
                   io_send_message(connection, &message, sizeof(message), NULL, 0, deadline);
    /* These change nothing. A keeper finishes a checkpoint by itself, and drops it. */
    bool may_be_cancelled = message.type == KEEPER_ATTACH || message.type == KEEPER_STATUS ||
                            message.type == KEEPER_CHECKPOINT || message.type == KEEPER_SAVE_DISK;
    if (is_sent && may_be_cancelled && !cancel_await(connection, deadline, error)) {
        close(connection);
        return -1;
    }
    if (is_sent)
        size = io_receive_message(connection, reply, sizeof(*reply), fds, fd_count, deadline);

    if (size < 0 && errno != ENOENT && errno != ECONNREFUSED && errno != EPIPE &&
        errno != ECONNRESET)
        error_system(error, "cannot reach the keeper of '%s'", line.name);
    else if (size < (ssize_t)sizeof(reply->error))
        failure = NO_KEEPER;
    else if (reply->error.code != JIFFY_OK)
        error_copy(error, &reply->error);
    else if (size != sizeof(*reply) && message.type != KEEPER_STOP)
        error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                  "the keeper of '%s' gave a reply of another release's; run: jiffy stop %s",
                  line.name, line.name);
    else if (message.type >= KEEPER_RESET && message.type != KEEPER_FOLDERS &&
             reply->statistics.monitor_pid == 0)
        error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                  "the sandbox '%s' was started by an earlier release, which cannot do this; stop "
                  "it, and start another",
                  line.name);
    else if (fd_count > 0 && fds[0] < 0 && (errno = EMFILE))
        error_system(error, "cannot hear from the keeper of '%s'", line.name);
    else
        return connection;
    for (size_t i = 0; size >= 0 && i < fd_count; i++)
        io_close(&fds[i]);
    io_close(&connection);
    return failure;
}

/* Returns the folder, locked and still hibernated; or -1 while another is waking it. */
static int lock_bed(struct line line)
{
    int locked = openat(line.folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (locked >= 0 && flock(locked, LOCK_EX | LOCK_NB) < 0)
        io_close(&locked);
    if (locked >= 0 && !bed_exists(locked))
        io_unlock(&locked);
    return locked;
}

/* Wakes or removes it, unless another caller is first. Returns NO_KEEPER for another try. */
static int disturb(struct line line, bool removes, jiffy_error *error)
{
    int locked = lock_bed(line);
    if (locked < 0) {
        poll(NULL, 0, RETRY_MS);
        return removes || cancel_check(error) ? NO_KEEPER : -1;
    }
    if (removes)
        keeper_remove_folder(line.name);
    bool is_woken = !removes && launch_again(line.name, line.secrets, locked, error);
    close(locked); /* a keeper's copy holds the lock */
    return removes ? LINE_ASLEEP : is_woken ? NO_KEEPER : -1;
}

/*
 * A keeper listens before it takes the files of a hibernation away, and stops listening only once
 * it has stored them. So it has gone for good only if neither is there, twice in a row.
 */
int line_request(struct line line, struct keeper_request message, struct keeper_reply *reply,
                 int *fds, size_t fd_count, jiffy_error *error)
{
    bool was_missing = false, removes = message.type == KEEPER_STOP;
    message.version = KEEPER_VERSION;
    for (uint64_t deadline = clock_deadline(LINE_PATIENCE_MS); clock_now() < deadline;) {
        int outcome = try_request(line, message, reply, fds, fd_count, error);
        if (outcome != NO_KEEPER)
            return outcome;
        bool is_missing = !bed_exists(line.folder);
        if (is_missing && was_missing)
            break;
        was_missing = is_missing;
        if (!is_missing && !removes && !keeper_wakes(&message))
            return LINE_ASLEEP;
        if (!is_missing && (outcome = disturb(line, removes, error)) != NO_KEEPER)
            return outcome;
    }
    line_explain_absence(line, error);
    return -1;
}

bool line_stop(struct line line, jiffy_error *error)
{
    struct keeper_reply reply;
    int connection =
        line_request(line, (struct keeper_request){.type = KEEPER_STOP}, &reply, NULL, 0, error);
    return connection == LINE_ASLEEP || (connection >= 0 && close(connection) == 0);
}
