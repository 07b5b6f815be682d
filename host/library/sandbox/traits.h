/* A sandbox's labels, and the defaults for its commands. They go to its keeper as they are. */
#pragma once

#include "host/library/vm/roster.h"

#define TRAITS_DEFAULTS_SIZE (60 << 10)

/* Each list holds NAME=VALUE strings, each with its NUL. All zeros is none. */
struct traits {
    uint32_t labels_size, environment_size;
    char labels[ROSTER_LABELS_SIZE];
    char folder[PATH_MAX], user[256];
    char environment[TRAITS_DEFAULTS_SIZE];
};

/* As in jiffy_sandbox_options. */
struct traits_given {
    const char *const *labels, *const *environment;
    const char *folder, *user;
};

/* Sets `traits` to NULL if none is given, and else to what the caller frees even after a failure.
 */
bool traits_parse(struct traits_given given, struct traits **traits, jiffy_error *error);

/* Adds `later` to them. A label with no value removes the one of that key. */
bool traits_merge(struct traits *traits, const struct traits *later, jiffy_error *error);

/* Has the agent add the defaults to those that it has, unless they are wrong for this guest. */
bool traits_apply(const struct traits *traits, jiffy_sandbox *sandbox, jiffy_error *error);
