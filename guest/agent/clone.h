/* Freezes the guest for a snapshot, and makes each clone unique before anything in it runs. */
#pragma once

#include "guest/channel.h"

/* Finds the reseed device and takes the first seed. Returns what failed, with errno, or NULL. */
const char *clone_init(void);

/* The two session_services. */
void clone_freeze(struct channel *channel, uint32_t flags);
const char *clone_refusal(void);
