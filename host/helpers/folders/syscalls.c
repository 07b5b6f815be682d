/*
 * Every system call that jiffy-folders may make, and why. For a read-only folder, none can change a
 * file. For a writable one, none can make a device or a set-id file, or change an owner.
 */
#include "host/helpers/folders/syscalls.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "host/helpers/syscalls.h"

#define WRITER (1u << SYSCALLS_WRITER)
#define BOTH (WRITER | 1u << SYSCALLS_READER)
#define SET_ID (S_ISUID | S_ISGID)
#define UNNAMED (O_TMPFILE & ~O_DIRECTORY)

const struct policy_rule policy_rules[] = {
    {POLICY_SETUP, "seccomp"}, /* the narrower filter */
    {BOTH, "exit_group"},
    {BOTH, "clock_gettime"},
    {BOTH, "poll"},
    {BOTH, "restart_syscall"}, /* a poll that was interrupted by a stop or a freeze */
    {BOTH, "write", {WITH(0, JAILED_SOCKET)}},
    {BOTH, "recvfrom", {WITHOUT(3, MSG_OOB)}}, /* the guest's requests */
    {BOTH, "sendto", {WITHOUT(3, MSG_OOB)}},
    {BOTH, "close"},

    /* Reading. */
    {BOTH, "openat", {WITHOUT(2, O_ACCMODE | O_CREAT | O_TRUNC | UNNAMED)}},
    {BOTH, "newfstatat"},
    {BOTH, "fstat"},
    {BOTH, "fstatfs"},
    {BOTH, "pread64"},
    {BOTH, "readlinkat"},
    {BOTH, "lseek"},
    {BOTH, "getdents64"},

    /* Watching for changes on the host. */
    {BOTH, "fchdir"},
    {BOTH, "inotify_add_watch"},
    {BOTH, "inotify_rm_watch"},
    {BOTH, "read"},

    /* Contents and attributes. */
    {WRITER, "openat", {WITHOUT(2, O_CREAT | UNNAMED)}},
    {WRITER, "openat", {WITHOUT(3, SET_ID)}},
    {WRITER, "pwrite64"},
    {WRITER, "pwritev2"},
    {WRITER, "ftruncate"},
    {WRITER, "fsync"},
    {WRITER, "fcntl", {WITH(1, F_GETFL)}},
    {WRITER, "fchmod", {WITHOUT(1, SET_ID)}},
    {WRITER, "fchmodat", {WITHOUT(2, SET_ID)}},
    {WRITER, "utimensat"},

    /* Names. */
    {WRITER, "mkdirat", {WITHOUT(2, SET_ID)}},
    {WRITER, "mknodat", {{2, S_IFMT | SET_ID, S_IFIFO}}},
    {WRITER, "mknodat", {{2, S_IFMT | SET_ID, S_IFSOCK}}},
    {WRITER, "symlinkat"},
    {WRITER, "linkat", {WITH(4, 0)}},
    {WRITER, "renameat"},
    {WRITER, "renameat2", {WITH_ANY(4, 0, RENAME_NOREPLACE)}},
    {WRITER, "unlinkat"},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
