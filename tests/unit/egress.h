/* A policy for the tests of the gateway's decisions. */
#pragma once

#include "host/helpers/gateway/policy.h"
#include "tests/unit/rig.h"

#define OWN_ADDRESS "203.0.113.1" /* the only one that the host has */
#define ALLOW(...) allow((const char *const[]){__VA_ARGS__, NULL})

static struct policy policy;

static inline uint32_t address_of(const char *text)
{
    uint32_t address;
    assert_true(rule_take_address(text, &address));
    return address;
}

static inline bool is_own(uint32_t address)
{
    return address == address_of(OWN_ADDRESS);
}

static inline void allow(const char *const *rules)
{
    char problem[RULE_PROBLEM_SIZE];
    policy.is_own = is_own;
    policy.pin_count = 0;
    for (policy.rule_count = 0; *rules; rules++)
        assert_true(rule_parse(*rules, &policy.rules[policy.rule_count++], problem));
}
