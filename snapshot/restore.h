/* Puts a snapshot's memory in place, lazily. A function that fails sets errno. */
#pragma once

#include "snapshot/pager.h"

enum restore_mode {
    RESTORE_AUTO, /* maps the extents that are marked for it, and serves the rest */
    RESTORE_UFFD, /* serves every stored page */
    RESTORE_MMAP, /* needs no pager */
};

struct restore {
    const struct snapshot *snapshot;
    uint8_t *memory; /* anonymous, which it stays wherever the snapshot has zeros */
    enum restore_mode mode;
    struct pager *pager;
    /* Optional: a bit for each chunk that is mapped from `hot_file`, where it has its own offset.
     */
    const uint64_t *hot;
    int hot_file;
    uint64_t *dense; /* zeros, which get a bit for each chunk that is copied whole */
    uint64_t pages_mapped;
};

/* The memory is untouched so far. */
bool restore_memory(struct restore *restore);

/* Gives up every page that has been written since, so that the snapshot's shows again. */
bool restore_again(const struct restore *restore);
