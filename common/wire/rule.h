/* One entry of an allow-list, as a user types it. libjiffy and the gateway share this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/wire/name.h"
#include "common/wire/network.h"

#define RULE_PORT_HTTP 80
#define RULE_PORT_HTTPS 443
#define RULE_TEXT_SIZE (NAME_SIZE + sizeof("*.:65535"))
#define RULE_ADDRESS_SIZE sizeof("255.255.255.255")
#define RULE_PROBLEM_SIZE (RULE_TEXT_SIZE + 128)
#define RULE_HOST_NAME "host.jiffy.internal" /* how a guest finds the host's loopback address */

enum rule_kind {
    RULE_PUBLIC,     /* every name, and every public address */
    RULE_RANGE,      /* `address` and `prefix` */
    RULE_NAME,       /* `name` */
    RULE_SUBDOMAINS, /* all below `name`, but not itself */
};

struct rule {
    enum rule_kind kind;
    uint32_t address;
    unsigned prefix;
    uint16_t port; /* 0 for any */
    char name[NAME_SIZE];
};

/* If it fails, `problem` says why, and what to write instead. */
bool rule_parse(const char *text, struct rule *rule, char problem[RULE_PROBLEM_SIZE]);

/* The one spelling of a rule. */
void rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* Whether it is a rule of one name, or of all below one, that covers this name. */
bool rule_covers_name(const struct rule *rule, const char *name);

/* The same for the host of a secret, which may also be this host, by the guest's name for it. */
bool rule_covers_server(const struct rule *rule, const char *name, uint16_t port);

/* Digits, and nothing else. */
bool rule_take_number(const char *text, unsigned most, unsigned *number);

/* As in Docker, [[ADDRESS:][HOST_PORT]:]GUEST_PORT[/tcp]; but the default address is loopback. */
bool rule_take_port(const char *typed, struct net_port *port);

bool rule_take_address(const char *text, uint32_t *address);
const char *rule_show_address(uint32_t address, char text[RULE_ADDRESS_SIZE]);

static inline uint32_t rule_mask(unsigned prefix)
{
    return prefix == 0 ? 0 : UINT32_MAX << (32 - prefix);
}
