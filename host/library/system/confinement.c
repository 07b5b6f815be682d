/* What confines this process from outside: a container, a seccomp filter or AppArmor. */
#include "host/library/system/confinement.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/io.h"

static bool setting_is(const char *path, char value)
{
    char text[2];
    io_read_text(AT_FDCWD, path, text, sizeof(text));
    return text[0] == value;
}

bool confinement_in_container(void)
{
    /* An emulated host shows the files and variables of the real one, which may be a container. */
    if (secure_getenv("JIFFY_EMULATED"))
        return false;
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           secure_getenv("container") || secure_getenv("KUBERNETES_SERVICE_HOST");
}

bool confinement_has_seccomp_filter(void)
{
    return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == SECCOMP_MODE_FILTER;
}

bool confinement_has_capability(int capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

bool confinement_enforced_profile(char name[CONFINEMENT_PROFILE_SIZE])
{
    io_read_text(AT_FDCWD, "/proc/self/attr/apparmor/current", name, CONFINEMENT_PROFILE_SIZE);
    char *mode = strstr(name, " (enforce)");
    *(mode ? mode : name) = '\0';
    return mode != NULL;
}

static bool host_restricts_namespaces;

static void examine_host(void)
{
    host_restricts_namespaces =
        setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1');
}

/* The restriction spares an administrator, and leaves a confined process to its own profile. */
bool confinement_restricts_namespaces(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT; /* every start of a VM asks */
    char profile[CONFINEMENT_PROFILE_SIZE];
    pthread_once(&once, examine_host);
    return host_restricts_namespaces && !confinement_has_capability(CAP_SYS_ADMIN) &&
           !confinement_enforced_profile(profile);
}

bool confinement_forbids_namespaces(void)
{
    return setting_is("/proc/sys/kernel/unprivileged_userns_clone", '0') &&
           !confinement_has_capability(CAP_SYS_ADMIN);
}
