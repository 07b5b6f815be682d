/* Faults in a snapshot's working set, so that the guest need not exit for each page of it. */
#pragma once

#include "snapshot/snapshot.h"

/* Once the vCPU's state is loaded and the pager runs. Only a hint, so it cannot fail. */
void prefetch_working_set(const struct snapshot *snapshot, int vcpu);
