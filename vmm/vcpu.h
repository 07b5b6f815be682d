/* The threads that run the guest. All of this is for the first thread to call. */
#pragma once

#include "common/wire/control.h"

/* The threads start out paused. */
void vcpu_start(const int *fds, unsigned count);

/* Returns when every vCPU is out of the guest, with no instruction half done. */
void vcpu_pause(void);
void vcpu_resume(void);

/* How the guest ended, or CONTROL_DONE while it has not. */
enum control_outcome vcpu_ending(void);
