/* Serves a snapshot's pages through userfaultfd, and checks each one. */
#pragma once

#include <stdatomic.h>

#include "snapshot/snapshot.h"

#define PAGER_BATCH 16 /* pages in one aligned window; faults cost far more than copies */

struct pager {
    const struct snapshot *snapshot;
    uint8_t *memory;
    int fd;
    uint8_t *faults; /* a count for each window, with a spare at either end */
    /* If set, pages are served one by one, and each gets its bit here: the working set. */
    uint64_t *touched;
    _Atomic uint64_t pages_served;
    _Alignas(SNAPSHOT_PAGE_SIZE) uint8_t batch[PAGER_BATCH * SNAPSHOT_PAGE_SIZE];
};

/* `device` is /dev/userfaultfd. These two set errno if they fail. */
bool pager_open(struct pager *pager, int device);
bool pager_register(struct pager *pager, uint64_t first, uint64_t end);

/*
 * The pager's thread. It returns only if it cannot serve a page: with what is wrong with the
 * snapshot, or with NULL and errno. The VM must end then, or the page would read as zeros.
 */
const char *pager_run(struct pager *pager);
