/* One event in a sandbox's network. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fields left at zero are left out. */
struct journal_entry {
    const char *event, *protocol;
    const char *refusal, *error; /* why the policy stopped it, and why it failed otherwise */
    const char *name;            /* any bytes */
    size_t name_size;
    uint32_t address;
    uint16_t port, guest_port;
    const uint32_t *addresses;
    size_t address_count;
    const char *type;
    const char *method, *path, *secrets; /* of a request through the proxy; any bytes */
    /* For the end of a connection. */
    uint64_t began, sent, received;
};
