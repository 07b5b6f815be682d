/* What a folder held at one moment. */
#pragma once

#include "common/buffer.h"
#include "guest/share/nodes.h"

/* All zeros is one that has not been fetched. */
struct listing {
    uint64_t changes; /* of the folder, at that moment */
    struct buffer bytes;
    const struct share_entry **entries; /* sorted by name */
    size_t count;
};

/* In place of what it held. Returns errno, or 0. */
int listing_fetch(struct listing *listing, struct node *folder);

/* Whether the host would have told by now, if anything in it were no longer true. */
bool listing_is_current(const struct listing *listing, const struct node *folder);

const struct share_entry *listing_find(const struct listing *listing, const char *name);
void listing_free(struct listing *listing);
