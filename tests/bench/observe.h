/* What the host's kernel can tell about a monitor, the same way for all. Needs root. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * The second returns when any vCPU first entered a guest after the first, on the monotonic clock.
 */
void observe_arm_entry(void);
uint64_t observe_first_entry(void);

/* Counts a tracepoint, such as "kvm/kvm_exit", in this process and all that it starts from now. */
int observe_open_counter(const char *event, const char *filter);
uint64_t observe_read_counter(int counter);

/* In KiB: a monitor's anonymous memory without its guest's, and all that the host has in use. */
uint64_t observe_private_memory(pid_t monitor);
uint64_t observe_used_memory(void);

/* The seconds that all processors together have not been idle, from some start. */
double observe_busy_time(void);

void observe_drop_caches(void);
