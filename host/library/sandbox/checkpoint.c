/* Saves a running sandbox, as a layer over what it was restored from or last saved as. */
#include "host/library/sandbox/checkpoint.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/sandbox/mounting.h"
#include "host/library/store/heat.h"
#include "host/library/vm/capture.h"

/*
 * Each layer is an open file in every clone, and holds pages that later ones have replaced. So a
 * long chain is merged into one layer, over the image and the first boot, which many others share.
 */
#define LAYERS_BEFORE_MERGE 8
#define LAYERS_KEPT 2

static const jiffy_error hibernated = {JIFFY_ERROR_STATE, "the sandbox has hibernated"};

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

jiffy_snapshot *checkpoint_shorten(jiffy_snapshot *chain)
{
    jiffy_snapshot *flat = chain->info.layers >= LAYERS_BEFORE_MERGE ? flatten(chain, NULL) : NULL;
    if (flat)
        jiffy_snapshot_close(chain);
    return flat ? flat : chain;
}

/* With `volumes` as those that its clones are to have. Always end with draft_discard. */
static bool begin_draft(struct local *local, const struct mounts *volumes, struct draft *draft,
                        jiffy_error *error)
{
    return draft_begin(draft, STORE_SNAPSHOT, local->base->name, local->base, error) &&
           mounts_note(volumes, &draft->notes, error) &&
           (!local->sharing || folders_note(&local->sharing->folders, &draft->notes, error));
}

/* Paused first, so that whatever fails, the agent wakes only to the new generation. */
static jiffy_snapshot *save_frozen(struct local *local, struct draft *draft, jiffy_error *error)
{
    bool is_captured =
        monitor_ask(&local->monitor, CONTROL_PAUSE, 0, MONITOR_PATIENCE_MS, NULL, error) &&
        capture_changes(&local->monitor, draft, error) &&
        heat_inherit(draft, &local->base->contents, error);
    return is_captured ? draft_write_manifest(draft, error) : NULL;
}

/* The parent must not go on with a generator that its children hold a copy of. */
static jiffy_snapshot *save_and_go_on(struct local *local, uint32_t freezing, struct draft *draft,
                                      jiffy_error *error)
{
    struct channel frozen;
    if (!local_freeze(local, freezing, &frozen, error)) {
        channel_close(&frozen);
        return NULL;
    }
    jiffy_snapshot *saved = save_frozen(local, draft, error);
    if (local_thaw(local, &frozen, saved ? CONTROL_RESUME_SAVED : 0, saved ? error : NULL))
        return saved;
    jiffy_snapshot_close(saved);
    return NULL;
}

static jiffy_snapshot *save_and_rebase(struct local *local, bool is_for_disk, jiffy_error *error)
{
    struct draft draft;
    jiffy_snapshot *saved = NULL;
    if (begin_draft(local, is_for_disk ? &(struct mounts){0} : &local->mounts, &draft, error)) {
        uint64_t began = clock_now();
        saved = save_and_go_on(local, is_for_disk ? AGENT_FREEZE_SYNC : 0, &draft, error);
        local->checkpoint_pause_us = clock_now() - began;
    }
    draft_discard(&draft);
    if (!saved)
        return NULL;

    /* The monitor has forgotten its changes, so the base must move on even if merging fails. */
    saved = checkpoint_shorten(saved);
    jiffy_snapshot_close(local->base);
    local->base = stored_retain(saved);
    local->mounts.inherited = local->mounts.count;
    return saved;
}

jiffy_snapshot *checkpoint_take(struct local *local, bool is_for_disk, jiffy_error *error)
{
    jiffy_snapshot *saved = NULL;
    local_begin_change(local);
    if (local->is_in_setup)
        error_set(error, JIFFY_ERROR_STATE,
                  "a machine cannot be saved or forked in its set-up; finish its snapshot first");
    else if (local_check_running(local, error))
        saved = save_and_rebase(local, is_for_disk, error);
    local_end_change(local);
    return saved;
}

static bool store_and_end(struct local *local, struct draft *draft, checkpoint_store *store,
                          jiffy_error *error)
{
    struct channel frozen;
    if (!local_freeze(local, mounts_find_writable(&local->mounts) ? AGENT_FREEZE_SEAL : 0, &frozen,
                      error)) {
        channel_close(&frozen);
        return false;
    }
    jiffy_snapshot *saved = save_frozen(local, draft, error);
    /* Through the descriptor that wrote it, which is sure to hear of a delayed error. */
    bool is_stored =
        saved && (fsync(draft->layer) == 0 || error_system(error, "cannot write the sandbox")) &&
        store(local, saved = checkpoint_shorten(saved), error);
    jiffy_snapshot_close(saved);
    if (is_stored) {
        local->owes_seal = false;
        monitor_put_at_stake(&local->monitor, "");
        monitor_stop(&local->monitor, &hibernated);
    } else {
        local_thaw(local, &frozen, 0, NULL);
    }
    channel_close(&frozen);
    return is_stored;
}

bool checkpoint_last(struct local *local, checkpoint_store *store, jiffy_error *error)
{
    if (mounts_find_writable(&local->mounts) &&
        local->origin->info.agent_version < AGENT_VERSION_JOBS)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the sandbox's snapshot is from an earlier release, and cannot hibernate "
                         "with a writable volume; make the snapshot again");
    if (local->paused && !local_set_paused(local, false, error))
        return false;
    network_drain(&local->monitor.network, local->sandbox.end_fd);
    struct draft draft;
    local_begin_change(local);
    bool is_stored = begin_draft(local, &(struct mounts){0}, &draft, error) &&
                     local_check_running(local, error) &&
                     (!local->owes_seal || jiffy_sandbox_sync(&local->sandbox, error)) &&
                     store_and_end(local, &draft, store, error);
    draft_discard(&draft);
    local_end_change(local);
    return is_stored;
}
