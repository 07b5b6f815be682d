/* Listens for the host. */
#pragma once

/* Returns a vsock socket with these further SOCK_ flags, or -1. */
int listener_open(unsigned port, int flags);
