/* Empty network namespaces, which pass from one monitor to the next. */
#include "host/library/jail/namespaces.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/io.h"
#include "host/library/jail/child.h"

/*
 * A process inherits its network namespace, and only a process of one thread can enter the user
 * namespace that owns it. So a child enters both, starts the monitor as its sibling, and ends.
 * Root needs no such owner.
 */
struct errand {
    struct jail_order order;
    struct jail_process *process;
    int namespace; /* -1 until the child has made one */
    uid_t uid;
    gid_t gid;
    bool has_spawned;
};

static bool write_own(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;
    io_close(&fd);
    return written;
}

static bool map_own_id(const char *path, unsigned id)
{
    char map[32];
    snprintf(map, sizeof(map), "%u %u 1", id, id);
    return write_own(path, map);
}

/* Without its ids mapped, the child could not make the monitor's own user namespace. */
static bool make(struct errand *errand)
{
    if (errand->uid != 0 &&
        !(unshare(CLONE_NEWUSER) == 0 && write_own("/proc/self/setgroups", "deny") &&
          map_own_id("/proc/self/uid_map", errand->uid) &&
          map_own_id("/proc/self/gid_map", errand->gid)))
        return false;
    return unshare(CLONE_NEWNET) == 0 &&
           (errand->namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) >= 0;
}

static bool enter(const struct errand *errand)
{
    int owner = errand->uid != 0 ? ioctl(errand->namespace, NS_GET_USERNS) : -1;
    bool entered = (errand->uid == 0 || setns(owner, CLONE_NEWUSER) == 0) &&
                   setns(errand->namespace, CLONE_NEWNET) == 0;
    io_close(&owner);
    return entered;
}

static int run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->has_spawned = (errand->namespace < 0 ? make(errand) : enter(errand)) &&
                          jail_spawn(&errand->order, errand->process) == 0;
    return 0;
}

/* False if there is no room for another. Leaves `namespace` at -1 if it is still to be made. */
static bool borrow(struct namespaces *namespaces, int *namespace)
{
    pthread_mutex_lock(&namespaces->lock);
    bool has_idle = !namespaces->is_refused && namespaces->idle_count > 0;
    bool may_make = !namespaces->is_refused && !has_idle && namespaces->count < NAMESPACES_MAX;
    if (has_idle)
        *namespace = namespaces->idle[--namespaces->idle_count];
    namespaces->count += may_make;
    pthread_mutex_unlock(&namespaces->lock);
    return has_idle || may_make;
}

uint32_t namespaces_spawn(struct namespaces *namespaces, const struct jail_order *order,
                          struct jail_process *process, int *lent)
{
    struct errand errand = {*order, process, -1, geteuid(), getegid()};
    errand.order.without |= JAIL_NETWORK;
    errand.order.as_sibling = true;
    *lent = -1;
    /* Without a user namespace of its own, a monitor would start with its caller's capabilities. */
    if ((order->without & (JAIL_USER | JAIL_NETWORK)) || !borrow(namespaces, &errand.namespace))
        return jail_spawn(order, process);

    *process = (struct jail_process){.pidfd = -1};
    _Alignas(16) char stack[40 << 10];
    jail_call_in_child((struct jail_call){run_errand, &errand, stack, sizeof(stack)}, CLONE_FILES);
    if (errand.has_spawned) {
        *lent = errand.namespace;
        return 0;
    }

    /* The plain way either works, or fails for the right reason. */
    if (process->pidfd >= 0)
        child_reap(process);
    io_close(&process->pidfd);
    io_close(&errand.namespace);
    pthread_mutex_lock(&namespaces->lock);
    namespaces->is_refused = true;
    pthread_mutex_unlock(&namespaces->lock);
    return jail_spawn(order, process);
}

void namespaces_take_back(struct namespaces *namespaces, int *lent)
{
    if (*lent < 0)
        return;
    pthread_mutex_lock(&namespaces->lock);
    namespaces->idle[namespaces->idle_count++] = *lent;
    pthread_mutex_unlock(&namespaces->lock);
    *lent = -1;
}

void namespaces_release(struct namespaces *namespaces)
{
    while (namespaces->idle_count > 0)
        close(namespaces->idle[--namespaces->idle_count]);
}
