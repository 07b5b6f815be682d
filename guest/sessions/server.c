/* The agent's event loop: serves every session and job at once, and reaps as PID 1 must. */
#include "guest/sessions/server.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/volume.h"
#include "guest/sessions/jobs.h"
#include "guest/sessions/log.h"

#define SESSIONS_MAX 1280
#define WATCHES_MAX (SERVER_EXTRAS_MAX + 1 + SESSIONS_MAX + JOBS_OPEN_MAX * JOB_WATCHES)
#define DESCRIPTORS_SOFT 65536
#define DESCRIPTORS_HARD 1048576

static const struct request_services *services;
static struct session *sessions;
static size_t session_count;
static int children;

bool server_init(const struct request_services *provided)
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
    struct session *session = session_count < SESSIONS_MAX ? malloc(sizeof(*session)) : NULL;
    if (!session) {
        close(connection);
        return;
    }
    *session = (struct session){.channel = {.fd = connection, .payload_max = AGENT_REQUEST_MAX}};
    struct session **link = &sessions;
    while (*link)
        link = &(*link)->next;
    *link = session;
    session_count++;
}

static void reap(void)
{
    struct signalfd_siginfo information;
    if (read(children, &information, sizeof(information)) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (struct job *job = jobs_first(); job; job = job->next)
            if (job->state == JOB_RUNNING && job->command.pid == pid)
                job_process_ended(job, status);
}

static void receive(struct session *session)
{
    while (session_is_connected(session)) {
        struct channel_frame frame;
        enum channel_status status = channel_receive(&session->channel, &frame);
        if (status == CHANNEL_WAIT)
            return;
        if (status != CHANNEL_FRAME)
            channel_close(&session->channel);
        else if (session->state == SESSION_NEW)
            requests_take(session, &frame, services);
        else
            job_take_frame(session, &frame);
    }
    job_leave(session);
}

/* False once it is over. */
static bool send_pending(struct session *session)
{
    if (session->state == SESSION_LOGGING)
        log_serve(session);
    if (session->state != SESSION_JOINED) /* or its job does, and goes on when there is room */
        session_flush(session);
    return session_is_connected(session) &&
           (session->state != SESSION_ANSWERED || session_is_sending(session));
}

static void tidy_sessions(void)
{
    for (struct session **link = &sessions, *session; (session = *link);) {
        if (send_pending(session)) {
            link = &session->next;
            continue;
        }
        *link = session->next;
        job_leave(session);
        channel_close(&session->channel);
        free(session);
        session_count--;
    }
}

/* Those that have started since the poll come last, and have no watches. */
static void serve_jobs(const struct pollfd *watch, const struct pollfd *end)
{
    static const struct pollfd none[JOB_WATCHES];
    for (struct job *job = jobs_first(); job; job = job->next) {
        if (job->state == JOB_OVER)
            continue;
        job_serve(job, watch < end ? watch : none);
        watch += watch < end ? JOB_WATCHES : 0;
    }
}

void server_turn(struct pollfd *extras, size_t extra_count, uint64_t deadline)
{
    static struct pollfd watches[WATCHES_MAX];
    struct pollfd *watch = mempcpy(watches, extras, extra_count * sizeof(*extras)), *end = watch;
    *end++ = (struct pollfd){children, POLLIN, 0};
    for (const struct session *session = sessions; session; session = session->next)
        *end++ = (struct pollfd){session->channel.fd, channel_events(&session->channel), 0};
    for (const struct job *job = jobs_first(); job; job = job->next) {
        if (job->state == JOB_OVER)
            continue;
        job_watch(job, end);
        end += JOB_WATCHES;
        deadline = job->deadline < deadline ? job->deadline : deadline;
    }
    poll(watches, (nfds_t)(end - watches), clock_ms_until(deadline));
    memcpy(extras, watches, extra_count * sizeof(*extras));

    if (watch++->revents)
        reap();
    for (struct session *session = sessions; session; session = session->next)
        if (watch++->revents & ~POLLOUT)
            receive(session);
    serve_jobs(watch, end);
    tidy_sessions();
    jobs_tidy();
}

bool server_has_connections(void)
{
    return sessions != NULL;
}
