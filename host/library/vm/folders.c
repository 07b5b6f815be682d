/* The folders of the host that a sandbox shares, from its options and from its snapshot. */
#include "host/library/vm/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/files/guard.h"
#include "common/wire/notes.h"
#include "host/library/untrusted/mount_text.h"
#include "host/library/vm/mounts.h"

const char *folders_path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

static bool take_modes(char *modes, struct folder *folder)
{
    uint32_t *mode = &folder->mount.mode;
    for (const char *word; (word = strsep(&modes, ","));) {
        uint32_t named = strcmp(word, "rw") == 0        ? SHARE_WRITABLE
                         : strcmp(word, "ro") == 0      ? SHARE_READ_ONLY
                         : strcmp(word, "overlay") == 0 ? SHARE_OVERLAY
                                                        : SHARE_NONE;
        if (strcmp(word, "unguarded") == 0)
            folder->is_unguarded = true;
        else if (named == SHARE_NONE || *mode != SHARE_NONE)
            return false;
        else
            *mode = named;
    }
    *mode = *mode == SHARE_NONE ? SHARE_WRITABLE : *mode;
    return true;
}

/* From the right, so that the host's path may hold colons. Leaves that path in `text`. */
static bool take_place(char *text, struct folder *folder)
{
    char *modes = strrchr(text, ':');
    if (modes && modes[1] != '/')
        *modes++ = '\0';
    else
        modes = NULL;
    char *place = strrchr(text, ':');
    if (!place || place[1] != '/' || !take_modes(modes, folder))
        return false;
    *place++ = '\0';
    size_t length = strlen(place);
    while (length > 0 && place[length - 1] == '/')
        length--;
    snprintf(folder->mount.place, sizeof(folder->mount.place), "%.*s", (int)length, place);
    return length < sizeof(folder->mount.place) && mounts_can_cover(place);
}

/* Whoever can write to Jiffy's state can read any file of the caller's through it. */
static bool check_source(const char *source, const struct folder *folder, jiffy_error *error)
{
    static const char *const systems[] = {"/proc", "/sys"};
    char state[PATH_MAX], real[PATH_MAX];
    bool is_system = strcmp(source, "/") == 0 || strcmp(source, "/dev") == 0;
    for (size_t i = 0; i < sizeof(systems) / sizeof(*systems); i++)
        is_system |= folders_path_below(source, systems[i]) != NULL;
    if (is_system)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "%s is the host's own; share only the folder that the guest needs",
                         source);
    if (folder->mount.mode == SHARE_WRITABLE && !folder->is_unguarded &&
        guard_classify(source, NULL) != GUARD_OUTSIDE)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "through %s, a guest could change git's hooks and configuration; share "
                         "the folder above the .git, or add :unguarded",
                         source);
    if (folder->mount.mode == SHARE_READ_ONLY || !paths_state(state, ".", NULL))
        return true;
    const char *home = realpath(state, real) ? real : state;
    return !(folders_path_below(home, source) || folders_path_below(source, home)) ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "a guest could change Jiffy's own state through %s; share a folder that is "
                     "apart from %s, or add :ro",
                     source, home);
}

static bool take_source(const char *typed, struct folder *folder, jiffy_error *error)
{
    char source[PATH_MAX];
    struct stat file;
    if (!realpath(typed, source) || stat(source, &file) < 0)
        return errno == ENOENT && *typed == '~'
                   ? error_set(error, JIFFY_ERROR_NOT_FOUND,
                               "cannot share '%.200s': only a shell knows ~; write the path out",
                               typed)
                   : error_system(error, "cannot share '%.200s'", typed);
    if (!S_ISDIR(file.st_mode))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "cannot share '%.200s', which is no folder; share the folder that it is "
                         "in, or use --copy",
                         typed);
    if (strlen(source) >= sizeof(folder->source))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "cannot share '%.200s': its whole path has %d bytes or more", typed,
                         FOLDER_SOURCE_SIZE);
    stpcpy(folder->source, source);
    return check_source(source, folder, error);
}

