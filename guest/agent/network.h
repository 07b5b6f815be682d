/* The guest's network interface, which is up only while the host has attached a link to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives the interface its address, and leaves it down. A kernel may have none. */
void network_init(void);

/* `link` is the reseed device's register: 0 for none, and another value for another link. */
bool network_follow(uint64_t link);
