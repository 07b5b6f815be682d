/* What this host offers: KVM, userfaultfd and random bits. */
#pragma once

#include "sdk/include/jiffy.h"

#define HOST_USERFAULTFD_RULE                                                                      \
    "echo 'KERNEL==\"userfaultfd\", GROUP=\"kvm\", MODE=\"0660\"' | "                              \
    "sudo tee /etc/udev/rules.d/60-jiffy.rules && sudo udevadm trigger -y userfaultfd"

/* These return a descriptor, or -1. */
int host_open_kvm(jiffy_error *error);
int host_open_userfaultfd(jiffy_error *error);

/* Without VT-x or AMD-V, a /dev/kvm runs small guests at best. */
bool host_check_virtualization(jiffy_error *error);

bool host_has_nested_paging(void);

/* Changes when the host's kind of processor does. */
uint64_t host_processor_key(void);

bool host_random(void *bytes, size_t size, jiffy_error *error);
