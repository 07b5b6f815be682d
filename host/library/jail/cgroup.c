/* A cgroup for one VM, which holds its limits on the host. */
#include "host/library/jail/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/system/host.h"

#define PREFIX "jiffy-vm-"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define TRIES_MAX 8
#define CPU_PERIOD_US 100000
#define CPU_LIMIT_MIN 10 /* the kernel's least quota is 1 ms */

static bool write_text(int folder, const char *name, const char *text)
{
    int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;
    io_close(&fd);
    return written;
}

static bool offers(int folder, const char *controller)
{
    char enabled[256], request[16], *rest = enabled;
    io_read_text(folder, "cgroup.subtree_control", enabled, sizeof(enabled));
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (strcmp(word, controller) == 0)
            return true;

    /* Only the root may have both processes and controllers for its children. */
    char processes[2];
    bool is_root = faccessat(folder, "cgroup.type", F_OK, 0) < 0;
    snprintf(request, sizeof(request), "+%s", controller);
    return io_read_text(folder, "cgroup.procs", processes, sizeof(processes)) &&
           (is_root || !*processes) && write_text(folder, "cgroup.subtree_control", request);
}

static int open_if_delegated(const char *path, const struct cgroup_limits *limits)
{
    struct statfs system;
    int folder = open(path, FOLDER_FLAGS);
    if (folder < 0 || fstatfs(folder, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
        faccessat(folder, "cgroup.procs", W_OK, AT_EACCESS) < 0 ||
        (limits->memory && !offers(folder, "memory")) || (limits->cpu && !offers(folder, "cpu")) ||
        (limits->tasks && !offers(folder, "pids")))
        io_close(&folder);
    return folder;
}

/* The nearest that will do, from this process's own cgroup upwards. */
static int search_ancestors(const struct cgroup_limits *limits, char path[PATH_MAX])
{
    static const char root[] = "/sys/fs/cgroup";
    char lines[PATH_MAX] = "\n";
    io_read_text(AT_FDCWD, "/proc/self/cgroup", lines + 1, sizeof(lines) - 1);
    const char *own = strstr(lines, "\n0::");
    if (!own || !paths_format(path, NULL, "%s%.*s", root, (int)strcspn(own + 4, "\n"), own + 4))
        return -1;
    int folder;
    while ((folder = open_if_delegated(path, limits)) < 0 && strlen(path) > strlen(root))
        *strrchr(path, '/') = '\0';
    return folder;
}

int cgroup_find_parent(const struct cgroup_limits *limits, char path[PATH_MAX], jiffy_error *error)
{
    const char *chosen = secure_getenv("JIFFY_CGROUP");
    bool is_chosen = chosen && *chosen;
    if (is_chosen && !paths_format(path, error, "%s", chosen))
        return -1;
    int folder = is_chosen ? open_if_delegated(path, limits) : search_ancestors(limits, path);
    if (folder < 0)
        error_set(
            error, JIFFY_ERROR_HOST,
            "%s that you may write to with the controllers%s%s%s, so such limits are refused; "
            "start Jiffy under systemd-run --user --scope, or set JIFFY_CGROUP to an empty "
            "cgroup that is delegated to you",
            is_chosen ? "JIFFY_CGROUP is not a cgroup v2" : "there is no cgroup v2",
            limits->memory ? " memory" : "", limits->cpu ? " cpu" : "",
            limits->tasks ? " pids" : "");
    return folder;
}

static int is_ours(const struct dirent *entry)
{
    return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0;
}

/* One in use is locked. The others were left by callers that were killed. */
static void sweep(int parent)
{
    struct dirent **entries = NULL;
    int count = scandirat(parent, ".", &entries, is_ours, NULL);
    for (int i = 0; i < count; i++) {
        int folder = openat(parent, entries[i]->d_name, FOLDER_FLAGS);
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            unlinkat(parent, entries[i]->d_name, AT_REMOVEDIR);
        io_close(&folder);
        free(entries[i]);
    }
    free(entries);
}

static bool set_limits(int folder, const struct cgroup_limits *limits)
{
    char memory[32], cpu[48], tasks[32];
    snprintf(memory, sizeof(memory), "%" PRIu64, limits->memory);
    snprintf(cpu, sizeof(cpu), "%" PRIu64 " %d", (uint64_t)limits->cpu * CPU_PERIOD_US / 1000,
             CPU_PERIOD_US);
    snprintf(tasks, sizeof(tasks), "%u", limits->tasks);
    if (limits->memory) /* absent on a host without swap */
        write_text(folder, "memory.swap.max", "0");
    return (!limits->memory || write_text(folder, "memory.max", memory)) &&
           (!limits->cpu || write_text(folder, "cpu.max", cpu)) &&
           (!limits->tasks || write_text(folder, "pids.max", tasks));
}

bool cgroup_make(struct cgroup *cgroup, const struct cgroup_limits *limits, jiffy_error *error)
{
    char path[PATH_MAX];
    uint64_t id;
    *cgroup = (struct cgroup){-1, -1};
    if (!limits->memory && !limits->cpu && !limits->tasks)
        return true;
    if (limits->cpu && limits->cpu < CPU_LIMIT_MIN)
        return error_set(error, JIFFY_ERROR_INVALID, "the CPU limit is too low; the least is 0.01");
    if ((cgroup->parent = cgroup_find_parent(limits, path, error)) < 0)
        return false;

    /* Another's sweep can take a new folder before it is locked. The parent is no place for a
     * lock against that, since any user could hold it. */
    sweep(cgroup->parent);
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        if (!host_random(&id, sizeof(id), error))
            return false;
        snprintf(cgroup->name, sizeof(cgroup->name), PREFIX "%016" PRIx64, id);
        if (mkdirat(cgroup->parent, cgroup->name, 0700) == 0 &&
            (cgroup->folder = openat(cgroup->parent, cgroup->name, FOLDER_FLAGS)) >= 0 &&
            flock(cgroup->folder, LOCK_EX | LOCK_NB) == 0 && set_limits(cgroup->folder, limits))
            return true;
        io_close(&cgroup->folder);
        if (errno != ENOENT && errno != ENODEV && errno != EWOULDBLOCK)
            break;
    }
    return error_system(error, "cannot set the limits in a cgroup below %s", path);
}

bool cgroup_ran_out_of_memory(const struct cgroup *cgroup)
{
    char events[256];
    return cgroup->folder >= 0 &&
           io_read_text(cgroup->folder, "memory.events", events, sizeof(events)) &&
           !strstr(events, "\noom 0\n");
}

void cgroup_remove(struct cgroup *cgroup)
{
    if (cgroup->parent >= 0)
        unlinkat(cgroup->parent, cgroup->name, AT_REMOVEDIR);
    io_close(&cgroup->folder);
    io_close(&cgroup->parent);
}
