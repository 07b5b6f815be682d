/* The volumes of one sandbox. */
#include "host/library/vm/mounts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/io.h"
#include "common/wire/notes.h"
#include "host/library/store/stored.h"
#include "host/library/store/volume.h"

_Static_assert(JIFFY_VOLUMES_MAX == CONTROL_VOLUMES_MAX, "the monitor has a slot for each");

static bool parse(const char *text, struct mount *mount, jiffy_error *error)
{
    const char *colon = strchrnul(text, ':'), *path = colon + (*colon != '\0');
    const char *mode = strchrnul(path, ':');
    if (*text == '/' || *text == '.' || *text == '~')
        return error_set(
            error, JIFFY_ERROR_INVALID,
            "the volume '%.200s' starts with a path of the host, which no guest can "
            "share; use --copy, or make a volume with: jiffy volume create NAME FOLDER",
            text);
    size_t length = (size_t)(mode - path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    *mount = (struct mount){.is_read_only = strcmp(mode, ":ro") == 0};
    if (*path != '/' || length == 0 || length >= sizeof(mount->path) ||
        (*mode && !mount->is_read_only && strcmp(mode, ":rw") != 0))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the volume '%.200s' is malformed; write NAME:/FOLDER or NAME:/FOLDER:ro, "
                         "with a path of under %d bytes",
                         text, MOUNT_PATH_SIZE);
    snprintf(mount->name, sizeof(mount->name), "%.*s", (int)(colon - text), text);
    memcpy(mount->path, path, length);
    return store_check_name("volume", mount->name, true, error);
}

static bool add(struct mounts *mounts, const struct mount *mount, jiffy_error *error)
{
    for (const struct mount *other = mounts->items; other < mounts->items + mounts->count;
         other++) {
        bool same_name = strcmp(other->name, mount->name) == 0;
        bool same_path = strcmp(other->path, mount->path) == 0;
        if (same_name && same_path && other->is_read_only == mount->is_read_only)
            return true;
        if (same_name || same_path)
            return error_set(error, JIFFY_ERROR_INVALID,
                             "the volume '%s' is on '%s' already; each takes one folder of its own",
                             other->name, other->path);
    }
    if (mounts->count == JIFFY_VOLUMES_MAX)
        return error_set(error, JIFFY_ERROR_LIMIT, "a sandbox takes %d volumes at most",
                         JIFFY_VOLUMES_MAX);
    mounts->items[mounts->count++] = *mount;
    return true;
}

bool mounts_parse(const char *const *texts, struct mounts *mounts, jiffy_error *error)
{
    *mounts = (struct mounts){0};
    for (struct mount mount; texts && *texts; texts++)
        if (!parse(*texts, &mount, error) || !add(mounts, &mount, error))
            return false;
    return true;
}

static bool add_noted(struct mounts *mounts, const char *note, jiffy_error *error)
{
    char *rest;
    struct mount mount;
    uint64_t stamp = strtoull(note, &rest, 16);
    if (!parse(rest + (*rest == ':'), &mount, error))
        return false;
    mount.is_read_only = true; /* whatever a snapshot from elsewhere asks for */
    mount.stamp = stamp;
    return add(mounts, &mount, error);
}

bool mounts_inherit(const jiffy_snapshot *snapshot, struct mounts *mounts, jiffy_error *error)
{
    struct mounts own = *mounts;
    const char **notes = stored_list_notes(snapshot, NOTE_VOLUME);
    if (!notes)
        return error_memory(error);
    bool added = true;
    mounts->count = 0;
    for (size_t i = 0; added && notes[i]; i++)
        added = add_noted(mounts, notes[i], error);
    free(notes);
    mounts->inherited = mounts->count;
    for (uint32_t i = 0; added && i < own.count; i++)
        added = add(mounts, &own.items[i], error);
    return added;
}

bool mounts_open_files(struct mounts *mounts, struct monitor_plan *plan, jiffy_error *error)
{
    for (uint32_t i = 0; i < mounts->count; i++) {
        struct mount *mount = &mounts->items[i];
        uint64_t expected = mount->stamp;
        plan->start.volumes[i].is_read_only = mount->is_read_only;
        if ((plan->files[CONTROL_FILE_VOLUMES + i] =
                 volume_open(mount->name, mount->is_read_only, &plan->start.volumes[i].size,
                             &mount->stamp, error)) < 0)
            return false;
        if (i < mounts->inherited && mount->stamp != expected)
            return error_set(error, JIFFY_ERROR_STATE,
                             "the volume '%s' has had a writer since the snapshot '%s' mounted it; "
                             "make the snapshot again",
                             mount->name, plan->subject);
    }
    return true;
}

void mounts_close_files(struct monitor_plan *plan)
{
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        io_close(&plan->files[CONTROL_FILE_VOLUMES + i]);
}

const struct mount *mounts_find_writable(const struct mounts *mounts)
{
    for (uint32_t i = 0; i < mounts->count; i++)
        if (!mounts->items[i].is_read_only)
            return &mounts->items[i];
    return NULL;
}

bool mounts_note(const struct mounts *mounts, struct buffer *notes, jiffy_error *error)
{
    const struct mount *writable = mounts_find_writable(mounts);
    if (writable)
        return error_set(error, JIFFY_ERROR_STATE,
                         "a copy of the sandbox would be a second writer of the volume '%s'; mount "
                         "that with :ro, or keep the files on the root disk",
                         writable->name);
    for (uint32_t i = mounts->inherited; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        char note[2 * sizeof(*mount)];
        snprintf(note, sizeof(note), NOTE_VOLUME "%" PRIx64 ":%s:%s:ro", mount->stamp, mount->name,
                 mount->path);
        if (!buffer_append_string(notes, note))
            return error_memory(error);
    }
    return true;
}
