/* The caller's half of the jail: starts a program inside new namespaces. */
#include "jailer/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Plus the process id. No distribution hands out ids between here and 2^31. */
#define UID_BASE 0x70000000u

static const struct {
    enum jail_wall wall;
    int flag;
} namespaces[] = {
    {JAIL_USER, CLONE_NEWUSER},   {JAIL_MOUNT, CLONE_NEWNS}, {JAIL_PID, CLONE_NEWPID},
    {JAIL_NETWORK, CLONE_NEWNET}, {JAIL_IPC, CLONE_NEWIPC},  {JAIL_UTS, CLONE_NEWUTS},
};
#define NAMESPACE_COUNT (sizeof(namespaces) / sizeof(*namespaces))

struct birth {
    int program, socket;
    const char *name;
    bool has_user_namespace;
    uint32_t failed_wall;
    int error_number;
};

/* execve would drop what jail_enter needs. libcap allocates memory, which this child must not. */
static bool keep_capabilities(void)
{
    static const int needed[] = {CAP_SYS_ADMIN, CAP_SETPCAP,      CAP_SETUID,
                                 CAP_SETGID,    CAP_DAC_OVERRIDE, CAP_FOWNER};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    sets[0].inheritable = sets[0].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < sizeof(needed) / sizeof(*needed); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, needed[i], 0, 0) < 0)
            return false;
    return true;
}

/* Runs in the caller's memory while its thread waits, so it makes system calls and nothing else. */
__attribute__((no_sanitize("address", "thread"))) static int be_born(void *argument)
{
    struct birth *birth = argument;
    birth->failed_wall = JAIL_USER;
    if (!birth->has_user_namespace || keep_capabilities()) {
        birth->failed_wall = 0;
        long program = syscall(SYS_fcntl, birth->program, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        long socket = syscall(SYS_fcntl, birth->socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        /* Out of reach of the caller's terminal. */
        bool ready = program >= 0 && socket >= 0 && syscall(SYS_setsid) >= 0;
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            ready = ready && syscall(SYS_dup2, socket, fd) == fd;
        if (ready && syscall(SYS_close_range, STDERR_FILENO + 1, ~0u, CLOSE_RANGE_CLOEXEC) == 0)
            syscall(SYS_execveat, program, "", (const char *[]){birth->name, NULL},
                    (const char *[]){NULL}, AT_EMPTY_PATH);
        birth->failed_wall = JAIL_PROCESS;
    }
    birth->error_number = errno;
    return 1;
}

__attribute__((no_sanitize("address", "thread"))) static int do_nothing(void *argument)
{
    return argument != NULL;
}

/*
 * libc has no wrapper for clone3, which alone starts a child inside a cgroup; moving it there later
 * can take tens of milliseconds. The child calls `function` on its own stack, and exits.
 */
static long clone_and_call(struct clone_args *arguments, int (*function)(void *), void *argument)
{
    long result = SYS_clone3;
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jnz 1f\n\t"
                     "mov %[argument], %%rdi\n\t"
                     "call *%[function]\n\t"
                     "mov %%eax, %%edi\n\t"
                     "mov %[exit], %%eax\n\t"
                     "syscall\n"
                     "1:"
                     : "+a"(result)
                     : "D"(arguments), "S"(sizeof(*arguments)), [function] "d"(function),
                       [argument] "b"(argument), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "cc", "memory");
    return result;
}

static bool write_file(int folder, const char *path, const char *text)
{
    int fd = openat(folder, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
    close(fd);
    return written;
}

/* Sharing the memory makes this as fast for a caller with gigabytes mapped as for a small one. */
static bool start_child(struct jail_call call, int flags, int cgroup, struct jail_process *process,
                        bool *is_in_cgroup)
{
    int pidfd = -1;
    flags |= CLONE_VM | CLONE_VFORK | CLONE_PIDFD;
    struct clone_args arguments = {
        .flags = (unsigned)flags | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .pidfd = (uintptr_t)&pidfd,
        .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling takes this process's */
        .stack = (uintptr_t)call.stack,
        .stack_size = call.stack_size,
        .cgroup = cgroup >= 0 ? (unsigned)cgroup : 0,
    };
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* none of the caller's handlers may run there */
    long result = clone_and_call(&arguments, call.function, call.argument);
    *is_in_cgroup = result > 0;
    /* Containers hide clone3, since a seccomp filter cannot read its flags. */
    if (result == -ENOSYS)
        result = clone(call.function, call.stack + call.stack_size, flags | SIGCHLD, call.argument,
                       &pidfd);
    else if (result < 0)
        errno = (int)-result;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *process = (struct jail_process){(pid_t)result, result > 0 ? pidfd : -1};
    return result > 0;
}

bool jail_call_in_child(struct jail_call call, int flags)
{
    struct jail_process child;
    bool is_in_cgroup;
    if (!start_child(call, flags, -1, &child, &is_in_cgroup))
        return false;
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)child.pidfd, &(siginfo_t){0}, WEXITED));
    close(child.pidfd);
    return true;
}

