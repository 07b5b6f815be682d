/* Every system call that jiffy-receive may make, and why. It can write to no file that exists. */
#include <fcntl.h>

#include "common/wire/files/tree_entry.h"
#include "host/helpers/syscalls.h"

const struct policy_rule policy_rules[] = {
    {POLICY_MAIN, "exit_group"},
    {POLICY_MAIN, "read"},     /* the stream */
    {POLICY_MAIN, "pwrite64"}, /* new files */
    {POLICY_MAIN, "write"},    /* the last word */
    {POLICY_MAIN, "close"},

    /* Folders, and files that did not exist. */
    {POLICY_MAIN, "openat", {WITH_ANY(2, TREE_FOLDER_FLAGS, O_PATH)}},
    {POLICY_MAIN, "openat", {WITH(2, TREE_FILE_FLAGS), WITH(3, 0600)}},
    {POLICY_MAIN, "mkdirat", {WITH(2, 0700)}},
    {POLICY_MAIN, "symlinkat"},
    {POLICY_MAIN, "linkat", {WITH(4, 0)}},
    {POLICY_MAIN, "renameat"},
    {POLICY_MAIN, "unlinkat"},
    {POLICY_MAIN, "fchmod", {WITHOUT(1, S_ISUID | S_ISGID)}},
    {POLICY_MAIN, "utimensat"},

    /* Finding what is the same already, and what a mirror is to remove. */
    {POLICY_MAIN, "newfstatat"},
    {POLICY_MAIN, "openat", {WITH(2, TREE_EXISTING_FLAGS)}},
    {POLICY_MAIN, "pread64"},
    {POLICY_MAIN, "getdents64"},

    SYSCALLS_OF_MALLOC,
    {POLICY_MAIN, "getrandom"},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
