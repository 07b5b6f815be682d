/* What every helper's table of system calls has in common. */
#pragma once

#include <sys/mman.h>

#include "jailer/policy.h"

/* clang-format off */
#define SYSCALLS_OF_MALLOC \
    {POLICY_MAIN, "brk"}, \
    {POLICY_MAIN, "mmap", {WITHOUT(2, PROT_EXEC)}}, \
    {POLICY_MAIN, "mremap"}, \
    {POLICY_MAIN, "munmap"}
/* clang-format on */
