/* A vCPU's model-specific registers. */
#pragma once

#include "devices/device.h"

/* Learns which registers there are to save. Needs /dev/kvm. */
void msr_init(void);

/* Sets what firmware would. */
void msr_boot(int vcpu);

/*
 * Before the first vCPU's state is loaded. KVM takes a TSC that is within a second of the last one
 * as a wish to keep that, and up to Linux 6.6 a new machine's is 0.
 */
void msr_forget_tsc(int vcpu);

/* After the local APIC's state, or KVM drops the timer's deadline. */
void msr_state(int vcpu, struct device_state *state);
