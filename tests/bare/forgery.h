/* Changes a bare-metal guest's saved state, as another host or an attacker might have. */
#pragma once

#include <linux/kvm.h>

#include "tests/bare/bare.h"

/* Boots, saves and restores. False if the monitor refuses. Either way, end with forgery_release. */
bool forgery_restore(struct bare *bare, void (*forge)(struct buffer *state), jiffy_error *error);
void forgery_release(struct bare *bare);

/* The parts of the first vCPU's state, in the order of vmm/cpu.c. */
struct forgery_parts {
    uint32_t *tsc_khz;
    struct kvm_sregs *special;
    struct kvm_msr_entry *msrs;
    struct kvm_vcpu_events *events;
};

struct forgery_parts forgery_find_parts(struct buffer *state);
struct kvm_msr_entry *forgery_find_msr(struct buffer *state, uint32_t index);
