/*
 * Runs in the guest, as the command behind each run_code. docs/formats.md has the protocol.
 *
 *   client MILLISECONDS    hands its three streams to the interpreter, starting one if none runs
 *   client                 as a clone hook, has the interpreter reseed itself
 *   client install DRAFT   moves a copy of this folder into place
 *   client remove          ends the interpreter, and removes the folder
 *
 * It is C because starting Python would take several times as long as the rest of a call.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "common/message.h"

#define NAME "jiffy-python-1"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define HOOKS "/etc/jiffy/on-clone.d"

enum {
    TIMED_OUT = 1,
    ENDED = 2,
    NO_START = 4,
    FAILED = 8
}; /* bits of the exit status */
enum {
    GRACE_MS = 5000,
    SOON_MS = 20,
    ATTEMPTS = 3,
    LISTENER = 3
};

static volatile sig_atomic_t interrupted;
static sigset_t while_waiting;

/* Each context has a copy of this folder, with a longer name, and all of these follow that. */
static char own_name[64], reseed_name[72], folder[72], mark[80], client[80], hook[96];

static void take_names(const char *path)
{
    const char *found = strstr(path, NAME);
    found = found ? found : NAME;
    snprintf(own_name, sizeof(own_name), "%.*s", (int)strspn(found, NAME_LETTERS), found);
    snprintf(reseed_name, sizeof(reseed_name), "%s-reseed", own_name);
    snprintf(folder, sizeof(folder), "/.%s", own_name);
    snprintf(mark, sizeof(mark), "/dev/shm/.%s", own_name);
    snprintf(client, sizeof(client), "%s/client", folder);
    snprintf(hook, sizeof(hook), HOOKS "/50-%s", own_name);
}

static _Noreturn void fail(int status, const char *what)
{
    dprintf(STDERR_FILENO, "%s: %s\n", what, strerror(errno));
    _exit(status);
}

static void interrupt(int number)
{
    interrupted = number;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* False after SIGINT, or once a deadline other than 0 has passed. */
static bool await_answer(int fd, int64_t deadline)
{
    while (!interrupted) {
        int64_t left = deadline - now_ms();
        struct timespec limit = {0};
        if (left > 0)
            limit = (struct timespec){left / 1000, left % 1000 * 1000000};
        struct pollfd watched = {.fd = fd, .events = POLLIN};
        int ready = ppoll(&watched, 1, deadline ? &limit : NULL, &while_waiting);
        if (ready >= 0)
            return ready;
    }
    return false;
}

/* A socket that has been bound or connected to an abstract name, or -1. */
static int open_socket(const char *name, bool binds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(name);
    memcpy(address.sun_path + 1, name, size);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (binds ? 0 : SOCK_NONBLOCK), 0);
    if (fd < 0)
        return -1;
    if (binds ? bind(fd, (void *)&address, length) == 0 && listen(fd, SOMAXCONN) == 0
              : connect(fd, (void *)&address, length) == 0)
        return fd;
    close(fd);
    return -1;
}

static void spawn_interpreter(int listener)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, listener, LISTENER);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &while_waiting);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char *arguments[] = {"python3", folder, NULL};
    pid_t pid;
    errno = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments, environ);
    if (errno == ENOENT) {
        arguments[0] = "python";
        errno = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments, environ);
    }
    if (errno)
        fail(NO_START, "cannot start python3");
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
}

/* Whoever binds the name starts the interpreter, so there is never a second. */
static int reach_interpreter(void)
{
    for (int round = 0; round < 1000; round++) {
        int fd = open_socket(own_name, false);
        int listener = fd < 0 ? open_socket(own_name, true) : -1;
        if (listener >= 0) {
            fd = open_socket(own_name, false);
            spawn_interpreter(listener);
            close(listener);
        }
        if (fd >= 0)
            return fd;
        usleep(5000);
    }
    fail(FAILED, "cannot reach the interpreter");
}

static bool send_streams(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid()) {
        errno = EPERM;
        fail(FAILED, "another user holds the interpreter's socket");
    }
    const int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    struct iovec byte = {.iov_base = "", .iov_len = 1};
    return message_send(fd, &byte, 1, streams, sizeof(streams) / sizeof(*streams), 0) == 1;
}

/*
 * The interpreter answers and then looks for this shutdown; this shuts down and then looks for its
 * answers. So one sees the other, and the signal never reaches a later call's code.
 */
