/* The agent's event loop: serves every session at once, and reaps every process as PID 1 must. */
#include "guest/server/server.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/volume.h"

#define COMMANDS_MAX 1024 /* a process in the background counts while it holds its streams */
#define SESSIONS_MAX (COMMANDS_MAX + 256) /* the rest are for the agent's own operations */
#define DESCRIPTORS_SOFT 65536
#define DESCRIPTORS_HARD 1048576

enum {
    WATCH_LISTENER,
    WATCH_CHILDREN,
    WATCH_SESSIONS
};

static const struct session_services *services;
static struct session sessions[SESSIONS_MAX];
static size_t session_count;
static int children;

bool server_init(const struct session_services *provided)
{
    services = provided;
    signal(SIGPIPE, SIG_IGN);
    /* A time-out must fire although the command keeps thousands of processes busy. */
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    /* But it need not preempt a command at each write: let that fill its pipe first. */
    sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &(struct sched_param){0});
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_SOFT, DESCRIPTORS_HARD});

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    children = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    return children >= 0 && cgroup_init() && command_init() && volume_init();
}

void server_add(int connection)
{
    if (session_count == SESSIONS_MAX) {
        close(connection);
        return;
    }
    session_init(&sessions[session_count], connection);
    sessions[session_count].is_spare = session_count >= COMMANDS_MAX;
    session_count++;
}

static void reap(void)
{
    struct signalfd_siginfo information;
    if (read(children, &information, sizeof(information)) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < session_count; i++)
            if (sessions[i].state == SESSION_RUNNING && sessions[i].command.pid == pid)
                session_process_ended(&sessions[i], status);
}

bool server_turn(int listener, uint64_t deadline)
{
    static struct pollfd watches[WATCH_SESSIONS + SESSIONS_MAX * SESSION_WATCHES];
    struct pollfd *session_watches = &watches[WATCH_SESSIONS];
    watches[WATCH_LISTENER] = (struct pollfd){listener, POLLIN, 0};
    watches[WATCH_CHILDREN] = (struct pollfd){children, POLLIN, 0};
    for (size_t i = 0; i < session_count; i++) {
        session_watch(&sessions[i], &session_watches[i * SESSION_WATCHES]);
        if (sessions[i].deadline < deadline)
            deadline = sessions[i].deadline;
    }
    poll(watches, WATCH_SESSIONS + session_count * SESSION_WATCHES, clock_ms_until(deadline));

    if (watches[WATCH_CHILDREN].revents)
        reap();
    size_t kept = 0;
    for (size_t i = 0; i < session_count; i++)
        if (session_serve(&sessions[i], &session_watches[i * SESSION_WATCHES], services))
            sessions[kept++] = sessions[i];
    session_count = kept;
    return watches[WATCH_LISTENER].revents != 0;
}

bool server_has_connections(void)
{
    for (size_t i = 0; i < session_count; i++)
        if (sessions[i].channel.fd >= 0)
            return true;
    return false;
}
