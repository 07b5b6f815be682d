/* A vCPU's model-specific registers. */
#pragma once

#include "devices/device.h"

/* Learns which registers there are to save. Needs /dev/kvm. */
void msr_init(void);

/* Sets what firmware would. */
void msr_boot(int vcpu);

/* After the local APIC's state, or KVM drops the timer's deadline. */
void msr_state(int vcpu, struct device_state *state);
