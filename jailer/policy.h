/* A program's seccomp policy as a table of the calls that it may make. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

#include "jailer/jail.h"

#define POLICY_SETUP 0 /* only until the guest runs; set-up may also make every other call */
#define POLICY_MAIN (1u << JAIL_THREAD_MAIN)
#define POLICY_VCPU (1u << JAIL_THREAD_VCPU)
#define POLICY_PAGER (1u << JAIL_THREAD_PAGER)
#define POLICY_ALL (POLICY_MAIN | POLICY_VCPU | POLICY_PAGER)

#define POLICY_WITH_KEY(key) (1u << JAIL_THREAD_KINDS << (key)) /* the first thread, with it */

#define POLICY_CONDITIONS_MAX 3

/* The bits of `mask` in that argument must have this value. */
struct policy_condition {
    unsigned argument;
    uint32_t mask, value;
};

/* A call passes if it meets all the conditions of one rule. */
struct policy_rule {
    unsigned threads;
    const char *call;
    struct policy_condition conditions[POLICY_CONDITIONS_MAX];
};

/* clang-format off */
#define WITH(argument, value) {argument, UINT32_MAX, (uint32_t)(value)}
#define WITH_ANY(argument, value, optional_bits) {argument, ~(uint32_t)(optional_bits), value}
#define WITHOUT(argument, bits) {argument, bits, 0}
/* clang-format on */

extern const struct policy_rule policy_rules[];
extern const size_t policy_rule_count;

/* What any other call fails with, or 0 if it kills the process. */
extern const int policy_refusal;