/* clone does not say which namespace it refused, so ask for one more at a time. */
static uint32_t find_refused_wall(struct jail_call probe, int wanted, int cgroup)
{
    int flags = 0, error_number = errno;
    for (size_t i = 0; i <= NAMESPACE_COUNT; i++) {
        flags |= i > 0 ? namespaces[i - 1].flag & wanted : 0;
        if (!jail_call_in_child(probe, flags))
            return i > 0 ? namespaces[i - 1].wall : JAIL_PROCESS;
    }
    errno = error_number;
    return cgroup >= 0 ? JAIL_CGROUP : JAIL_PROCESS;
}

/* In time, since every jailed program first waits for a message. */
static bool move_to_cgroup(pid_t pid, int cgroup)
{
    char number[16];
    snprintf(number, sizeof(number), "%d", pid);
    return write_file(cgroup, "cgroup.procs", number);
}

uint32_t jail_spawn(const struct jail_order *order, struct jail_process *process)
{
    int flags = 0;
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        flags |= order->without & namespaces[i].wall ? 0 : namespaces[i].flag;

    struct birth birth = {order->program, order->socket, order->name, flags & CLONE_NEWUSER};
    int parent = order->as_sibling ? CLONE_PARENT : 0;
    bool is_in_cgroup;
    _Alignas(16) char stack[16 << 10];
    struct jail_call call = {be_born, &birth, stack, sizeof(stack)};
    if (!start_child(call, flags | parent, order->cgroup, process, &is_in_cgroup))
        return find_refused_wall((struct jail_call){do_nothing, NULL, stack, sizeof(stack)}, flags,
                                 order->cgroup);
    if (birth.failed_wall) {
        errno = birth.error_number;
        return birth.failed_wall;
    }
    if (order->cgroup >= 0 && !is_in_cgroup && !move_to_cgroup(process->pid, order->cgroup))
        return JAIL_CGROUP;
    return 0;
}

/* Root inside a user namespace is somebody else outside it, and has no ids to give away. */
static bool is_real_root(void)
{
    if (geteuid() != 0)
        return false;
    char map[128] = "";
    int fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, map, sizeof(map) - 1) > 0;
    if (fd >= 0)
        close(fd);
    return !known || strstr(map, " 4294967295\n");
}

static bool write_map(pid_t pid, const char *name, uint32_t id)
{
    char path[64], map[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    snprintf(map, sizeof(map), "%u %u 1", id, id);
    return write_file(AT_FDCWD, path, map);
}

/* An ordinary user's namespace maps no id, so nothing in it can own a file or a namespace. */
uint32_t jail_assign_uid(const struct jail_process *process, uint32_t without, uint32_t *uid)
{
    *uid = !(without & JAIL_UID) && is_real_root() ? UID_BASE + (uint32_t)process->pid : 0;
    if (*uid == 0 || (without & JAIL_USER) ||
        (write_map(process->pid, "uid_map", *uid) && write_map(process->pid, "gid_map", *uid)))
        return 0;
    return JAIL_UID;
}
