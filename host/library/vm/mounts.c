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
#include "host/library/untrusted/mount_text.h"

_Static_assert(JIFFY_VOLUMES_MAX == CONTROL_VOLUMES_MAX, "the monitor has a slot for each");
_Static_assert(JIFFY_VOLUMES_MAX == MOUNTS_MAX, "a note can name each");

/* A checkpoint's notes are not held to this: their volumes are mounted already. */
bool mounts_can_cover(const char *path)
{
    static const char *const own[] = {"dev", "proc", "sys"};
    size_t depth = 0;
    bool is_agents = false;
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        bool is_own_folder = size == 0 || (size == 1 && path[0] == '.');
        bool is_parent = size == 2 && path[0] == '.' && path[1] == '.';
        if (is_parent)
            depth -= depth > 0;
        else if (!is_own_folder && ++depth == 1)
            is_agents = false;
        for (size_t i = 0; depth == 1 && i < sizeof(own) / sizeof(*own); i++)
            is_agents |= size == strlen(own[i]) && memcmp(path, own[i], size) == 0;
    }
    return depth > 1 || (depth == 1 && !is_agents);
}

static bool parse(const char *text, struct mount *mount, jiffy_error *error)
{
    if (!mount_text_parse(text, mount) || !mounts_can_cover(mount->path))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the volume '%.200s' is malformed; write NAME:/FOLDER or NAME:/FOLDER:ro, "
                         "with a path of under %d bytes that is not /, /dev, /proc or /sys",
                         text, MOUNT_PATH_SIZE);
    return store_check_name("volume", mount->name, true, error);
}

static bool are_same(const struct mount *one, const struct mount *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->path, other->path) == 0 &&
           one->is_read_only == other->is_read_only;
}

static bool add(struct mounts *mounts, const struct mount *mount, jiffy_error *error)
{
    for (const struct mount *other = mounts->items; other < mounts->items + mounts->count;
         other++) {
        if (are_same(other, mount))
            return true;
        if (strcmp(other->name, mount->name) == 0 || strcmp(other->path, mount->path) == 0)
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

bool mounts_names_folder(const char *text)
{
    return *text == '.' || *text == '~' || text[strcspn(text, ":/")] == '/';
}

bool mounts_parse(const char *const *texts, struct mounts *mounts, jiffy_error *error)
{
    *mounts = (struct mounts){0};
    for (struct mount mount; texts && *texts; texts++)
        if (!mounts_names_folder(*texts) &&
            (!parse(*texts, &mount, error) || !add(mounts, &mount, error)))
            return false;
    return true;
}

static bool check_granted(const jiffy_snapshot *snapshot, const struct mounts *granted,
                          const struct mount *wanted, jiffy_error *error)
{
    for (uint32_t i = 0; i < granted->count; i++)
        if (are_same(&granted->items[i], wanted))
            return true;
    return error_set(error, JIFFY_ERROR_INVALID,
                     "the snapshot '%s' was imported, and had a volume mounted; if it may read the "
                     "one of that name here, add -v %s:%s:ro",
                     snapshot->name, wanted->name, wanted->path);
}

/* With `granted`, each must be among those too. */
static bool add_noted(struct mounts *mounts, const jiffy_snapshot *snapshot, const char *prefix,
                      const struct mounts *granted, jiffy_error *error)
{
    const char **notes = stored_list_notes(snapshot, prefix);
    if (!notes)
        return error_memory(error);
    bool added = true;
    for (size_t i = 0; added && notes[i]; i++) {
        struct mount mount;
        if (!mount_text_parse_note(notes[i], &mount) ||
            !store_check_name("volume", mount.name, true, NULL))
            added = store_explain_unusable(JIFFY_ERROR_DAMAGED, STORE_SNAPSHOT, snapshot->name,
                                           "its note of a volume is malformed", error);
        else
            added = (!granted || check_granted(snapshot, granted, &mount, error)) &&
                    add(mounts, &mount, error);
    }
    free(notes);
    return added;
}

bool mounts_inherit(const jiffy_snapshot *snapshot, struct mounts *mounts, jiffy_error *error)
{
    struct mounts own = *mounts;
    mounts->count = 0;
    bool added = add_noted(mounts, snapshot, NOTE_VOLUME, NULL, error) &&
                 add_noted(mounts, snapshot, NOTE_WANTED_VOLUME, &own, error);
    mounts->inherited = mounts->count;
    for (uint32_t i = 0; added && i < own.count; i++)
        added = add(mounts, &own.items[i], error);
    return added;
}

bool mounts_open_files(struct mounts *mounts, const char *waker, struct monitor_plan *plan,
                       jiffy_error *error)
{
    for (uint32_t i = 0; i < mounts->count; i++) {
        struct mount *mount = &mounts->items[i];
        uint64_t expected = mount->stamp;
        plan->start.volumes[i].is_read_only = mount->is_read_only;
        if ((plan->files[CONTROL_FILE_VOLUMES + i] =
                 volume_open(mount->name, mount->is_read_only, waker, &plan->start.volumes[i].size,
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

void mounts_warn_of_loss(const struct mounts *mounts, char warning[MONITOR_AT_STAKE_SIZE])
{
    char names[MONITOR_AT_STAKE_SIZE] = "";
    for (uint32_t i = 0; i < mounts->count; i++) {
        size_t used = strlen(names);
        if (!mounts->items[i].is_read_only)
            snprintf(names + used, sizeof(names) - used, "%s the volume '%.64s'", used ? " or" : "",
                     mounts->items[i].name);
    }
    *warning = '\0';
    if (*names)
        snprintf(warning, MONITOR_AT_STAKE_SIZE, "what it had not synced to%.350s may be lost",
                 names);
}

static bool has_prefix(const char *note, const char *prefix)
{
    return strncmp(note, prefix, strlen(prefix)) == 0;
}

static bool drop_notes_of_mounts(struct buffer *notes)
{
    struct buffer others = {0};
    bool is_whole = true;
    for (size_t start = 0; is_whole && start < buffer_size(notes);) {
        const char *note = buffer_front(notes) + start;
        if (!has_prefix(note, NOTE_VOLUME) && !has_prefix(note, NOTE_WANTED_VOLUME) &&
            !has_prefix(note, NOTE_SHARE) && !has_prefix(note, NOTE_SHARE_SOURCE))
            is_whole = buffer_append_string(&others, note);
        start += strlen(note) + 1;
    }
    buffer_free(notes);
    *notes = others;
    return is_whole;
}

bool mounts_note(const struct mounts *mounts, struct buffer *notes, jiffy_error *error)
{
    const struct mount *writable = mounts_find_writable(mounts);
    if (writable)
        return error_set(error, JIFFY_ERROR_STATE,
                         "a copy of the sandbox would be a second writer of the volume '%s'; mount "
                         "that with :ro, or keep the files on the root disk",
                         writable->name);
    if (!drop_notes_of_mounts(notes))
        return error_memory(error);
    for (uint32_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        char note[2 * sizeof(*mount)];
        snprintf(note, sizeof(note), NOTE_VOLUME "%" PRIx64 ":%s:%s:ro", mount->stamp, mount->name,
                 mount->path);
        if (!buffer_append_string(notes, note))
            return error_memory(error);
    }
    return true;
}
