/* Every system call that jiffy-unpack may make, and why. It can open nothing. */
#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"}, {POLICY_MAIN, "read"}, /* the export */
    {POLICY_MAIN, "write"},                             /* its pages, and the last word */

    SYSCALLS_OF_MALLOC,          {POLICY_MAIN, "getrandom"},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
