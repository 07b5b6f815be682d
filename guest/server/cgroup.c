/* Gives each command a cgroup, so that all its descendants can be killed, frozen and counted. */
#include "guest/server/cgroup.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

#define ROOT "/sys/fs/cgroup"
#define FREEZE_TIMEOUT_MS 10000

/* A fork bomb hits this limit while the guest still has memory to kill it with. */
#define MEMORY_PER_TASK (256 << 10)

static int commands = -1; /* the parent of every command's cgroup */

/*
 * A snapshot holds the next cgroup, and the last one stays, so one call neither makes nor removes.
 */
static int next = -1;
static unsigned next_id, spent_id;

static bool write_setting(int folder, const char *name, const char *value)
{
    int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, value, strlen(value)) > 0;
    close(fd);
    return written;
}

static bool has_line(int fd, const char *line)
{
    char text[256] = {0};
    return pread(fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, line);
}

bool cgroup_init(void)
{
    struct sysinfo system;
    if (sysinfo(&system) < 0 || mkdir(ROOT "/jiffy", 0755) < 0)
        return false;
    commands = open(ROOT "/jiffy", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    char tasks[32];
    snprintf(tasks, sizeof(tasks), "%lu", system.totalram * system.mem_unit / MEMORY_PER_TASK);
    return write_setting(AT_FDCWD, ROOT "/cgroup.subtree_control", "+memory +pids") &&
           write_setting(commands, "cgroup.subtree_control", "+memory") &&
           write_setting(commands, "pids.max", tasks);
}

/* Its root is where a child is born, since moving the agent there and back would take longer. */
static bool enter_namespace(void)
{
    int child = -1;
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP | CLONE_NEWCGROUP | CLONE_PIDFD,
        .pidfd = (uintptr_t)&child,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)commands,
    };
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (pid == 0)
        _exit(pause());
    if (pid < 0)
        return false;
    bool entered = setns(child, CLONE_NEWCGROUP) == 0;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    close(child);
    return entered;
}

bool cgroup_confine(void)
{
    static const char *const optional[] = {"+cpu", "+cpuset", "+io"};
    for (size_t i = 0; i < sizeof(optional) / sizeof(*optional); i++)
        write_setting(AT_FDCWD, ROOT "/cgroup.subtree_control", optional[i]);
    /* A cgroup that hands a controller down can hold no process. */
    return write_setting(commands, "cgroup.subtree_control", "-memory") && enter_namespace() &&
           write_setting(commands, "cgroup.subtree_control", "+memory") &&
           umount2(ROOT, MNT_DETACH) == 0 &&
           mount("cgroup2", ROOT, "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0;
}

static void remove_spent(void)
{
    char name[16];
    snprintf(name, sizeof(name), "%u", spent_id);
    if (spent_id != 0)
        unlinkat(commands, name, AT_REMOVEDIR);
    spent_id = 0;
}

static void make_next(void)
{
    char name[16];
    if (next >= 0)
        return;
    snprintf(name, sizeof(name), "%u", ++next_id);
    if (mkdirat(commands, name, 0755) == 0)
        next = openat(commands, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int cgroup_create(unsigned *id)
{
    make_next();
    int cgroup = next;
    next = -1;
    *id = next_id;
    return cgroup;
}

void cgroup_adopt(int cgroup, pid_t process)
{
    char number[16];
    snprintf(number, sizeof(number), "%d", process);
    write_setting(cgroup, "cgroup.procs", number);
}

void cgroup_kill(int cgroup)
{
    write_setting(cgroup, "cgroup.kill", "1");
}

void cgroup_kill_released(unsigned id)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/cgroup.kill", id);
    write_setting(commands, path, "1");
}

bool cgroup_saw_oom_kill(int cgroup)
{
    int events = openat(cgroup, "memory.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return false;
    bool killed = !has_line(events, "\noom_kill 0\n");
    close(events);
    return killed;
}

void cgroup_release(int cgroup, unsigned id)
{
    close(cgroup);
    remove_spent();
    spent_id = id;
}

bool cgroup_freeze(void)
{
    remove_spent();
    make_next();
    if (!write_setting(commands, "cgroup.freeze", "1"))
        return false;
    int events = openat(commands, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return false;
    uint64_t deadline = clock_deadline(FREEZE_TIMEOUT_MS);
    bool frozen;
    while (!(frozen = has_line(events, "frozen 1")) && clock_now() < deadline)
        poll(&(struct pollfd){events, POLLPRI, 0}, 1, clock_ms_until(deadline));
    close(events);
    return frozen;
}

void cgroup_thaw(void)
{
    write_setting(commands, "cgroup.freeze", "0");
}