static bool parse(const char *typed, struct folder *folder, jiffy_error *error)
{
    char text[PATH_MAX];
    *folder = (struct folder){0};
    if ((size_t)snprintf(text, sizeof(text), "%s", typed) >= sizeof(text) ||
        !take_place(text, folder))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the folder '%.200s' is malformed; write FOLDER:/PATH, and then :ro, "
                         ":overlay or :unguarded if you wish, with a PATH of under %d bytes that "
                         "is not /, /dev, /proc or /sys",
                         typed, SHARE_PLACE_SIZE);
    return take_source(text, folder, error);
}

static const struct folder *find(const struct folders *folders, const char *place)
{
    for (const struct folder *folder = folders->slots; folder < folders->slots + SHARE_SLOTS;
         folder++)
        if (folder->mount.mode != SHARE_NONE && strcmp(folder->mount.place, place) == 0)
            return folder;
    return NULL;
}

static bool add(struct folders *folders, const struct folder *folder, jiffy_error *error)
{
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++) {
        if (folders->slots[slot].mount.mode == SHARE_NONE) {
            folders->slots[slot] = *folder;
            return true;
        }
    }
    return error_set(error, JIFFY_ERROR_LIMIT, "a sandbox takes %d folders at most", SHARE_SLOTS);
}

bool folders_parse(const char *const *texts, uint64_t quota, const struct mounts *volumes,
                   struct folders *folders, jiffy_error *error)
{
    *folders = (struct folders){quota};
    for (struct folder folder; texts && *texts; texts++) {
        if (!mounts_names_folder(*texts))
            continue;
        if (!parse(*texts, &folder, error))
            return false;
        bool is_taken = find(folders, folder.mount.place) != NULL;
        for (uint32_t i = 0; i < volumes->count; i++)
            is_taken |= strcmp(volumes->items[i].path, folder.mount.place) == 0;
        if (is_taken)
            return error_set(error, JIFFY_ERROR_INVALID,
                             "two things are to be mounted on '%s'; give each a path of its own",
                             folder.mount.place);
        if (!add(folders, &folder, error))
            return false;
    }
    return true;
}

uint32_t folders_in_use(const struct folders *folders)
{
    uint32_t slots = 0;
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++)
        slots |= (uint32_t)(folders->slots[slot].mount.mode != SHARE_NONE) << slot;
    return slots;
}

bool folders_have_writable(const struct folders *folders)
{
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++)
        if (folders->slots[slot].mount.mode == SHARE_WRITABLE)
            return true;
    return false;
}

bool folders_are_noted(const jiffy_snapshot *snapshot)
{
    return *stored_find_note(snapshot, NOTE_SHARE) != '\0';
}

static bool take_note(struct folders *folders, const char *note, bool is_source)
{
    unsigned slot, number;
    const char *path = mount_text_parse_share(note, &slot, &number);
    if (!path || strlen(path) >= (is_source ? FOLDER_SOURCE_SIZE : SHARE_PLACE_SIZE))
        return false;
    struct folder *folder = &folders->slots[slot];
    stpcpy(is_source ? folder->source : folder->mount.place, path);
    if (is_source)
        folder->is_unguarded = number;
    else
        folder->mount.mode = number;
    return is_source || (number >= SHARE_WRITABLE && number <= SHARE_OVERLAY);
}

static bool take_notes(const jiffy_snapshot *snapshot, bool of_sources, struct folders *folders,
                       jiffy_error *error)
{
    const char **notes = stored_list_notes(snapshot, of_sources ? NOTE_SHARE_SOURCE : NOTE_SHARE);
    if (!notes)
        return error_memory(error);
    bool is_taken = true;
    for (size_t i = 0; is_taken && notes[i]; i++)
        is_taken = take_note(folders, notes[i], of_sources);
    free(notes);
    return is_taken || store_explain_unusable(JIFFY_ERROR_DAMAGED, STORE_SNAPSHOT, snapshot->name,
                                              "its note of a folder is malformed", error);
}

