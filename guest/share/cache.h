/*
 * What the guest's kernel may cache, and for how long. In a folder that the host watches, that is
 * until the host tells of a change. In any other it is well under a second.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "guest/share/nodes.h"

extern struct fuse_session *cache_session;

/* Takes in what the host has said of a name, and returns its node, or NULL without memory. */
struct node *cache_learn(struct node *parent, const char *name, const struct share_status *status);
void cache_update(struct node *node, const struct share_status *status);

/* For the kernel. The first counts as a look-up, and the second is of a name that is absent. */
struct fuse_entry_param cache_entry(struct node *node);
struct fuse_entry_param cache_absence(const struct node *parent);
void cache_reply_attributes(fuse_req_t request, struct node *node);

/* Each has the kernel drop something, by a chore. */
void cache_drop_contents(struct node *node);
void cache_drop_name(const struct node *parent, const char *name);
void cache_drop_owners(void);
void cache_drop_overlay(void);
void cache_drop_all(void);

/* An overlay keeps absent names for ever, so this drops them in time. Returns when to call again.
 */
uint64_t cache_expire_overlay(void);
