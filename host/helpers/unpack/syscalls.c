/* Every system call that jiffy-unpack may make, and why. It can open nothing. */
#include <sys/mman.h>

#include "jailer/policy.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "read"},  /* the export */
    {POLICY_MAIN, "write"}, /* its pages, and the last word */

    /* malloc. */
    {POLICY_MAIN, "brk"},
    {POLICY_MAIN, "mmap", {WITHOUT(2, PROT_EXEC)}},
    {POLICY_MAIN, "munmap"},
    {POLICY_MAIN, "getrandom"},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
