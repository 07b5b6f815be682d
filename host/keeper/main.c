/* The keeper: holds one sandbox after its caller has gone, and serves it to its owner alone. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/kept/keeper.h"
#include "host/library/sandbox/clone.h"
#include "host/library/system/thread.h"

#define PATIENCE_MS 30000

_Static_assert(1 + KEEPER_SNAPSHOT_FILES <= MESSAGE_DESCRIPTORS_MAX,
               "one message takes every file");

static struct keeper_start start;
static jiffy_sandbox *sandbox;
static int folder, room;

/* Whoever takes it ends the process, and never lets go. */
static pthread_mutex_t ending = PTHREAD_MUTEX_INITIALIZER;

static void send_reply(int connection, const struct keeper_reply *reply, const int *fds,
                       size_t count)
{
    io_send_message(connection, reply, sizeof(*reply), fds, count, clock_deadline(PATIENCE_MS));
}

static _Noreturn void stop(int connection)
{
    static struct keeper_reply done;
    pthread_mutex_lock(&ending);
    sandbox->driver->act(sandbox, SANDBOX_STOP, &done.error);
    keeper_remove_folder(start.name);
    if (connection >= 0)
        send_reply(connection, &done, NULL, 0);
    _exit(EXIT_SUCCESS);
}

/* The folder stays, so that the next command can say what happened. */
static _Noreturn void leave_word(void)
{
    jiffy_error why = {0};
    pthread_mutex_lock(&ending);
    jiffy_sandbox_check(sandbox, &why);
    if (!monitor_has_anything_at_stake(&((struct local *)sandbox)->monitor))
        unlinkat(folder, KEEPER_AT_STAKE, 0);
    if (io_write_at(room, &why, sizeof(why), 0))
        renameat(folder, KEEPER_ROOM, folder, KEEPER_ENDING);
    /* Before the socket closes, so that whoever finds it closed can remove the folder. */
    flock(folder, LOCK_UN);
    _exit(EXIT_SUCCESS);
}

static void await_hang_up(int connection)
{
    poll(&(struct pollfd){connection, POLLIN, 0}, 1, -1);
}

static void lend_connection(int connection, struct keeper_reply *reply)
{
    int hold, agent = sandbox->driver->connect(sandbox, &hold, &reply->error);
    send_reply(connection, reply, &agent, agent >= 0);
    if (agent < 0)
        return;
    close(agent);
    await_hang_up(connection);
    sandbox->driver->disconnect(sandbox, hold);
}

static void describe(struct keeper_reply *reply)
{
    struct sandbox_status status;
    if (sandbox->driver->status(sandbox, &status, &reply->error))
        keeper_pack_status(&status, reply);
}

static void lend_checkpoint(int connection, struct keeper_reply *reply)
{
    int files[KEEPER_SNAPSHOT_FILES];
    jiffy_snapshot *saved = jiffy_sandbox_checkpoint(sandbox, NULL, &reply->error);
    describe(reply);
    send_reply(connection, reply, files, saved ? keeper_list_files(saved, files) : 0);
    jiffy_snapshot_close(saved);
}

static void lend_journal(int connection, struct keeper_reply *reply)
{
    int journal = sandbox->driver->open_journal(sandbox, &reply->error);
    send_reply(connection, reply, &journal, journal >= 0);
    io_close(&journal);
}

static void list_folders(int connection, struct keeper_reply *reply)
{
    struct folders folders;
    sandbox->driver->folders(sandbox, &folders, NULL);
    reply->statistics.monitor_pid = ((struct local *)sandbox)->at_start.monitor_pid;
    send_reply(connection, reply, NULL, 0);
    io_send_message(connection, &folders, sizeof(folders), NULL, 0, clock_deadline(PATIENCE_MS));
}

static void answer(int connection, const struct keeper_request *request)
{
    struct keeper_reply reply = {0};
    if (request->type == KEEPER_STOP)
        stop(connection);
    if (request->version != KEEPER_VERSION) {
        error_set(
            &reply.error, JIFFY_ERROR_INCOMPATIBLE,
            "the sandbox '%s' was started by another release; use that one, or run: jiffy stop %s",
            start.name, start.name);
        send_reply(connection, &reply, NULL, 0);
    } else if (request->type == KEEPER_CONNECT) {
        lend_connection(connection, &reply);
    } else if (request->type == KEEPER_CHECKPOINT) {
        lend_checkpoint(connection, &reply);
    } else if (request->type == KEEPER_JOURNAL) {
        lend_journal(connection, &reply);
    } else if (request->type == KEEPER_FOLDERS) {
        list_folders(connection, &reply);
    } else {
        if (request->type == KEEPER_ACT)
            sandbox->driver->act(sandbox, request->action, &reply.error);
        else if (request->type == KEEPER_STATUS)
            describe(&reply);
        else if (request->type == KEEPER_RESET && jiffy_sandbox_reset(sandbox, &reply.error))
            reply.statistics.monitor_pid = ((struct local *)sandbox)->at_start.monitor_pid;
        reply.options = start.options;
        reply.network = start.network;
        send_reply(connection, &reply, NULL, 0);
        await_hang_up(connection);
    }
}

