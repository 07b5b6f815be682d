/*
 * The stored form of snapshots and images. docs/formats.md describes it in full.
 *
 * A snapshot is a manifest and up to SNAPSHOT_LAYERS_MAX layer files. Layers hold pages and never
 * change, so snapshots share them. The manifest lists where every page of memory and disk is; a
 * page that it does not list is zero. An image is the same with no memory and no machine state.
 */
#pragma once

#include <stdint.h>

#define SNAPSHOT_MAGIC "JIFFYMAN"
#define SNAPSHOT_LAYER_MAGIC "JIFFYLYR"
#define SNAPSHOT_VERSION 1

#define SNAPSHOT_PAGE_SIZE 4096
#define SNAPSHOT_CHUNK_PAGES 512 /* as in one huge page */
#define SNAPSHOT_CHUNK_SIZE ((size_t)SNAPSHOT_CHUNK_PAGES * SNAPSHOT_PAGE_SIZE)
#define SNAPSHOT_LAYERS_MAX 16
#define SNAPSHOT_MANIFEST_MAX (256u << 20)
#define SNAPSHOT_STATE_MAX (1u << 20)
#define SNAPSHOT_PAGES_MAX (1u << 28) /* 1 TiB, of memory or of disk */

enum snapshot_space {
    SNAPSHOT_MEMORY, /* numbered without the gap below 4 GiB */
    SNAPSHOT_DISK,
    SNAPSHOT_SPACES
};

/* The same in every version. */
struct snapshot_preamble {
    char magic[8];
    uint64_t version;
    uint64_t size;     /* of the whole manifest, a multiple of 32 */
    uint64_t checksum; /* of all that follows the preamble */
};

struct snapshot_layer {
    uint64_t id; /* random */
    uint64_t page_count;
};

/* Followed by the memory extents, the disk extents, the runs, the state, the notes and padding. */
struct snapshot_header {
    struct snapshot_preamble preamble;
    uint64_t created;    /* seconds since 1970 */
    uint64_t source_key; /* of what it was made from, if it is remade when that changes */
    uint32_t page_count[SNAPSHOT_SPACES];
    uint32_t extent_count[SNAPSHOT_SPACES];
    uint32_t run_count, state_size, notes_size;
    uint32_t cpu_count, agent_version, layer_count;
    struct snapshot_layer layers[SNAPSHOT_LAYERS_MAX];
};

/* Mapped rather than served, where there is a choice. */
#define SNAPSHOT_EXTENT_MAPPED 1u

/* Consecutive pages that are consecutive in one layer. Sorted, and without overlaps. */
struct snapshot_extent {
    uint32_t first, count;
    uint32_t position; /* in the layer, in pages */
    uint16_t layer, flags;
};

#define SNAPSHOT_RUN_WRITTEN 1u

/* Consecutive pages of the working set: what a typical clone touches. */
struct snapshot_run {
    uint32_t first, count;
    uint32_t flags;
};

/* A layer file is its pages, a 64-bit checksum for each, and this. */
struct snapshot_trailer {
    char magic[8];
    struct snapshot_layer layer;
};
