/* A cgroup for one VM, which holds its limits on the host. */
#pragma once

#include <limits.h>

#include "sdk/include/jiffy.h"

/* As in jiffy_sandbox_options. */
struct cgroup_limits {
    uint64_t memory;
    uint32_t cpu, tasks;
};

struct cgroup {
    int parent, folder; /* -1 if there is none */
    char name[32];
};

/* Makes none if there is no limit. Whether this succeeds or not, end with cgroup_remove. */
bool cgroup_make(struct cgroup *cgroup, const struct cgroup_limits *limits, jiffy_error *error);
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);

/* Once its process has been reaped. */
void cgroup_remove(struct cgroup *cgroup);

/* Opens the cgroup below which such limits can be set, or returns -1. */
int cgroup_find_parent(const struct cgroup_limits *limits, char path[PATH_MAX], jiffy_error *error);
