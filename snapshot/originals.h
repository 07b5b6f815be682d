/* Copies of the snapshot's pages that a guest keeps writing to, with which a reset undoes that. */
#pragma once

#include "snapshot/snapshot.h"

#define ORIGINALS_MAX 16384 /* pages */

struct originals {
    uint64_t *held; /* a bit for each page of memory, which the caller allocates */
    uint32_t count, numbers[ORIGINALS_MAX];
    _Alignas(SNAPSHOT_PAGE_SIZE) uint8_t pages[ORIGINALS_MAX][SNAPSHOT_PAGE_SIZE];
};

/*
 * Puts back every page of `changed`, and each that an earlier call has put back. False, with the
 * memory untouched, if those are too many or one cannot be read. Forget them all then.
 */
bool originals_put_back(struct originals *originals, const struct snapshot *snapshot,
                        const uint64_t *changed, uint8_t *memory);

void originals_forget(struct originals *originals);
