/* Reads a stored snapshot. A function that can fail returns what is wrong, or NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "snapshot/format.h"

/* Points into the manifest's bytes. */
struct snapshot {
    const struct snapshot_header *header;
    const struct snapshot_extent *extents[SNAPSHOT_SPACES];
    const struct snapshot_run *runs;
    const uint8_t *state;
    const char *notes;
    int layers[SNAPSHOT_LAYERS_MAX]; /* read-only descriptors, which the caller fills in */
};

/* What snapshot_parse returns for a version that it does not know. */
extern const char snapshot_unknown_version[];

/* What the others return, with errno, if the host failed and the snapshot may well be whole. */
extern const char snapshot_unreadable[];

/* Checks the whole manifest, whose bytes are aligned to 8 and do not change. */
const char *snapshot_parse(struct snapshot *snapshot, const void *manifest, size_t size);

/* Checks that each layer file is the one that the manifest means, and is whole. */
const char *snapshot_check_layers(const struct snapshot *snapshot);

/* The extent that holds `page`, else the next one after it, else NULL. */
const struct snapshot_extent *snapshot_find(const struct snapshot *snapshot,
                                            enum snapshot_space space, uint64_t page);

/* A new bitmap of the chunks that hold a run with all of these flags, or NULL without memory. */
uint64_t *snapshot_mark_chunks(const struct snapshot *snapshot, uint32_t flags);

#define SNAPSHOT_READ_MAX 64 /* pages */

/* Reads pages that lie within a layer, and checks their checksums. */
const char *snapshot_read_pages(const struct snapshot *snapshot, unsigned layer, uint64_t position,
                                unsigned count, void *pages);

/* The seed ties a page to its place, so that one written to the wrong place is found too. */
uint64_t snapshot_page_checksum(const void *page, uint64_t layer_id, uint64_t position);
