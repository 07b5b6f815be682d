/* What a folder held at one moment. */
#include "guest/share/listing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "guest/share/remote.h"

static int compare_entries(const void *left, const void *right)
{
    return strcmp((*(const struct share_entry *const *)left)->name,
                  (*(const struct share_entry *const *)right)->name);
}

static int make_index(struct listing *listing)
{
    const char *bytes = buffer_front(&listing->bytes);
    size_t size = buffer_size(&listing->bytes);
    if (!(listing->entries = calloc(size / sizeof(struct share_entry) + 1, sizeof(void *))))
        return ENOMEM;
    for (size_t offset = 0; offset < size; offset += listing->entries[listing->count++]->size)
        listing->entries[listing->count] = (const struct share_entry *)(bytes + offset);
    qsort(listing->entries, listing->count, sizeof(void *), compare_entries);
    return 0;
}

int listing_fetch(struct listing *listing, struct node *folder)
{
    struct link_call call = {{SHARE_LIST}};
    int error_number;
    listing_free(listing);
    remote_watch(folder);
    uint64_t changes = folder->changes;
    do {
        call.request.offset = call.reply.number;
        if ((error_number = remote_call(folder, NULL, &call)) == 0 && call.reply.data_size > 0 &&
            !buffer_append(&listing->bytes, link_data, call.reply.data_size))
            error_number = ENOMEM;
    } while (!error_number && call.reply.number != 0);
    if (error_number || (error_number = make_index(listing)))
        listing_free(listing);
    else
        listing->changes = changes;
    return error_number;
}

bool listing_is_current(const struct listing *listing, const struct node *folder)
{
    return listing->entries && listing->changes == folder->changes && folder->watch > 0;
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, (*(const struct share_entry *const *)entry)->name);
}

const struct share_entry *listing_find(const struct listing *listing, const char *name)
{
    const struct share_entry **found =
        bsearch(name, listing->entries, listing->count, sizeof(void *), compare_name);
    return found ? *found : NULL;
}

void listing_free(struct listing *listing)
{
    buffer_free(&listing->bytes);
    free(listing->entries);
    *listing = (struct listing){0};
}
