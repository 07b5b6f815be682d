/* The jail's walls as users know them, and what to do if the host refuses one. */
#include "host/library/jail/walls.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/paths.h"
#include "common/wire/spawn.h"
#include "host/library/jail/trial.h"
#include "host/library/system/confinement.h"
#include "jailer/jail.h"

#define SAME(name) (JIFFY_LAYER_##name == JAIL_##name)
_Static_assert(SAME(USER) && SAME(MOUNT) && SAME(PID) && SAME(NETWORK) && SAME(IPC) && SAME(UTS) &&
                   SAME(ROOT) && SAME(UID) && SAME(LIMITS) && SAME(CAPABILITIES) && SAME(SECCOMP),
               "the public flags go to the jailer as they are");

#define NAMESPACE_CALLS "clone and unshare with namespaces, capset, mount, umount2 and pivot_root"
#define CONTAINER_PROFILE "jiffy-container"

static const struct wall {
    uint32_t bit;
    const char *name;
    const char *calls; /* what a seccomp filter must allow */
    const char *limit; /* the sysctl that counts such namespaces */
} walls[] = {
    {JAIL_USER, "user", NAMESPACE_CALLS, "user.max_user_namespaces"},
    {JAIL_MOUNT, "mount", NAMESPACE_CALLS, "user.max_mnt_namespaces"},
    {JAIL_PID, "pid", NAMESPACE_CALLS, "user.max_pid_namespaces"},
    {JAIL_NETWORK, "network", NAMESPACE_CALLS, "user.max_net_namespaces"},
    {JAIL_IPC, "ipc", NAMESPACE_CALLS, "user.max_ipc_namespaces"},
    {JAIL_UTS, "uts", NAMESPACE_CALLS, "user.max_uts_namespaces"},
    {JAIL_ROOT, "root", "mount, umount2 and pivot_root"},
    {JAIL_UID, "uid", "setgroups, setresgid and setresuid"},
    {JAIL_LIMITS, "limits", "prlimit64"},
    {JAIL_CAPABILITIES, "capabilities", "capset and prctl"},
    {JAIL_SECCOMP, "seccomp", "seccomp"},
};

static const struct wall *find(uint32_t bit)
{
    for (size_t i = 0; i < sizeof(walls) / sizeof(*walls); i++)
        if (walls[i].bit == bit)
            return &walls[i];
    return NULL;
}

const char *jiffy_layer_name(uint32_t wall)
{
    const struct wall *found = find(wall);
    return found ? found->name : NULL;
}

bool walls_check(uint32_t unsafe_without, jiffy_error *error)
{
    return unsafe_without < 2 * JIFFY_LAYER_SECCOMP ||
           error_set(error, JIFFY_ERROR_INVALID, "unsafe_without takes only JIFFY_LAYER_ flags");
}

struct refusal {
    const struct wall *wall;
    int error_number;
    uint32_t without;
    char advice[sizeof(((jiffy_error *)NULL)->message)];
};

/* Adds to the advice. Returns true, as each explain_ function does if it has found the cause. */
__attribute__((format(printf, 2, 3))) static bool advise(struct refusal *refusal,
                                                         const char *format, ...)
{
    size_t used = strlen(refusal->advice);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->advice + used, sizeof(refusal->advice) - used, format, arguments);
    va_end(arguments);
    return true;
}

/* The installed share/jiffy, which holds the profiles. */
static const char *find_profiles(char folder[PATH_MAX])
{
    char path[PATH_MAX];
    bool found = paths_helper(path, "../../share/jiffy", NULL) && realpath(path, folder);
    return found ? folder : "share/jiffy";
}

static bool is_denial(const struct refusal *refusal)
{
    int number = refusal->error_number;
    return number == EPERM || number == EACCES || number == ENOSYS;
}

static bool needs_namespaces_or_mounts(const struct refusal *refusal)
{
    return refusal->wall->bit & (JAIL_NAMESPACES | JAIL_ROOT);
}

static bool explain_kernel_setting(struct refusal *refusal)
{
    const struct wall *wall = refusal->wall;
    if (wall->limit && refusal->error_number == ENOSPC)
        return advise(refusal, "no more such namespaces are allowed; raise sysctl %s", wall->limit);
    if (wall->bit == JAIL_USER && refusal->error_number == EPERM &&
        confinement_forbids_namespaces())
        return advise(refusal, "this host keeps user namespaces for root; set sysctl "
                               "kernel.unprivileged_userns_clone=1");
    return false;
}

static bool explain_missing_capability(struct refusal *refusal)
{
    if (refusal->error_number != EPERM)
        return false;
    if (refusal->wall->limit && (refusal->without & JAIL_USER) &&
        !confinement_has_capability(CAP_SYS_ADMIN))
        return advise(refusal, "without the user wall it takes CAP_SYS_ADMIN; keep that wall");
    if (refusal->wall->bit != JAIL_UID ||
        (confinement_has_capability(CAP_SETUID) && confinement_has_capability(CAP_SETGID)))
        return false;
    return advise(refusal, "root lacks CAP_SETUID or CAP_SETGID here; %s, run as an ordinary user",
                  confinement_in_container()
                      ? "start the container with --cap-add SETUID --cap-add SETGID"
                      : "grant both");
}

