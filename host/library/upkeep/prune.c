/* Frees what nothing uses. Whatever the user named stays: images, snapshots and volumes. */
#include <string.h>

#include "common/error.h"
#include "common/paths.h"
#include "host/library/kept/kept.h"
#include "host/library/prepare/prepare.h"
#include "host/library/store/memo.h"
#include "host/library/store/store.h"

struct pruning {
    uint32_t flags;
    void (*report)(void *context, const char *kind, const char *name, uint64_t freed);
    void *context;
};

static void tell(const struct pruning *pruning, const char *kind, const char *name, uint64_t freed)
{
    if (pruning->report)
        pruning->report(pruning->context, kind, name, freed);
}

static bool is_stale(const char *name)
{
    jiffy_error failure;
    jiffy_snapshot *snapshot = jiffy_snapshot_open(name, &failure);
    bool stale = snapshot ? !prepare_is_current(snapshot) : failure.code == JIFFY_ERROR_DAMAGED;
    jiffy_snapshot_close(snapshot);
    return stale;
}

/* Its clones keep their files open, so none is harmed. */
static bool prune_snapshot(const struct pruning *pruning, const char *name, jiffy_error *error)
{
    char relative[PATH_MAX], path[PATH_MAX];
    if (!strchr(name, '@') || !((pruning->flags & JIFFY_PRUNE_ALL) || is_stale(name)))
        return true;
    if (!paths_format(relative, error, "snapshots/%s", name) || !paths_state(path, relative, error))
        return false;
    uint64_t freed = store_measure_folder(path);
    jiffy_error failure;
    if (!jiffy_snapshot_remove(name, &failure))
        return failure.code == JIFFY_ERROR_NOT_FOUND || error_copy(error, &failure);
    tell(pruning, "snapshot", name, freed);
    return true;
}

static bool prune_sandbox(const struct pruning *pruning, const char *name, jiffy_error *error)
{
    (void)error;
    if (kept_forget_if_ended(name))
        tell(pruning, "sandbox", name, 0);
    return true;
}

static bool prune_each(const struct pruning *pruning, char **names,
                       bool (*prune)(const struct pruning *, const char *, jiffy_error *),
                       jiffy_error *error)
{
    bool done = names != NULL;
    for (size_t i = 0; done && names[i]; i++)
        done = prune(pruning, names[i], error);
    jiffy_names_free(names);
    return done;
}

bool jiffy_prune(uint32_t flags,
                 void (*report)(void *context, const char *kind, const char *name, uint64_t freed),
                 void *context, jiffy_error *error)
{
    struct pruning pruning = {flags, report, context};
    uint64_t freed = 0;
    if (!error_check_flags(flags, JIFFY_PRUNE_ALL, error) || !store_sweep(&freed, error))
        return false;
    memo_forget_all(); /* which may be of files that have gone */
    if (freed > 0)
        tell(&pruning, "leftover", "tmp", freed);
    return prune_each(&pruning, jiffy_kept_list(error), prune_sandbox, error) &&
           prune_each(&pruning, jiffy_snapshot_list(error), prune_snapshot, error);
}
