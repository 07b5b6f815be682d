/* Puts a snapshot's memory in place, lazily. A function that fails sets errno. */
#pragma once

#include "snapshot/pager.h"

enum restore_mode {
    RESTORE_AUTO, /* maps the extents that are marked for it, and serves the rest */
    RESTORE_UFFD, /* serves every stored page */
    RESTORE_MMAP, /* needs no pager */
};

/* `memory` is untouched anonymous memory, which stays so wherever the snapshot has zeros. */
bool restore_memory(const struct snapshot *snapshot, uint8_t *memory, enum restore_mode mode,
                    struct pager *pager, uint64_t *pages_mapped);
