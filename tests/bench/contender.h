/*
 * A monitor, as the benchmark drives it. The current folder holds `image.ext4`, and whatever the
 * contenders make of it. Any failure ends the program.
 */
#pragma once

#include <sys/types.h>

#include "sdk/include/jiffy.h"

#define CONTENDER_IMAGE "image.ext4"
#define CONTENDER_MEMORY_MIB 512
#define CONTENDER_TAP "tap0"

struct recipe {
    const char *snapshot, *kernel;
    const jiffy_command *warm; /* runs once before the snapshot */
    bool has_tap;
};

struct vm {
    const struct contender *contender;
    const struct recipe *recipe;
    pid_t pid;
    uint64_t began, jailed, restored; /* on the monotonic clock; the last two after `describe` */
    bool may_linger;                  /* `stop` need not wait until its monitor has gone */
};

struct contender {
    const char *name;
    int variant;
    void (*prepare)(const struct contender *contender, const struct recipe *recipe);
    /* Microseconds from the start of the process until the agent is ready. */
    uint64_t (*boot)(const struct contender *contender, const struct recipe *recipe);

    /* What an operator could do ahead of a call. Returns a struct that starts with the vm. */
    struct vm *(*stage)(const struct contender *contender, const struct recipe *recipe);
    void (*start)(struct vm *vm);
    jiffy_result *(*run)(struct vm *vm, const jiffy_command *command);
    void (*describe)(struct vm *vm);
    void (*stop)(struct vm *vm);
};

extern const struct contender contender_jiffy, contender_jiffy_net, contender_jiffy_pool;
extern const struct contender contender_jiffy_reuse;
extern const struct contender contender_firecracker_file, contender_firecracker_uffd;
extern const struct contender contender_firecracker_huge_file, contender_firecracker_hugetlb;
extern const struct contender contender_floor;

extern _Thread_local jiffy_error contender_error;
extern int contender_patience_ms; /* for any one step but the command itself */

/* Return their argument. The first fails with contender_error, the second with errno. */
void *contender_need(void *result);
long contender_check(long result, const char *action);
