/* Every system call that jiffy-tar may make, and why. It can open nothing. */
#include <errno.h>
#include <linux/futex.h>

#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "clock_gettime"}, /* for folders that an archive only implies */
    {POLICY_MAIN, "read"},          /* one of its two streams */
    {POLICY_MAIN, "write"},         /* the other, and the last word */

    SYSCALLS_OF_MALLOC,
    {POLICY_MAIN, "getrandom"},
    {POLICY_MAIN, "futex", {WITH(1, FUTEX_WAKE_PRIVATE)}}, /* a lock's first use */
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);

/* libarchive looks for character sets, and does without. */
const int policy_refusal = ENOSYS;
