/* The jail's layers as users know them. */
#include "sdk/lib/layers.h"

#include <errno.h>

#include "jailer/jail.h"
#include "sdk/lib/error.h"

#define SAME(name) (JIFFY_LAYER_##name == JAIL_##name)
_Static_assert(SAME(USER) && SAME(MOUNT) && SAME(PID) && SAME(NETWORK) && SAME(IPC) && SAME(UTS) &&
                   SAME(ROOT) && SAME(UID) && SAME(LIMITS) && SAME(CAPABILITIES) && SAME(SECCOMP),
               "the public flags go to the jailer as they are");

static const struct layer {
    uint32_t bit;
    const char *name, *cure;
} layers[] = {
    {JAIL_USER, "user",
     "allow user namespaces (sysctl user.max_user_namespaces and kernel.unprivileged_userns_clone, "
     "or the container's seccomp profile)"},
    {JAIL_MOUNT, "mount", "raise sysctl user.max_mnt_namespaces"},
    {JAIL_PID, "pid", "raise sysctl user.max_pid_namespaces"},
    {JAIL_NETWORK, "network", "raise sysctl user.max_net_namespaces"},
    {JAIL_IPC, "ipc", "raise sysctl user.max_ipc_namespaces"},
    {JAIL_UTS, "uts", "raise sysctl user.max_uts_namespaces"},
    {JAIL_ROOT, "root",
     "keep the mount layer and allow mounts in it (sysctl "
     "kernel.apparmor_restrict_unprivileged_userns=0, or the container's profile)"},
    {JAIL_UID, "uid", "give root CAP_SETUID, CAP_SETGID and /proc, or run as an ordinary user"},
    {JAIL_LIMITS, "limits", "allow setrlimit"},
    {JAIL_CAPABILITIES, "capabilities", "allow CAP_SETPCAP and capset"},
    {JAIL_SECCOMP, "seccomp", "use a kernel with CONFIG_SECCOMP_FILTER"},
};

static const struct layer *find(uint32_t bit)
{
    for (size_t i = 0; i < sizeof(layers) / sizeof(*layers); i++)
        if (layers[i].bit == bit)
            return &layers[i];
    return NULL;
}

const char *jiffy_layer_name(uint32_t layer)
{
    const struct layer *found = find(layer);
    return found ? found->name : NULL;
}

bool layers_explain(uint32_t layer, int error_number, jiffy_error *error)
{
    const struct layer *found = find(layer);
    errno = error_number;
    if (layer == JAIL_CGROUP)
        return error_set(
            error, JIFFY_ERROR_HOST,
            "cannot start the monitor in its cgroup: %m; raise its limits, or check that "
            "this process runs inside the delegated cgroup");
    if (!found)
        return error_system(error, "cannot start a jailed process");
    return error_set(error, JIFFY_ERROR_JAIL,
                     "cannot set up the jail's %s layer: %m; %s, or accept the risk with "
                     "--unsafe-without %s",
                     found->name, found->cure, found->name);
}