static void *serve(void *argument)
{
    int connection = (int)(intptr_t)argument;
    struct ucred peer;
    struct keeper_request request = {0};
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.uid == geteuid() &&
        io_receive_message(connection, &request, sizeof(request), NULL, 0,
                           clock_deadline(PATIENCE_MS)) >=
            (ssize_t)offsetof(struct keeper_request, action))
        answer(connection, &request);
    close(connection);
    return NULL;
}

static void accept_one(int listener)
{
    pthread_t thread;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    void *argument = (void *)(intptr_t)connection; /* NOLINT(performance-no-int-to-ptr) */
    if (connection < 0)
        poll(NULL, 0, 100); /* out of descriptors: wait for a client to leave */
    else if (thread_launch(&thread, serve, argument, NULL))
        pthread_detach(thread);
    else
        close(connection);
}

/* Returns the file, open, or -1. */
static int leave_file(const char *name, const void *bytes, size_t size, jiffy_error *error)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, STORE_FILE_MODE);
    if (fd >= 0 && io_write_at(fd, bytes, size, 0))
        return fd;
    error_system(error, "cannot write to the folder of the sandbox '%s'", start.name);
    io_close(&fd);
    return -1;
}

/* The warning is for whoever finds that the VM or this process was killed. */
static bool prepare_for_ending(jiffy_error *error)
{
    char warning[MONITOR_AT_STAKE_SIZE];
    mounts_warn_of_loss(&start.mounts, warning);
    if ((room = leave_file(KEEPER_ROOM, &(jiffy_error){0}, sizeof(jiffy_error), error)) < 0)
        return false;
    if (!*warning)
        return true;
    int fd = leave_file(KEEPER_AT_STAKE, warning, strlen(warning), error);
    return fd >= 0 && close(fd) == 0;
}

static ssize_t receive_part(void *part, size_t size)
{
    return io_receive_message(STDIN_FILENO, part, size, NULL, 0, clock_deadline(PATIENCE_MS));
}

/* Returns the listening socket, or -1. */
static int take_over(jiffy_error *error)
{
    static struct proxy_start secrets;
    static struct folders folders;
    int files[1 + KEEPER_SNAPSHOT_FILES];
    if (io_receive_message(STDIN_FILENO, &start, sizeof(start), files, 1 + KEEPER_SNAPSHOT_FILES,
                           clock_deadline(PATIENCE_MS)) != sizeof(start) ||
        start.version != KEEPER_VERSION ||
        receive_part(&folders, sizeof(folders)) != sizeof(folders) ||
        receive_part(&secrets, sizeof(secrets)) <= 0) {
        error_set(error, JIFFY_ERROR_HOST,
                  "the keeper is from another release; install Jiffy again");
        return -1;
    }
    if (secrets.secret_count > 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    folder = files[0];
    jiffy_snapshot *snapshot = keeper_adopt_files(start.snapshot, &files[1], error);
    struct clone_order order = {
        .options = keeper_unpack_options(&start.options),
        .network = start.options.has_network ? &start.network : NULL,
        .secrets = secrets.secret_count > 0 ? &secrets : NULL,
        .id = start.name,
        .mounts = start.mounts,
        .folders = folders,
    };
    jiffy_cancel_on(STDIN_FILENO); /* readable if the caller gives up */
    sandbox = snapshot && prepare_for_ending(error) ? clone_start(snapshot, &order, error) : NULL;
    jiffy_cancel_on(-1);
    jiffy_snapshot_close(snapshot);
    int listener = sandbox ? keeper_open_socket(folder, true) : -1;
    if (sandbox && listener < 0) {
        error_system(error, "cannot create the socket of the sandbox '%s'", start.name);
        jiffy_sandbox_close(sandbox);
    }
    return listener;
}

int main(void)
{
    pid_t child = fork();
    if (child > 0)
        return EXIT_SUCCESS;
    jiffy_error outcome = {0};
    bool detached =
        (child == 0 && chdir("/") == 0) || error_system(&outcome, "cannot start a keeper");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});

    int listener = detached ? take_over(&outcome) : -1;
    bool is_wanted = io_send_message(STDIN_FILENO, &outcome, sizeof(outcome), NULL, 0,
                                     clock_deadline(PATIENCE_MS));
    if (listener >= 0 && !is_wanted)
        jiffy_sandbox_close(sandbox);
    if (listener < 0 || !is_wanted)
        return EXIT_FAILURE;

    struct pollfd watches[] = {
        {jiffy_sandbox_fd(sandbox), POLLIN, 0},
        {signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0},
        {listener, POLLIN, 0},
    };
    for (;;) {
        poll(watches, sizeof(watches) / sizeof(*watches), -1);
        if (watches[0].revents)
            leave_word();
        if (watches[1].revents)
            stop(-1);
        if (watches[2].revents)
            accept_one(listener);
    }
}
