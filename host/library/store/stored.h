/* An open snapshot or image. Its files stay usable after it has been removed. */
#pragma once

#include <stdatomic.h>

#include "host/library/store/store.h"
#include "host/library/supplies/supplies.h"

#define STORED_MANIFEST "manifest"
#define STORED_LAYER_NAME_SIZE 24

struct jiffy_snapshot {
    _Atomic unsigned references;
    enum store_kind kind;
    char name[STORE_NAME_MAX];
    int manifest;
    void *bytes;
    struct snapshot contents;
    jiffy_snapshot_info info;
    struct supplies supplies;
};

jiffy_snapshot *stored_open(enum store_kind kind, const char *name, jiffy_error *error);

/*
 * The same from read-only descriptors, which stay the caller's. It has no place in the store yet.
 */
jiffy_snapshot *stored_adopt(enum store_kind kind, const char *name, int manifest,
                             const int layers[SNAPSHOT_LAYERS_MAX], jiffy_error *error);

/* A snapshot from a folder outside the store. */
jiffy_snapshot *stored_open_at(int folder, const char *name, jiffy_error *error);

/*
 * Puts its files into a folder, durably. Layers that it shares with `sibling`, which may be NULL,
 * are taken from there. Sets errno if it fails.
 */
bool stored_write(const jiffy_snapshot *snapshot, int folder, const jiffy_snapshot *sibling);

/* Stores it under its name, durably and all at once. */
bool stored_publish(const jiffy_snapshot *snapshot, bool replace, jiffy_error *error);

/* What a cached image or snapshot is made from. */
struct stored_source {
    uint64_t key;
    /* Optional: whether one with the right key can still be used. */
    bool (*fits)(void *context, jiffy_snapshot *found);
    jiffy_snapshot *(*make)(void *context, const char *name, jiffy_error *error);
    void *context;
};

/*
 * Opens what was made from this source. If it is missing, was made from another or no longer fits,
 * `make` replaces it, in one process at a time. One that the user made has no key, and stays.
 */
jiffy_snapshot *stored_open_cached(enum store_kind kind, const char *name,
                                   const struct stored_source *source, jiffy_error *error);

/* Each of these takes one more jiffy_snapshot_close. */
jiffy_snapshot *stored_retain(jiffy_snapshot *snapshot);

/* Notes are NAME=VALUE strings, and `prefix` ends with the equals sign. Gives "" for none. */
const char *stored_find_note(const jiffy_snapshot *snapshot, const char *prefix);

/* Ends with NULL. Free the list, but not its values. */
const char **stored_list_notes(const jiffy_snapshot *snapshot, const char *prefix);

void stored_layer_name(char name[STORED_LAYER_NAME_SIZE], unsigned index);

typedef bool stored_visitor(void *context, enum snapshot_space space, uint32_t first,
                            uint32_t count, const uint8_t *pages, jiffy_error *error);

/*
 * Shows `visit` the checked pages of memory and disk, in order, that are in `first_layer` or above.
 */
bool stored_walk_pages(const jiffy_snapshot *snapshot, unsigned first_layer, stored_visitor *visit,
                       void *context, jiffy_error *error);
