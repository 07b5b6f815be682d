/* Starts, lists and removes kept sandboxes. */
#include "host/library/kept/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/kept/bed.h"
#include "host/library/kept/keeper.h"
#include "host/library/kept/launch.h"
#include "host/library/kept/line.h"

/* Returns the folder, locked, or -1 if it has a keeper or is hibernated. */
static int lock_folder(int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) < 0)
        io_close(&folder);
    if (folder >= 0 && bed_exists(folder))
        io_unlock(&folder);
    return folder;
}

/* The name of one that has ended is free. Its folder goes, so that its old handles stay dead. */
static int claim_name(const char *name, jiffy_error *error)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, error), folder = -1;
    if (parent >= 0 && paths_format(path, error, "%s/%s", parent_path, name)) {
        TEMP_FAILURE_RETRY(flock(parent, LOCK_EX));
        if ((folder = lock_folder(parent, name)) >= 0)
            store_remove_folder(path);
        io_close(&folder);
        if (mkdirat(parent, name, 0700) == 0)
            folder = lock_folder(parent, name);
        if (folder < 0 && errno == EEXIST)
            error_set(error, JIFFY_ERROR_EXISTS,
                      "the sandbox '%s' exists; choose another name, or run: jiffy stop %s", name,
                      name);
        else if (folder < 0)
            error_system(error, "cannot create %s", path);
    }
    io_unlock(&parent);
    return folder;
}

static jiffy_sandbox *start_kept(const char *name, jiffy_snapshot *snapshot,
                                 const struct clone_order *order, jiffy_error *error)
{
    struct keeper_start start = {KEEPER_VERSION, .mounts = order->mounts};
    if (order->network)
        start.network = *order->network;
    start.options = keeper_pack_options(&order->options, order->network != NULL);
    if (!(name ? store_check_name("sandbox", name, true, error)
               : sandbox_make_id(start.name, error)))
        return NULL;
    if (name)
        snprintf(start.name, sizeof(start.name), "%s", name);
    snprintf(start.snapshot, sizeof(start.snapshot), "%s", snapshot->name);

    int folder = claim_name(start.name, error);
    if (folder < 0)
        return NULL;
    bool started = launch_new(&start, order, folder, snapshot, error);
    if (!started)
        keeper_remove_folder(start.name);
    close(folder); /* the keeper's copy holds the lock */
    jiffy_sandbox *sandbox = started ? jiffy_kept_attach(start.name, error) : NULL;
    if (!sandbox || !order->secrets ||
        sandbox->driver->take_secrets(sandbox, order->secrets, error))
        return sandbox;
    jiffy_sandbox_stop(sandbox);
    jiffy_sandbox_close(sandbox);
    return NULL;
}

jiffy_sandbox *jiffy_kept_start(const char *name, jiffy_snapshot *snapshot,
                                const jiffy_sandbox_options *options, jiffy_error *error)
{
    struct clone_order order;
    jiffy_sandbox *sandbox = clone_parse_order(options, JIFFY_VM_KEPT, &order, error)
                                 ? start_kept(name, snapshot, &order, error)
                                 : NULL;
    clone_free_order(&order);
    return sandbox;
}

jiffy_sandbox *jiffy_kept_fork(const char *name, jiffy_sandbox *sandbox,
                               const jiffy_sandbox_options *options, jiffy_error *error)
{
    jiffy_sandbox_options inherited = JIFFY_OPTIONS(jiffy_sandbox_options);
    if ((name && !store_check_name("sandbox", name, true, error)) ||
        (!options && !jiffy_sandbox_get_options(sandbox, &inherited, error)))
        return NULL;
    jiffy_snapshot *saved = jiffy_sandbox_checkpoint(sandbox, NULL, error);
    jiffy_sandbox *child =
        saved ? jiffy_kept_start(name, saved, options ? options : &inherited, error) : NULL;
    jiffy_snapshot_close(saved);
    return child;
}

bool jiffy_kept_remove(const char *name, jiffy_error *error)
{
    int folder = line_open_folder(name, error);
    if (folder < 0)
        return false;
    struct stat file;
    jiffy_error failure;
    bool removed = line_stop((struct line){folder, name}, &failure) || error_copy(error, &failure);
    /* Without word of an earlier ending, it is the stop that has gone wrong in the guest. */
    bool lost_writes = !removed && failure.code == JIFFY_ERROR_GUEST &&
                       faccessat(folder, KEEPER_ENDING, F_OK, 0) < 0;
    if (!removed && !lost_writes && flock(folder, LOCK_EX | LOCK_NB) == 0) {
        char warning[MONITOR_AT_STAKE_SIZE];
        io_read_text(folder, KEEPER_AT_STAKE, warning, sizeof(warning));
        /* Or the name may be another's by now. */
        if (fstat(folder, &file) == 0 && file.st_nlink > 0)
            keeper_remove_folder(name);
        removed =
            !*warning || error_set(error, JIFFY_ERROR_GUEST,
                                   "the sandbox '%s' had already ended, and %s", name, warning);
    }
    io_unlock(&folder);
    return removed;
}

bool kept_forget_if_ended(const char *name)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, NULL), folder = -1;
    if (parent >= 0 && TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0)
        folder = lock_folder(parent, name);
    bool has_ended = folder >= 0 && paths_format(path, NULL, "%s/%s", parent_path, name);
    if (has_ended)
        store_remove_folder(path);
    io_unlock(&folder);
    io_unlock(&parent);
    return has_ended;
}

char **jiffy_kept_list(jiffy_error *error)
{
    return store_list_folder(KEEPER_FOLDER, error);
}
