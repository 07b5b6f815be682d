/* Lists what a guest has changed in an overlay, and applies that to the host's folder. */
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/agent/request.h"
#include "host/library/copy/converter.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/untrusted/changes.h"
#include "host/library/vm/folders.h"

#define LIST_MAX (64 << 20)

/* The operands of both of the agent's operations. */
struct overlay {
    struct folder folder;
    char slot[4], below[PATH_MAX];
};

/* Without "." and slashes to spare, as the agent spells paths. */
static bool tidy(const char *path, char tidied[PATH_MAX])
{
    char *end = tidied;
    if (*path != '/' || strlen(path) >= PATH_MAX)
        return false;
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        if (size == 2 && strncmp(path, "..", size) == 0)
            return false;
        if (tree_name_is_plain(path, size))
            end = mempcpy(stpcpy(end, "/"), path, size);
    }
    *end = '\0';
    return true;
}

static bool find_overlay(jiffy_sandbox *sandbox, const char *path, struct overlay *overlay,
                         jiffy_error *error)
{
    struct folders folders;
    char tidied[PATH_MAX];
    overlay->folder = (struct folder){0};
    if (!tidy(path, tidied))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "'%.200s' is no whole path in the guest; start it with a slash, and "
                         "leave out any ..",
                         path);
    if (!sandbox->driver->folders(sandbox, &folders, error))
        return false;
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++) {
        const struct folder *folder = &folders.slots[slot];
        const char *below = folders_path_below(tidied, folder->mount.place);
        if (below && strlen(folder->mount.place) > strlen(overlay->folder.mount.place)) {
            overlay->folder = *folder;
            snprintf(overlay->slot, sizeof(overlay->slot), "%u", slot);
            stpcpy(overlay->below, below);
        }
    }
    return overlay->folder.mount.mode == SHARE_OVERLAY ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "'%.200s' is in no overlay of this sandbox; share a folder with -v "
                     "FOLDER:PATH:overlay",
                     path);
}

static bool prepare(struct transfer *transfer, jiffy_sandbox *sandbox, const char *path,
                    const jiffy_copy_options *options, struct overlay *overlay)
{
    if (!transfer_prepare(transfer, TRANSFER_OUT, options))
        return false;
    if (transfer->options.flags || transfer->options.as_user)
        return error_set(&transfer->error, JIFFY_ERROR_INVALID,
                         "an overlay's changes take no flags and no user; leave those out");
    transfer->options.folder = "/";
    return find_overlay(sandbox, path, overlay, &transfer->error);
}

jiffy_change **jiffy_sandbox_diff(jiffy_sandbox *sandbox, const char *path,
                                  const jiffy_copy_options *options, jiffy_error *error)
{
    struct transfer transfer;
    struct overlay overlay;
    if (!prepare(&transfer, sandbox, path, options, &overlay)) {
        error_copy(error, &transfer.error);
        return NULL;
    }
    jiffy_command command =
        *transfer_command(&transfer, JIFFY_STRINGS("changes", overlay.slot,
                                                   overlay.folder.mount.place, overlay.below));
    command.output_limit = command.output_quota = LIST_MAX;
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, error);
    command.arguments = JIFFY_STRINGS("list the changes in", path); /* for a message */
    jiffy_change **changes = result && request_check_builtin(&command, result, error)
                                 ? changes_parse(result->output, result->output_size, error)
                                 : NULL;
    jiffy_result_free(result);
    return changes;
}

/* The stream's first entry is the folder itself, which stays as it is. */
static bool fill(struct transfer *transfer, const struct overlay *overlay, int root)
{
    const struct folder *folder = &overlay->folder;
    struct tree_entry top;
    struct tree_rules rules = transfer_rules(transfer);
    rules.takes_removals = true;
    stpcpy(rules.only, overlay->below);
    rules.guarding = folder->is_unguarded ? TREE_WARNS : TREE_SKIPS;
    transfer->skips_guarded = !folder->is_unguarded;
    return transfer->stream.move(transfer, &top, sizeof(top)) &&
           converter_fill_folder(&transfer->stream, root, &rules);
}

bool jiffy_sandbox_apply(jiffy_sandbox *sandbox, const char *path,
                         const jiffy_copy_options *options, jiffy_error *error)
{
    struct transfer transfer;
    struct overlay overlay;
    int root = prepare(&transfer, sandbox, path, options, &overlay)
                   ? folders_open(&overlay.folder, &transfer.error)
                   : -1;
    bool is_complete = root >= 0 &&
                       transfer_begin(&transfer, sandbox,
                                      JIFFY_STRINGS("send-changes", overlay.slot,
                                                    overlay.folder.mount.place, overlay.below)) &&
                       fill(&transfer, &overlay, root);
    io_close(&root);
    return transfer_finish(&transfer, is_complete, error);
}
