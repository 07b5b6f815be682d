/* Decides what a sandbox may reach. It makes no system call, so it runs as it is in unit tests. */
#pragma once

#include "common/wire/network.h"
#include "common/wire/rule.h"

#define POLICY_PINS_MAX 1024

/* An address that the guest was given for a name. */
struct policy_pin {
    uint64_t last_use;
    uint32_t address;
    char name[NAME_SIZE];
};

struct policy {
    bool (*is_own)(uint32_t address); /* whether it is one of the host's */
    unsigned rule_count, pin_count;
    uint64_t uses;
    struct rule rules[NET_RULES_MAX];
    struct policy_pin pins[POLICY_PINS_MAX];
};

/* Each lets less through than the one before. */
enum policy_verdict {
    POLICY_OPEN,
    /* Open for a name, whose address others may share. */
    POLICY_CHECK_WEB, /* it may be any protocol, but HTTP and TLS must ask for an allowed name */
    POLICY_WEB_ONLY,  /* and it must be one of those two */
    /* Refused. */
    POLICY_CLOSED_RANGE,
    POLICY_NOT_ALLOWED,
};

bool policy_may_look_up(const struct policy *policy, const char *name);

/* Whether the guest may be given this address for a name that it may look up. Remembers if so. */
bool policy_pin(struct policy *policy, const char *name, uint32_t address);

/* Sets `name` to the one that the address was last given for, or to "". */
enum policy_verdict policy_judge(struct policy *policy, bool is_udp, uint32_t address,
                                 uint16_t port, const char **name);

/* Whether the guest has been given this address for this name. */
bool policy_has_given(const struct policy *policy, const char *name, uint32_t address);

/* Whether a connection there may ask for this name, as its Host or its SNI. */
bool policy_accepts_name(const struct policy *policy, const char *name, uint32_t address,
                         uint16_t port);

/* For the log; NULL unless it is a refusal. */
const char *policy_reason(enum policy_verdict verdict);
