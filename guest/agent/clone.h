/* Freezes the guest for a snapshot, and makes each clone unique before anything in it runs. */
#pragma once

#include "common/wire/channel.h"

/* Takes the first seed, if there is a reseed device. Returns what failed, with errno, or NULL. */
const char *clone_init(void);

/* The session_services. */
void clone_freeze(struct channel *channel, uint32_t flags);
bool clone_take_seed(const struct channel_frame *frame);
const char *clone_refusal(void);

/* Does nothing without the reseed device, which tells the time. */
void clone_follow_clock(void);
