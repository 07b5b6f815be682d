/* What confines this process from outside: a container, a seccomp filter or AppArmor. */
#pragma once

#include <stdbool.h>

#define CONFINEMENT_PROFILE_SIZE 128

/* Going by the marks that Docker, Podman, Kubernetes and systemd-nspawn leave. */
bool confinement_in_container(void);

bool confinement_has_seccomp_filter(void);

/* In this process's own user namespace. */
bool confinement_has_capability(int capability);

/* Whether AppArmor enforces a profile on this process, and its name. */
bool confinement_enforced_profile(char name[CONFINEMENT_PROFILE_SIZE]);

/* Whether a user namespace of this process's would get no capabilities, as on Ubuntu 24.04. */
bool confinement_restricts_namespaces(void);

/* Whether Debian's own switch forbids this process to make a user namespace. */
bool confinement_forbids_namespaces(void);
