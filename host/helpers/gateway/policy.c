/* Decides what a sandbox may reach. Reads guest-controlled values: names, addresses and ports. */
#include "host/helpers/gateway/policy.h"

#include <string.h>

#define IP(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

/* How many bits a rule's range must have, at least, to open an address. */
enum {
    PUBLIC = 0,
    CLOSED = 8, /* so that 0.0.0.0/0, or its halves, means the Internet and no more */
    METADATA = 32,
    NEVER = 33
};

/* The first that holds an address counts. See IANA's registry of special-purpose addresses. */
static const struct {
    uint32_t address;
    unsigned prefix, needed;
} closed_ranges[] = {
    {IP(169, 254, 169, 254), 32, METADATA}, /* most clouds */
    {IP(169, 254, 170, 2), 32, METADATA},   /* Amazon ECS */
    {IP(169, 254, 170, 23), 32, METADATA},  /* Amazon EKS */
    {IP(168, 63, 129, 16), 32, METADATA},   /* Azure, and a public address by its number */
    {IP(100, 100, 100, 200), 32, METADATA}, /* Alibaba Cloud */
    {IP(192, 0, 0, 192), 32, METADATA},     /* Oracle Cloud */
    {IP(0, 0, 0, 0), 8, NEVER},             /* Linux takes 0.0.0.0 for the host */
    {IP(224, 0, 0, 0), 3, NEVER},           /* multicast, reserved and broadcast */
    {IP(127, 0, 0, 0), 8, CLOSED},          /* loopback */
    {IP(10, 0, 0, 0), 8, CLOSED},           /* private */
    {IP(172, 16, 0, 0), 12, CLOSED},        /* private */
    {IP(192, 168, 0, 0), 16, CLOSED},       /* private */
    {IP(100, 64, 0, 0), 10, CLOSED},        /* carriers, and many overlay networks */
    {IP(169, 254, 0, 0), 16, CLOSED},       /* link-local */
    {IP(192, 0, 0, 0), 24, CLOSED},         /* protocol assignments */
    {IP(192, 88, 99, 0), 24, CLOSED},       /* 6to4 relays */
    {IP(198, 18, 0, 0), 15, CLOSED},        /* benchmarks, and Jiffy's own links */
};

static unsigned bits_needed(const struct policy *policy, uint32_t address)
{
    for (size_t i = 0; i < sizeof(closed_ranges) / sizeof(*closed_ranges); i++)
        if ((address & rule_mask(closed_ranges[i].prefix)) == closed_ranges[i].address)
            return closed_ranges[i].needed;
    return policy->is_own(address) ? CLOSED : PUBLIC;
}

static bool covers_address(const struct rule *rule, uint32_t address, unsigned needed)
{
    if (rule->kind == RULE_PUBLIC)
        return needed == PUBLIC;
    return rule->kind == RULE_RANGE && rule->prefix >= needed &&
           (address & rule_mask(rule->prefix)) == rule->address;
}

static bool covers_port(const struct rule *rule, uint16_t port)
{
    return rule->port == 0 || rule->port == port;
}

static const struct rule *rules_end(const struct policy *policy)
{
    return policy->rules + policy->rule_count;
}

bool policy_may_look_up(const struct policy *policy, const char *name)
{
    bool is_host = strcmp(name, RULE_HOST_NAME) == 0;
    for (const struct rule *rule = policy->rules; rule < rules_end(policy); rule++)
        if (is_host ? covers_address(rule, NET_LOOPBACK, CLOSED)
                    : rule->kind == RULE_PUBLIC || rule_covers_name(rule, name))
            return true;
    return false;
}

static bool is_pinned(const struct policy_pin *pin, const char *name, uint32_t address)
{
    return pin->address == address && strcmp(pin->name, name) == 0;
}

/* The same one again, else a new one, else the one that has gone unused for longest. */
static struct policy_pin *choose_pin(struct policy *policy, const char *name, uint32_t address)
{
    struct policy_pin *oldest = policy->pins;
    for (struct policy_pin *pin = policy->pins; pin < policy->pins + policy->pin_count; pin++) {
        if (is_pinned(pin, name, address))
            return pin;
        if (pin->last_use < oldest->last_use)
            oldest = pin;
    }
    return policy->pin_count < POLICY_PINS_MAX ? &policy->pins[policy->pin_count++] : oldest;
}

bool policy_pin(struct policy *policy, const char *name, uint32_t address)
{
    unsigned needed = bits_needed(policy, address);
    bool reachable = needed == PUBLIC;
    for (const struct rule *rule = policy->rules; rule < rules_end(policy); rule++)
        reachable |= covers_address(rule, address, needed);
    if (!reachable)
        return false;

    struct policy_pin *pin = choose_pin(policy, name, address);
    pin->last_use = ++policy->uses;
    pin->address = address;
    memcpy(pin->name, name, strlen(name) + 1);
    return true;
}

/* Another protocol cannot be checked, so the rule must name its port. QUIC is one such. */
static enum policy_verdict judge_by_name(const struct policy *policy, bool is_udp, const char *name,
                                         uint16_t port)
{
    enum policy_verdict verdict = POLICY_NOT_ALLOWED;
    for (const struct rule *rule = policy->rules; rule < rules_end(policy); rule++) {
        if (!rule_covers_name(rule, name) || !covers_port(rule, port))
            continue;
        if (rule->port != 0 && port != RULE_PORT_HTTP && port != RULE_PORT_HTTPS)
            return is_udp ? POLICY_OPEN : POLICY_CHECK_WEB;
        verdict = is_udp ? POLICY_NOT_ALLOWED : POLICY_WEB_ONLY;
    }
    return verdict;
}

enum policy_verdict policy_judge(struct policy *policy, bool is_udp, uint32_t address,
                                 uint16_t port, const char **name)
{
    enum policy_verdict by_name = POLICY_NOT_ALLOWED;
    struct policy_pin *latest = NULL;
    for (struct policy_pin *pin = policy->pins; pin < policy->pins + policy->pin_count; pin++) {
        if (pin->address != address)
            continue;
        enum policy_verdict verdict = judge_by_name(policy, is_udp, pin->name, port);
        by_name = verdict < by_name ? verdict : by_name;
        latest = !latest || pin->last_use > latest->last_use ? pin : latest;
    }
    *name = latest ? latest->name : "";
    if (latest)
        latest->last_use = ++policy->uses;

    unsigned needed = bits_needed(policy, address);
    for (const struct rule *rule = policy->rules; rule < rules_end(policy); rule++)
        if (covers_address(rule, address, needed) && covers_port(rule, port))
            return POLICY_OPEN;
    return needed == PUBLIC ? by_name : POLICY_CLOSED_RANGE;
}

bool policy_has_given(const struct policy *policy, const char *name, uint32_t address)
{
    for (const struct policy_pin *pin = policy->pins; pin < policy->pins + policy->pin_count; pin++)
        if (is_pinned(pin, name, address))
            return true;
    return false;
}

bool policy_accepts_name(const struct policy *policy, const char *name, uint32_t address,
                         uint16_t port)
{
    return policy_has_given(policy, name, address) &&
           judge_by_name(policy, false, name, port) != POLICY_NOT_ALLOWED;
}

const char *policy_reason(enum policy_verdict verdict)
{
    return verdict == POLICY_CLOSED_RANGE  ? "closed_range"
           : verdict == POLICY_NOT_ALLOWED ? "not_allowed"
                                           : NULL;
}
