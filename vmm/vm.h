/* The virtual machine in KVM: its memory, its interrupt controllers and its clock. */
#pragma once

#include <linux/kvm.h>

#include "common/wire/control.h"
#include "devices/device.h"

extern int vm_kvm, vm_fd; /* /dev/kvm, which is closed before the guest runs, and the VM */
extern struct guest_memory vm_memory;
extern uint32_t vm_keys[CONTROL_KEYS]; /* those that came with the last resume */
extern bool vm_is_logging;             /* KVM logs writes; may be set ahead of vm_create */

/* An ioctl that cannot fail without ending the process. */
#define VM_CALL(fd, request, argument) vm_call(fd, request, (uintptr_t)(argument), #request)
int vm_call(int fd, unsigned long request, uintptr_t argument, const char *name);

/* Memory that will be filled densely gets huge pages. */
void vm_allocate_memory(uint64_t size, bool is_dense);

/* Once the memory's mappings are in place. */
void vm_create(int kvm);

/* KVM itself signals the eventfd for any write to the address, and the vCPU goes on. */
void vm_add_doorbell(uint64_t address, int eventfd);

/* After those two, which would take milliseconds from here on. */
void vm_add_interrupt_controllers(void);

/* A kernel on a hardware-reduced machine ignores the old controllers, so they must stay silent. */
void vm_mask_legacy_interrupts(void);

void vm_set_interrupt(unsigned line, bool level);

/* Adds the pages that the guest may have written to vm_memory.dirty, and counts all of those. */
uint64_t vm_collect_dirty_pages(void);

/* While it is paused. From here on, only KVM's log can tell what is written. */
void vm_forget_dirty_pages(void);

/* One part of KVM's state, read or set with a pair of ioctls. `value` goes in as the request. */
struct vm_part {
    unsigned long get, set;
    size_t size;
    const char *name;
};
void vm_part_state(int fd, const struct vm_part *part, void *value, struct device_state *state);

/* After the vCPUs' state. */
void vm_state(struct device_state *state);
