/* The relay's mounts: its own file system, and for an overlay the one on top of that. */
#pragma once

#include <stdbool.h>

#include "common/wire/files/share.h"
#include "guest/server/user.h"

extern struct share_greeting mount_plan;
extern struct user mount_owner; /* whom all its files belong to */

/* Makes the file system, as yet mounted nowhere. Returns its /dev/fuse, or -1. */
int mount_create(unsigned slot);

/* These wait for the relay's answers, so they are for its chores. The first sets errno. */
bool mount_attach(void);
void mount_hand_over(uid_t from, uid_t to, gid_t group); /* what the guest wrote to an overlay */
void mount_flush(void);

/* Has the kernel drop the names that nothing uses, absent ones among them. */
void mount_forget_overlay(void);
void mount_forget_all(void);

/* Once /dev/fuse is closed. What an overlay holds is discarded. */
void mount_remove(void);