/* A default container has two obstacles, and only the first shows. So name both at once. */
static bool explain_container(struct refusal *refusal)
{
    char folder[PATH_MAX], profile[CONFINEMENT_PROFILE_SIZE];
    if (!is_denial(refusal) || !needs_namespaces_or_mounts(refusal) || !confinement_in_container())
        return false;
    bool by_seccomp = refusal->error_number != EACCES && confinement_has_seccomp_filter();
    bool by_apparmor = confinement_enforced_profile(profile)
                           ? strcmp(profile, CONTAINER_PROFILE) != 0
                           : refusal->error_number == EACCES && confinement_restricts_namespaces();
    if (!by_seccomp && !by_apparmor)
        return false;

    const char *profiles = find_profiles(folder);
    if (by_seccomp && by_apparmor)
        advise(refusal, "the container's seccomp and AppArmor profiles forbid it");
    else
        advise(refusal, "the container's %s profile forbids it",
               by_seccomp ? "seccomp" : "AppArmor");
    advise(refusal, "; copy the files in %s to the host, ", profiles);
    if (by_apparmor)
        advise(refusal, "run there: sudo apparmor_parser -r container.apparmor, ");
    return advise(refusal, "and start the container with%s%s",
                  by_seccomp ? " --security-opt seccomp=seccomp.json" : "",
                  by_apparmor ? " --security-opt apparmor=" CONTAINER_PROFILE : "");
}

/* AppArmor denies a mount or a namespace with EACCES, and a capability with EPERM. */
static bool explain_apparmor(struct refusal *refusal)
{
    char path[PATH_MAX], profile[CONFINEMENT_PROFILE_SIZE];
    bool may_be_apparmor = refusal->error_number == EACCES ||
                           (refusal->error_number == EPERM && !confinement_has_seccomp_filter());
    if (!may_be_apparmor)
        return false;
    if (confinement_enforced_profile(profile))
        return advise(refusal,
                      "the AppArmor profile %s forbids it; add the rules \"userns, mount, umount, "
                      "pivot_root, capability sys_admin setpcap setuid setgid dac_override "
                      "fowner,\" and the flag "
                      "attach_disconnected to it",
                      profile);
    if (!confinement_restricts_namespaces())
        return false;
    advise(refusal, "AppArmor restricts user namespaces on this host; ");
    if (!paths_helper(path, SPAWN_PROGRAM, NULL) && errno == EACCES)
        return advise(refusal, "Jiffy's exception is for the group of /dev/kvm, so join that (sudo "
                               "usermod -aG kvm $USER, and log in again)");
    return advise(refusal, "allow Jiffy's with: sudo '%s/allow-namespaces'", find_profiles(path));
}

static bool explain_filter(struct refusal *refusal)
{
    return is_denial(refusal) && confinement_has_seccomp_filter() &&
           advise(refusal, "a seccomp filter on this process forbids it; have that allow %s",
                  refusal->wall->calls);
}

/* With the other causes ruled out. */
static bool explain_rest(struct refusal *refusal)
{
    uint32_t wall = refusal->wall->bit;
    int number = refusal->error_number;
    if (wall == JAIL_USER && number == EPERM)
        return advise(refusal, "the kernel allows none inside a chroot; run Jiffy outside it");
    if (wall == JAIL_UID && number == ENOENT)
        return advise(refusal, "it needs /proc; mount that");
    if (wall == JAIL_CAPABILITIES && number == EPERM)
        return advise(refusal, "without the user wall it takes CAP_SETPCAP; keep that wall");
    return advise(refusal, "see whether the kernel has this feature, and what its log says");
}

/* One wall often rests on another, so the list comes from a trial. */
static void offer_to_do_without(struct refusal *refusal)
{
    uint32_t dropped = trial_walls_to_drop(refusal->wall->bit | (refusal->without & JAIL_USER));
    if (dropped)
        advise(refusal, ", or accept the risk with");
    for (size_t i = 0; i < sizeof(walls) / sizeof(*walls); i++)
        if (dropped & walls[i].bit)
            advise(refusal, " --unsafe-without %s", walls[i].name);
}

bool walls_explain(const char *program, uint32_t wall, int error_number, uint32_t without,
                   jiffy_error *error)
{
    static bool (*const causes[])(struct refusal *) = {
        explain_kernel_setting, explain_missing_capability,
        explain_container,      explain_apparmor,
        explain_filter,         explain_rest,
    };
    struct refusal refusal = {find(wall), error_number, without};
    errno = error_number;
    if (wall == JAIL_CGROUP)
        return error_set(
            error, JIFFY_ERROR_HOST,
            "cannot start the monitor in its cgroup: %m; raise its limits, or check that "
            "this process runs inside the delegated cgroup");
    if (!refusal.wall)
        return error_system(error, "cannot start %s", program);

    if (wall == JAIL_ROOT && (without & JAIL_MOUNT))
        advise(&refusal, "it needs the mount wall; keep that");
    else
        for (size_t i = 0; !causes[i](&refusal); i++)
            continue;
    offer_to_do_without(&refusal);
    errno = error_number;
    return error_set(error, JIFFY_ERROR_JAIL, "cannot set up the jail's %s wall: %m; %s",
                     refusal.wall->name, refusal.advice);
}
