/*
 * A snapshot or image under construction: the layers of a base, and one new layer over them. Its
 * files have no names until it is finished, so a process that is killed leaves nothing behind.
 *
 * draft_begin; draft_add_pages, memory before disk and each ascending; draft_seal_layer;
 * draft_write_manifest for any trials; draft_finish. Always end with draft_discard.
 */
#pragma once

#include "host/library/store/extents.h"
#include "host/library/store/stored.h"

struct draft {
    enum store_kind kind;
    char name[STORE_NAME_MAX];
    const jiffy_snapshot *base;

    /* The caller fills in what describes the machine; the counts are filled in here. */
    struct snapshot_header header;
    struct extents extents[SNAPSHOT_SPACES];
    struct buffer runs, state, notes;

    int layer;
    struct buffer checksums;
};

/* `base` may be NULL. It must stay open as long as the draft. */
bool draft_begin(struct draft *draft, enum store_kind kind, const char *name,
                 const jiffy_snapshot *base, jiffy_error *error);

/* Keeps only the base's first layers. Every page that lies in the others must be added again. */
bool draft_begin_over(struct draft *draft, enum store_kind kind, const char *name,
                      const jiffy_snapshot *base, unsigned layer_count, jiffy_error *error);

bool draft_add_pages(struct draft *draft, enum snapshot_space space, uint32_t first, uint32_t count,
                     const uint8_t *pages, jiffy_error *error);
bool draft_seal_layer(struct draft *draft, jiffy_error *error);

/* Both return the result, open. The second publishes it. */
jiffy_snapshot *draft_write_manifest(struct draft *draft, jiffy_error *error);
jiffy_snapshot *draft_finish(struct draft *draft, bool replace, jiffy_error *error);
void draft_discard(struct draft *draft);
