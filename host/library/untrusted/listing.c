/* The agent's descriptions of files. Reads guest-controlled bytes. */
#include "host/library/untrusted/listing.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/files/tree.h"

#define NANOSECONDS 1000000000

/* Takes one entry off the front of the listing, and returns its name, or NULL. */
static const char *take_entry(const char **listing, const char *end, struct tree_entry *entry)
{
    if ((size_t)(end - *listing) < sizeof(*entry))
        return NULL;
    memcpy(entry, *listing, sizeof(*entry));
    const char *name = *listing + sizeof(*entry);
    if (end - name < entry->name_size || entry->modified_ns >= NANOSECONDS)
        return NULL;
    *listing = name + entry->name_size;
    return name;
}

static jiffy_file_info describe(const struct tree_entry *entry, const char *name)
{
    jiffy_file_type type = entry->type == TREE_FILE      ? JIFFY_FILE_REGULAR
                           : entry->type == TREE_FOLDER  ? JIFFY_FILE_FOLDER
                           : entry->type == TREE_SYMLINK ? JIFFY_FILE_SYMLINK
                                                         : JIFFY_FILE_OTHER;
    return (jiffy_file_info){name,       type,        entry->mode & ALLPERMS, entry->uid,
                             entry->gid, entry->size, entry->modified,        entry->modified_ns};
}

static void *garbled(jiffy_error *error)
{
    error_set(error, JIFFY_ERROR_GUEST,
              "the guest's agent garbled a listing; discard this sandbox");
    return NULL;
}

jiffy_file_info *listing_parse_one(const char *listing, size_t size, jiffy_error *error)
{
    struct tree_entry entry;
    if (!take_entry(&listing, listing + size, &entry))
        return garbled(error);
    jiffy_file_info *info = malloc(sizeof(*info));
    if (info)
        *info = describe(&entry, "");
    else
        error_memory(error);
    return info;
}

static int by_name(const void *left, const void *right)
{
    return strcmp((*(jiffy_file_info *const *)left)->name,
                  (*(jiffy_file_info *const *)right)->name);
}

/* One allocation: the pointers, what they point to, and the names. */
jiffy_file_info **listing_parse(const char *listing, size_t size, jiffy_error *error)
{
    const char *end = listing + size;
    size_t most = size / sizeof(struct tree_entry);
    jiffy_file_info **list = calloc(1, (most + 1) * (sizeof(void *) + sizeof(**list)) + size);
    if (!list) {
        error_memory(error);
        return NULL;
    }
    jiffy_file_info *infos = (jiffy_file_info *)(list + most + 1);
    char *names = (char *)(infos + most);
    size_t count = 0;
    for (; listing < end; count++) {
        struct tree_entry entry;
        const char *name = take_entry(&listing, end, &entry);
        if (!name || !tree_name_is_plain(name, entry.name_size)) {
            free(list);
            return garbled(error);
        }
        infos[count] = describe(&entry, memcpy(names, name, entry.name_size));
        list[count] = &infos[count];
        names += entry.name_size + 1;
    }
    qsort(list, count, sizeof(void *), by_name);
    return list;
}
