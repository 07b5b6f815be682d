/* Fills in a jiffy_error. What only does that returns false, so that a caller can return it. */
#pragma once

#include "sdk/include/jiffy.h"

/* For EAGAIN, which is how the kernel refuses a new process or thread. */
#define ERROR_SPACE_CURE "free some space, or set JIFFY_HOME to a folder on a larger disk"
#define ERROR_TASKS_CURE                                                                           \
    "a limit on tasks may be reached, so raise it (a cgroup's pids.max, a container's "            \
    "--pids-limit, or ulimit -u)"

/* Escapes the message, so any text may go into it. Keeps errno. */
__attribute__((format(printf, 3, 4))) bool error_set(jiffy_error *error, jiffy_code code,
                                                     const char *format, ...);

/* Adds errno's meaning and, where one is known, the cure. */
__attribute__((format(printf, 2, 3))) bool error_system(jiffy_error *error, const char *format,
                                                        ...);

/* Gives an error that has been set its errno, which may come from a guest. */
bool error_blame(jiffy_error *error, int error_number);

bool error_memory(jiffy_error *error);
bool error_copy(jiffy_error *error, const jiffy_error *source);

/* Copies a caller's option struct, which may be NULL, or from an earlier or later release. */
bool error_check_options(void *copy, size_t size, const void *given, jiffy_error *error);

/* Fails for one that is not among those `known`. */
bool error_check_flags(uint64_t flags, uint64_t known, jiffy_error *error);

/* Fills in as much as the caller's release knows of a struct that starts with its size. */
bool error_hand_out(void *wanted, const void *known, size_t size, jiffy_error *error);