static bool stays_mounted(const struct folder *noted, const struct folders *own)
{
    const struct folder *named = find(own, noted->mount.place);
    return named ? named->mount.mode == noted->mount.mode : noted->mount.mode != SHARE_WRITABLE;
}

/* Unmounting a folder takes those in it along. */
static uint32_t find_dropped(const struct folders *noted, const struct folders *own)
{
    uint32_t dropped = 0;
    for (const struct folder *outer = noted->slots; outer < noted->slots + SHARE_SLOTS; outer++) {
        if (outer->mount.mode == SHARE_NONE || stays_mounted(outer, own))
            continue;
        for (unsigned slot = 0; slot < SHARE_SLOTS; slot++)
            if (folders_path_below(noted->slots[slot].mount.place, outer->mount.place))
                dropped |= 1u << slot;
    }
    return dropped;
}

bool folders_inherit(const jiffy_snapshot *snapshot, const struct folders *own,
                     struct folders *folders, struct folders_past *past, jiffy_error *error)
{
    *folders = (struct folders){own->quota};
    if (!take_notes(snapshot, false, folders, error) || !take_notes(snapshot, true, folders, error))
        return false;
    past->dropped = find_dropped(folders, own);
    past->kept = folders_in_use(folders) & ~past->dropped;
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++) {
        struct folder *folder = &folders->slots[slot];
        const struct folder *named = find(own, folder->mount.place);
        if (!(past->kept >> slot & 1))
            *folder = (struct folder){0};
        else if (named)
            *folder = *named;
        else if (!*folder->source)
            return error_set(
                error, JIFFY_ERROR_INVALID,
                "the snapshot '%s' was imported, and had a folder of its host mounted; "
                "name one here with -v FOLDER:%s:%s",
                snapshot->name, folder->mount.place,
                folder->mount.mode == SHARE_OVERLAY ? "overlay" : "ro");
    }
    for (const struct folder *named = own->slots; named < own->slots + SHARE_SLOTS; named++)
        if (named->mount.mode != SHARE_NONE && !find(folders, named->mount.place) &&
            !add(folders, named, error))
            return false;
    return true;
}

static bool add_note(struct buffer *notes, const char *prefix, unsigned slot, unsigned number,
                     const char *path)
{
    char note[2 * FOLDER_SOURCE_SIZE];
    snprintf(note, sizeof(note), "%s%u:%u:%s", prefix, slot, number, path);
    return buffer_append_string(notes, note);
}

bool folders_note(const struct folders *folders, struct buffer *notes, jiffy_error *error)
{
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++) {
        const struct folder *folder = &folders->slots[slot];
        uint32_t mode = folder->mount.mode;
        if (mode != SHARE_NONE &&
            !(add_note(notes, NOTE_SHARE, slot, mode, folder->mount.place) &&
              (mode == SHARE_WRITABLE ||
               add_note(notes, NOTE_SHARE_SOURCE, slot, folder->is_unguarded, folder->source))))
            return error_memory(error);
    }
    return true;
}

/* A guest that can write to a folder above it may have put a link in its way since it was named. */
int folders_open(const struct folder *folder, jiffy_error *error)
{
    char link[IO_PATH_SIZE], found[PATH_MAX] = "";
    int fd = open(folder->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || readlink(io_path(link, fd, ""), found, sizeof(found) - 1) < 0)
        error_system(error, "cannot open the shared folder %s", folder->source);
    else if (strcmp(found, folder->source) != 0)
        error_set(error, JIFFY_ERROR_INVALID,
                  "the shared folder %s has become a link to %s; if that is meant, name it with -v",
                  folder->source, found);
    else
        return fd;
    io_close(&fd);
    return -1;
}
