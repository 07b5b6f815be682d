/* Every system call that the importer may make, and why. Its paths reach only its scratch folder.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"},
    {POLICY_MAIN, "getrandom"}, /* a file system's id */

    /* The source, and its caller's answers. */
    {POLICY_MAIN, "read"},
    {POLICY_MAIN, "write"},
    {POLICY_MAIN, "recvmsg", {WITHOUT(2, MSG_OOB)}},

    /* The spool, SQLite's files and the disk. It can make no link, folder or device. */
    {POLICY_MAIN, "openat", {WITHOUT(3, S_ISUID | S_ISGID)}},
    {POLICY_MAIN, "pread64"},
    {POLICY_MAIN, "pwrite64"},
    {POLICY_MAIN, "lseek"},
    {POLICY_MAIN, "ftruncate"},
    {POLICY_MAIN, "fallocate"},
    {POLICY_MAIN, "fsync"},
    {POLICY_MAIN, "fstat"},
    {POLICY_MAIN, "newfstatat"},
    {POLICY_MAIN, "access"},
    {POLICY_MAIN, "unlink"},
    {POLICY_MAIN, "close"},

    SYSCALLS_OF_MALLOC,
    {POLICY_MAIN, "futex", {WITH(1, FUTEX_WAKE_PRIVATE)}}, /* a lock's first use */
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);

/* Its libraries try calls that they can do without, and which ones depends on their releases. */
const int policy_refusal = ENOSYS;
