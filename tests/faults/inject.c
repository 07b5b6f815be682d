/* Makes one system call fail, through seccomp's notifications. */
#include "tests/faults/inject.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define TURNS_PER_PLACE 3
#define PATIENCE_MS 100000

/* Given valid arguments, the kernel never fails these, or does their work even if it does. */
static const int infallible[] = {
    SYS_arch_prctl,
    SYS_brk,
    SYS_clock_gettime,
    SYS_close,
    SYS_exit,
    SYS_exit_group,
    SYS_geteuid,
    SYS_getpid,
    SYS_gettid,
    SYS_munmap,
    SYS_rseq,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_set_tid_address,
    SYS_tgkill,
    SYS_waitid,
    SYS_set_robust_list,
    SYS_pidfd_send_signal,
};

_Atomic bool inject_is_armed;

static struct {
    void (*work)(void);
    int call; /* or -1 for all */
    int listener;
    sem_t is_listening;
} job;

static void *run_job(void *unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_futex, 2, 0), /* which hands the listener over */
        BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)job.call, 0, job.call < 0 ? 0 : 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    job.listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                     &(struct sock_fprog){COUNT(steps), steps});
    if (job.listener < 0)
        err(EXIT_FAILURE, "cannot install a filter");
    sem_post(&job.is_listening);
    job.work();
    return unused;
}

static bool can_fail(int call)
{
    for (size_t i = 0; i < COUNT(infallible); i++)
        if (infallible[i] == call)
            return false;
    return true;
}

/* The listener hangs up once the last thread or process under the filter has been reaped. */
static void supervise(void (*work)(void), int call,
                      bool (*fails)(struct inject_fault made, pid_t thread))
{
    pthread_t worker;
    job.work = work;
    job.call = call;
    sem_init(&job.is_listening, 0, 0);
    if (pthread_create(&worker, NULL, run_job, NULL) != 0 || sem_wait(&job.is_listening) < 0)
        errx(EXIT_FAILURE, "cannot start a thread");

    struct pollfd watch = {job.listener, POLLIN, 0};
    while (poll(&watch, 1, PATIENCE_MS) > 0 && !(watch.revents & POLLHUP)) {
        struct seccomp_notif notice = {0};
        if (ioctl(job.listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            continue;
        pid_t thread = (pid_t)notice.pid;
        struct inject_fault made = {tgkill(getpid(), thread, 0) < 0, notice.data.nr,
                                    notice.data.nr == SYS_ioctl ? (unsigned)notice.data.args[1]
                                                                : 0};
        bool is_failed = inject_is_armed && can_fail(made.call) && fails(made, thread);
        struct seccomp_notif_resp answer = {notice.id, .error = is_failed ? -ENOMEM : 0,
                                            .flags =
                                                is_failed ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(job.listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    if (!(watch.revents & POLLHUP))
        errx(EXIT_FAILURE, "it hangs, or has left a thread or a process behind");
    pthread_join(worker, NULL);
    close(job.listener);
}

static bool are_alike(const struct inject_fault *left, const struct inject_fault *right)
{
    return left->in_child == right->in_child && left->call == right->call &&
           left->request == right->request;
}

/* The stack pointer tells apart the callers of one wrapper in libc. The line ends with both. */
static uint64_t find_place(pid_t thread)
{
    char path[32], line[256] = "";
    snprintf(path, sizeof(path), "/proc/%d/syscall", thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    while (pread(fd, line, sizeof(line) - 1, 0) > 0 && !strchr(line, ' '))
        sched_yield(); /* it says "running" until the thread has gone to sleep */
    close(fd);
    char *counter = strrchr(line, ' ');
    if (!counter)
        return 0;
    *counter = '\0';
    return strtoull(strrchr(line, ' '), NULL, 0) ^ strtoull(counter + 1, NULL, 0) << 32;
}

static struct {
    struct inject_fault *faults;
    size_t fault_count, made_count;
    struct {
        struct inject_fault call;
        uint64_t place;
    } made[1 << 16];
} census;

static bool take_note(struct inject_fault made, pid_t thread)
{
    uint64_t place = find_place(thread);
    unsigned from_here = 0;
    for (size_t i = 0; i < census.made_count; i++) {
        if (are_alike(&census.made[i].call, &made)) {
            made.turn++;
            from_here += census.made[i].place == place;
        }
    }
    if (census.made_count == COUNT(census.made) || census.fault_count == INJECT_FAULTS_MAX)
        errx(EXIT_FAILURE, "it makes too many system calls");
    census.made[census.made_count].call = made;
    census.made[census.made_count++].place = place;
    if (from_here < TURNS_PER_PLACE)
        census.faults[census.fault_count++] = made;
    return false;
}

size_t inject_list(void (*work)(void), struct inject_fault faults[INJECT_FAULTS_MAX])
{
    census.faults = faults;
    census.fault_count = census.made_count = 0;
    supervise(work, -1, take_note);
    return census.fault_count;
}

static const struct inject_fault *chosen;
static unsigned turns;

static bool is_chosen(struct inject_fault made, pid_t thread)
{
    (void)thread;
    return are_alike(&made, chosen) && turns++ == chosen->turn;
}

bool inject_fail(void (*work)(void), const struct inject_fault *fault)
{
    chosen = fault;
    turns = 0;
    supervise(work, fault->call, is_chosen);
    return turns > fault->turn;
}
