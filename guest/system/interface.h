/* Sets up eth0, for the agent and for the emulated host's init. Addresses are in host order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Comes first. Also writes /etc/resolv.conf. False if the kernel has no such interface. */
bool interface_configure(uint32_t address, uint32_t netmask, const char *resolver);

/* If the route is refused, someone has set the interface up in a way of their own, which stays. */
bool interface_raise(uint32_t gateway);
void interface_lower(void);

/* Drops its hardware address from the ARP cache. */
void interface_forget(uint32_t neighbour);
