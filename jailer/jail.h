/*
 * The jail of the monitor, and of every helper. It is built in this order:
 *
 *   1. jail_spawn, in the caller or in jiffy-spawn: the program is born inside its namespaces.
 *   2. jail_assign_uid, in the caller, if that is root.
 *   3. jail_enter, in the program, before it reads a byte from a guest or a stranger.
 *   4. jail_filter_thread, in each of a monitor's threads, before the guest runs.
 *
 * Each returns 0, or the wall that could not be set up, with errno. `without` names the walls
 * that the user chose to do without.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/wire/control.h"

enum jail_wall {
    JAIL_USER = 0x001,
    JAIL_MOUNT = 0x002,
    JAIL_PID = 0x004,
    JAIL_NETWORK = 0x008,
    JAIL_IPC = 0x010,
    JAIL_UTS = 0x020,
    JAIL_ROOT = 0x040,
    JAIL_UID = 0x080,
    JAIL_LIMITS = 0x100,
    JAIL_CAPABILITIES = 0x200,
    JAIL_SECCOMP = 0x400,
    JAIL_NAMESPACES = JAIL_USER | JAIL_MOUNT | JAIL_PID | JAIL_NETWORK | JAIL_IPC | JAIL_UTS,
    /* Not walls that can be dropped: the process could not be started, or not in its cgroup. */
    JAIL_PROCESS = 0x10000,
    JAIL_CGROUP = 0x20000,
};

enum jail_thread {
    JAIL_THREAD_SETUP, /* the first thread until the guest runs; the others narrow this */
    JAIL_THREAD_MAIN,
    JAIL_THREAD_VCPU,
    JAIL_THREAD_PAGER,
    JAIL_THREAD_KINDS
};

struct jail_process {
    pid_t pid;
    int pidfd;
};

struct jail_order {
    int program; /* an open file, which is run as `name` */
    const char *name;
    int socket; /* its three standard streams; it gets no other descriptor */
    int cgroup; /* an open cgroup for it to be in, or -1 */
    uint32_t without;
    bool as_sibling; /* it becomes a child of this process's parent */
};

/* Even if this fails, kill and reap the process unless its pidfd is -1. */
uint32_t jail_spawn(const struct jail_order *order, struct jail_process *process);

struct jail_call {
    int (*function)(void *);
    void *argument;
    char *stack;
    size_t stack_size;
};

/* Makes the call in a child that shares this memory and has these flags of clone, and reaps it. */
bool jail_call_in_child(struct jail_call call, int flags);

/* Gives the process of a root caller a user id of its own. Sets `uid` to 0 for other callers. */
uint32_t jail_assign_uid(const struct jail_process *process, uint32_t without, uint32_t *uid);

struct jail_limits {
    uint64_t file_size, address_space, descriptors;
};

/* Compiled at build time from the policy of the program that enters the jail. */
extern const struct sock_fprog jail_filters[JAIL_THREAD_KINDS];

/*
 * Its root is empty, or else `folder`, which this closes. A program with a folder must have been
 * born without the mount wall, which it then sets up itself.
 */
uint32_t jail_enter(const struct jailed_order *order, int folder, const struct jail_limits *limits);
uint32_t jail_filter_thread(enum jail_thread thread);

/* A key is an ioctl's fourth or fifth argument. The compiled filter has a blank in its place. */
#define JAIL_KEY_ARGUMENT(key) (3 + (key))
#define JAIL_KEY_BLANK(key) (0x4b455930u + (key))

/* jail_filter_thread for a monitor's first thread. It leaves no copy of the keys. */
uint32_t jail_filter_main_thread(const uint32_t keys[CONTROL_KEYS]);