static int give_up(int fd, pid_t pid)
{
    char done;
    shutdown(fd, SHUT_WR);
    if (!pid && read(fd, &pid, sizeof(pid)) != sizeof(pid))
        return TIMED_OUT; /* still behind another call */
    if (read(fd, &done, 1) == 1 || pid <= 1)
        return TIMED_OUT;
    kill(-pid, SIGINT);
    interrupted = 0;
    if (await_answer(fd, now_ms() + GRACE_MS))
        return read(fd, &done, 1) == 1 ? TIMED_OUT : TIMED_OUT | ENDED;
    kill(-pid, SIGKILL);
    await_answer(fd, now_ms() + GRACE_MS);
    return TIMED_OUT | ENDED;
}

/* The mark exists while the caller takes an interpreter to be alive, so a later one tells of a
 * loss. */
static int conclude(int status)
{
    if (status & ENDED)
        unlink(mark);
    return status;
}

/* How many processes the kernel has killed for want of memory, or -1. */
static long count_memory_kills(void)
{
    static const char label[] = "\noom_kill ";
    char text[16384] = "";
    int fd = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (ssize_t count; (count = read(fd, text + size, sizeof(text) - 1 - size)) > 0;)
        size += (size_t)count;
    close(fd);
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : -1;
}

/* Counting would slow the shortest calls, which have no time to use the memory up. */
static int follow_cell(int fd, pid_t pid, int64_t deadline)
{
    static const char out_of_memory[] = "\xff\0jiffy\xfeO\0"; /* a record with no body */
    long kills = await_answer(fd, now_ms() + SOON_MS) ? -1 : count_memory_kills();
    char done;
    if (!await_answer(fd, deadline))
        return give_up(fd, pid);
    if (read(fd, &done, 1) == 1)
        return 0;
    if (kills >= 0 && count_memory_kills() > kills &&
        write(STDERR_FILENO, out_of_memory, sizeof(out_of_memory)) < 0)
        return FAILED;
    return ENDED;
}

static int run_cell(int64_t timeout_ms)
{
    int64_t deadline = timeout_ms ? now_ms() + timeout_ms : 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int fd = reach_interpreter();
        pid_t pid = 0;
        if (send_streams(fd) && !await_answer(fd, deadline))
            return give_up(fd, 0);
        if (read(fd, &pid, sizeof(pid)) == sizeof(pid))
            return follow_cell(fd, pid, deadline);
        close(fd); /* it ended before it took the request */
    }
    dprintf(STDERR_FILENO, "the interpreter ended as it started\n");
    return NO_START;
}

/* An interpreter that is deep in C code reseeds on its return, so this never fails the clone. */
static int reseed(void)
{
    int fd = open_socket(reseed_name, false);
    if (fd >= 0)
        await_answer(fd, now_ms() + GRACE_MS);
    return 0;
}

static int make_readable(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)place;
    return kind == FTW_SL ? 0 : chmod(path, file->st_mode & S_IXUSR ? 0755 : 0644);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static int install(const char *draft)
{
    umask(022);
    if (nftw(draft, make_readable, 8, FTW_PHYS) != 0)
        fail(FAILED, draft);
    const char *const folders[] = {"/etc", "/etc/jiffy", HOOKS};
    for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++)
        if (mkdir(folders[i], 0755) < 0 && errno != EEXIST)
            fail(FAILED, folders[i]);
    if (symlink(client, hook) < 0 && errno != EEXIST)
        fail(FAILED, HOOKS);
    if (rename(draft, folder) == 0)
        return 0;
    if (access(client, X_OK) < 0) {
        dprintf(STDERR_FILENO, "%s is damaged; remove it\n", folder);
        return FAILED;
    }
    nftw(draft, remove_entry, 8, FTW_PHYS | FTW_DEPTH); /* another caller was first */
    return 0;
}

/* The interpreter itself listens on the socket for reseeds, so that tells its process id. */
static int uninstall(void)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    int fd = open_socket(reseed_name, false);
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 1) {
        kill(-peer.pid, SIGKILL);
        await_answer(fd, now_ms() + GRACE_MS);
    }
    unlink(hook);
    unlink(mark);
    if (nftw(folder, remove_entry, 8, FTW_PHYS | FTW_DEPTH) != 0)
        fail(FAILED, folder);
    return 0;
}

int main(int count, char **arguments)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigprocmask(SIG_BLOCK, &blocked, &while_waiting);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt}, NULL);
    take_names(arguments[0]);
    if (count == 1)
        return reseed();
    if (count == 3 && strcmp(arguments[1], "install") == 0)
        return install(arguments[2]);
    if (strcmp(arguments[1], "remove") == 0)
        return uninstall();
    return conclude(run_cell(strtoll(arguments[1], NULL, 10)));
}
