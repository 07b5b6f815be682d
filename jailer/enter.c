/* A jailed program's half of the jail: gives up its files, its identity and its system calls. */
#include <errno.h>
#include <grp.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jailer/jail.h"

/* 32 vCPUs, and room for the workers that KVM and io_uring start; seccomp forbids any others. */
#define TASKS_MAX 64

static uint32_t walls_dropped;

static bool enter_root(bool is_current_folder)
{
    if (walls_dropped & JAIL_MOUNT) { /* or this would change the root of the whole host */
        errno = EPERM;
        return false;
    }
    /* Any folder will do as the mount point. Unmounting "." then removes the old root on top. */
    unsigned long sealed = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           (is_current_folder ? mount(".", "/dev", NULL, MS_REC | MS_BIND, NULL)
                              : mount("jiffy", "/dev", "tmpfs", sealed, "mode=0555")) == 0 &&
           chdir("/dev") == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
           umount2(".", MNT_DETACH) == 0 && chdir("/") == 0;
}

/*
 * A descriptor stays in the mount namespace that it was opened in, where ".." leads anywhere. The
 * current folder moves along into a new one, so no path has to be looked up again.
 */
static uint32_t enter_folder(int folder)
{
    if (fchdir(folder) < 0 || close(folder) < 0)
        return JAIL_PROCESS;
    return (walls_dropped & JAIL_MOUNT) || unshare(CLONE_NEWNS) == 0 ? 0 : JAIL_MOUNT;
}

static bool lower_limit(int resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

static bool lower_limits(const struct jail_limits *limits, uint32_t uid)
{
    /* Without a user namespace or an id of its own, all the user's processes would count. */
    bool counts_alone = !(walls_dropped & JAIL_USER) || uid != 0;
    return lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_MSGQUEUE, 0) &&
           lower_limit(RLIMIT_NOFILE, limits->descriptors) &&
           lower_limit(RLIMIT_FSIZE, limits->file_size) &&
           lower_limit(RLIMIT_AS, limits->address_space) &&
           (!counts_alone || lower_limit(RLIMIT_NPROC, TASKS_MAX));
}

static bool change_identity(uint32_t id)
{
    return setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
}

static bool empty_bounding_set(void)
{
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        if (cap_drop_bound(capability) < 0) /* an ordinary user outside a namespace holds none */
            return errno == EPERM && (walls_dropped & JAIL_USER) && geteuid() != 0;
    return true;
}

static bool drop_capabilities(uint32_t kept)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = kept, .permitted = kept}};
    return capset(&header, sets) == 0; /* the ambient set goes with the inheritable one */
}

uint32_t jail_enter(const struct jailed_order *order, int folder, const struct jail_limits *limits)
{
    uint32_t without = walls_dropped = order->without;
    uint32_t failed = folder >= 0 ? enter_folder(folder) : 0;
    if (failed)
        return failed;
    if (!(without & JAIL_ROOT) && !enter_root(folder >= 0))
        return JAIL_ROOT;
    if (!(without & JAIL_LIMITS) && !lower_limits(limits, order->uid))
        return JAIL_LIMITS;
    if (!(without & JAIL_CAPABILITIES) && !empty_bounding_set())
        return JAIL_CAPABILITIES;
    if (order->uid != 0 && !change_identity(order->uid))
        return JAIL_UID;
    if ((!(without & JAIL_CAPABILITIES) && !drop_capabilities(order->capabilities)) ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return JAIL_CAPABILITIES;
    return jail_filter_thread(JAIL_THREAD_SETUP);
}

static uint32_t install(const struct sock_fprog *filter)
{
    if ((walls_dropped & JAIL_SECCOMP) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter) == 0)
        return 0;
    return JAIL_SECCOMP;
}

uint32_t jail_filter_thread(enum jail_thread thread)
{
    return install(&jail_filters[thread]);
}

uint32_t jail_filter_main_thread(const uint32_t keys[CONTROL_KEYS])
{
    const struct sock_fprog *blank = &jail_filters[JAIL_THREAD_MAIN];
    struct sock_filter steps[BPF_MAXINSNS];
    for (unsigned i = 0; i < blank->len; i++) {
        uint32_t key = blank->filter[i].k - JAIL_KEY_BLANK(0);
        steps[i] = blank->filter[i];
        steps[i].k = key < CONTROL_KEYS ? keys[key] : steps[i].k;
    }
    uint32_t failed = install(&(struct sock_fprog){blank->len, steps});
    explicit_bzero(steps, blank->len * sizeof(*steps));
    return failed;
}
