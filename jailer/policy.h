/* A program's seccomp policy as a table. Any call that it does not list kills the process. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

#include "jailer/jail.h"

#define POLICY_SETUP 0 /* only until the guest runs; set-up may also make every other call */
#define POLICY_MAIN (1u << JAIL_THREAD_MAIN)
#define POLICY_VCPU (1u << JAIL_THREAD_VCPU)
#define POLICY_PAGER (1u << JAIL_THREAD_PAGER)
#define POLICY_ALL (POLICY_MAIN | POLICY_VCPU | POLICY_PAGER)

struct policy_rule {
    unsigned threads;
    const char *call;
    /* If `mask` is not 0, those bits of the argument must have this value. */
    unsigned argument;
    uint32_t mask, value;
    const char *value_name;
};

#define WITH(argument, value) argument, UINT32_MAX, (uint32_t)(value), #value
#define WITHOUT(argument, bits) argument, bits, 0, "no " #bits

extern const struct policy_rule policy_rules[];
extern const size_t policy_rule_count;
