/* Faults in a snapshot's working set, so that the guest need not exit for each page of it. */
#pragma once

#include "snapshot/restore.h"

/* Once the vCPU has its state. Whatever fails here is left to the guest's own faults. */
void prefetch_working_set(const struct restore *restore, int vcpu);
