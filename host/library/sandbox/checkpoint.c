/* Saves a running sandbox, as a layer over what it was restored from or last saved as. */
#include "host/library/sandbox/checkpoint.h"

#include "common/clock.h"
#include "common/error.h"
#include "host/library/store/heat.h"
#include "host/library/vm/capture.h"

/*
 * Each layer is an open file in every clone, and holds pages that later ones have replaced. So a
 * long chain is merged into one layer, over the image and the first boot, which many others share.
 */
#define LAYERS_BEFORE_MERGE 8
#define LAYERS_KEPT 2

static const jiffy_error stranded = {
    JIFFY_ERROR_SYSTEM,
    "the sandbox was ended because it could not be reseeded after a save; start another"};

static bool add_batch(void *context, enum snapshot_space space, uint32_t first, uint32_t count,
                      const uint8_t *pages, jiffy_error *error)
{
    return draft_add_pages(context, space, first, count, pages, error);
}

static jiffy_snapshot *flatten(const jiffy_snapshot *chain, jiffy_error *error)
{
    const struct snapshot *contents = &chain->contents;
    struct draft draft;
    jiffy_snapshot *flat = NULL;
    if (draft_begin_over(&draft, STORE_SNAPSHOT, chain->name, chain, LAYERS_KEPT, error) &&
        stored_walk_pages(chain, LAYERS_KEPT, add_batch, &draft, error) &&
        draft_seal_layer(&draft, error) &&
        (buffer_append(&draft.state, contents->state, contents->header->state_size) ||
         error_memory(error)) &&
        heat_inherit(&draft, contents, error))
        flat = draft_write_manifest(&draft, error);
    draft_discard(&draft);
    return flat;
}

static jiffy_snapshot *save_while_frozen(struct local *local, struct draft *draft,
                                         jiffy_error *error)
{
    struct channel frozen;
    jiffy_snapshot *saved = NULL;
    if (!local_freeze(local, 0, &frozen, error)) {
        channel_close(&frozen);
        return NULL;
    }
    /* Paused first, so that whatever fails, the agent wakes only to the new generation. */
    if (monitor_ask(&local->monitor, CONTROL_PAUSE, 0, MONITOR_PATIENCE_MS, NULL, error) &&
        capture_changes(&local->monitor, draft, error) &&
        heat_inherit(draft, &local->base->contents, error))
        saved = draft_write_manifest(draft, error);

    /*
     * The parent must not go on with a generator that its children hold a copy of. Its agent finds
     * the connection closed and a new generation on offer, just as theirs will.
     */
    channel_close(&frozen);
    uint32_t flags =
        CONTROL_RESUME_RESEED | CONTROL_RESUME_GATED | (saved ? CONTROL_RESUME_SAVED : 0);
    if (monitor_ask(&local->monitor, CONTROL_RESUME, flags, local->sandbox.patience_ms, NULL,
                    saved ? error : NULL))
        return saved;
    monitor_stop(&local->monitor, &stranded);
    jiffy_snapshot_close(saved);
    return NULL;
}

static jiffy_snapshot *save_and_rebase(struct local *local, jiffy_error *error)
{
    struct draft draft;
    jiffy_snapshot *saved = NULL;
    if (draft_begin(&draft, STORE_SNAPSHOT, local->base->name, local->base, error) &&
        mounts_note(&local->mounts, &draft.notes, error) &&
        (!local->sharing || folders_note(&local->sharing->folders, &draft.notes, error))) {
        uint64_t began = clock_now();
        saved = save_while_frozen(local, &draft, error);
        local->checkpoint_pause_us = clock_now() - began;
    }
    draft_discard(&draft);
    if (!saved)
        return NULL;

    /* The monitor has forgotten its changes, so the base must move on even if merging fails. */
    jiffy_snapshot *flat = saved->info.layers >= LAYERS_BEFORE_MERGE ? flatten(saved, NULL) : NULL;
    if (flat) {
        jiffy_snapshot_close(saved);
        saved = flat;
    }
    jiffy_snapshot_close(local->base);
    local->base = stored_retain(saved);
    local->mounts.inherited = local->mounts.count;
    return saved;
}

/* Another thread's checkpoint replaces the base, so not even its kind may be read beforehand. */
jiffy_snapshot *checkpoint_take(struct local *local, jiffy_error *error)
{
    jiffy_snapshot *saved = NULL;
    local_begin_change(local);
    if (local->base->kind == STORE_IMAGE)
        error_set(error, JIFFY_ERROR_STATE,
                  "a machine cannot be saved or forked in its set-up; finish its snapshot first");
    else if (local_check_running(local, error))
        saved = save_and_rebase(local, error);
    local_end_change(local);
    return saved;
}
