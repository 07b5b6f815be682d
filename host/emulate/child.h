/* Other programs, run so that none outlives this process or writes to its streams. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "sdk/include/jiffy.h"

struct child {
    pid_t pid; /* 0 once it has ended */
    int status;
    int log; /* holds its standard output and error */
};

/* Looks in PATH and in sbin. The error names `package`. */
bool child_find(char path[PATH_MAX], const char *name, const char *package, jiffy_error *error);

/* Of `descriptors`, those that are not negative stay open in the child. Call on the main thread. */
bool child_start(struct child *child, char *const *arguments, const int *descriptors, size_t count,
                 jiffy_error *error);
void child_wait(struct child *child);
void child_kill(struct child *child);

/* Copies the last line of a log that contains `needle`. False if there is none. */
bool child_log_line(int log, const char *needle, char *line, size_t capacity);
