/* The folders below $JIFFY_HOME. */
#include "host/library/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/system/cancel.h"

#define NEW_NAME_MAX 64
#define LOCK_INTERVAL_MS 20
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

const char *store_noun(enum store_kind kind)
{
    return kind == STORE_IMAGE ? "image" : kind == STORE_VOLUME ? "volume" : "snapshot";
}

static const char *folder_of(enum store_kind kind)
{
    return kind == STORE_IMAGE ? "images" : kind == STORE_VOLUME ? "volumes" : "snapshots";
}

bool store_check_name(const char *noun, const char *name, bool is_new, jiffy_error *error)
{
    size_t length = name ? strlen(name) : 0;
    if (length > 0 && length <= (is_new ? NEW_NAME_MAX : STORE_NAME_MAX - 1) &&
        strchr(ALPHANUMERIC, name[0]) &&
        strspn(name, is_new ? ALPHANUMERIC "._-" : ALPHANUMERIC "._-@") == length)
        return true;
    return error_set(error, JIFFY_ERROR_INVALID,
                     "'%.80s' is not a valid %s name; use up to %d letters, digits, dots, dashes "
                     "and underscores, starting with a letter or a digit",
                     name ? name : "", noun, NEW_NAME_MAX);
}

static bool path_of(char path[PATH_MAX], enum store_kind kind, const char *name, jiffy_error *error)
{
    char relative[PATH_MAX];
    return store_check_name(store_noun(kind), name, false, error) &&
           paths_format(relative, error, "%s/%s", folder_of(kind), name) &&
           paths_state(path, relative, error);
}

static bool explain_failure(enum store_kind kind, const char *name, const char *path,
                            jiffy_error *error)
{
    if (errno != ENOENT)
        return error_system(error, "cannot use %s", path);
    const char *where =
        secure_getenv("JIFFY_EMULATED")
            ? " on the emulated host, which has a store of its own and does not see "
              "what was made outside it"
            : "";
    if (kind == STORE_IMAGE)
        return error_set(error, JIFFY_ERROR_NOT_FOUND,
                         "there is no image '%s'%s; import it with: jiffy image import %s SOURCE",
                         name, where, name);
    return error_set(error, JIFFY_ERROR_NOT_FOUND,
                     "there is no %s '%s'%s; make it with: jiffy %s create %s", store_noun(kind),
                     name, where, store_noun(kind), name);
}

int store_open(enum store_kind kind, const char *name, jiffy_error *error)
{
    char path[PATH_MAX];
    if (!path_of(path, kind, name, error))
        return -1;
    int folder = open(path, FOLDER_FLAGS);
    if (folder < 0)
        explain_failure(kind, name, path, error);
    return folder;
}

static bool explain_taken(enum store_kind kind, const char *name, jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_EXISTS,
                     "the %s '%s' exists; choose another name, or run: jiffy %s rm %s",
                     store_noun(kind), name, store_noun(kind), name);
}

bool store_explain_unusable(jiffy_code code, enum store_kind kind, const char *name,
                            const char *problem, jiffy_error *error)
{
    const char *noun = store_noun(kind);
    return error_set(
        error, code, "the %s '%s' %s: %s; remove it (jiffy %s rm %s) and make it again", noun, name,
        code == JIFFY_ERROR_DAMAGED ? "is damaged" : "cannot be used here", problem, noun, name);
}

bool store_check_free(enum store_kind kind, const char *name, jiffy_error *error)
{
    char path[PATH_MAX];
    return path_of(path, kind, name, error) &&
           (access(path, F_OK) < 0 || explain_taken(kind, name, error));
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_bytes(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

static char **list_names(const char *path, jiffy_error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, by_bytes);
    if (count < 0 && errno != ENOENT) {
        error_system(error, "cannot list %s", path);
        return NULL;
    }
    char **names = calloc(count > 0 ? (size_t)count + 1 : 1, sizeof(*names));
    bool complete = names != NULL;
    for (int i = 0; i < count; i++) {
        complete = complete && (names[i] = strdup(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    if (complete)
        return names;
    jiffy_names_free(names);
    error_memory(error);
    return NULL;
}

char **store_list_folder(const char *folder, jiffy_error *error)
{
    char path[PATH_MAX];
    return paths_state(path, folder, error) ? list_names(path, error) : NULL;
}

char **store_list(enum store_kind kind, jiffy_error *error)
{
    return store_list_folder(folder_of(kind), error);
}

void jiffy_names_free(char **names)
{
    for (size_t i = 0; names && names[i]; i++)
        free(names[i]);
    free(names);
}

int store_open_folder(char path[PATH_MAX], const char *relative, jiffy_error *error)
{
    if (!paths_state(path, relative, error) || !paths_make_folder(path, error))
        return -1;
    int folder = open(path, FOLDER_FLAGS);
    if (folder < 0)
        error_system(error, "cannot open %s", path);
    return folder;
}

/* It polls, since nothing could cancel a wait inside flock. */
static bool await_lock(int lock, const char *name, jiffy_error *error)
{
    while (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_system(error, "cannot lock '%s'", name);
        if (!cancel_check(error))
            return false;
        poll(NULL, 0, LOCK_INTERVAL_MS);
    }
    return true;
}

int store_lock(const char *name, jiffy_error *error)
{
    char path[PATH_MAX];
    int folder = store_open_folder(path, "locks", error);
    if (folder < 0)
        return -1;
    int lock = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        error_system(error, "cannot lock %s/%s", path, name);
    else if (!await_lock(lock, name, error))
        io_close(&lock);
    close(folder);
    return lock;
}

int store_make_scratch_file(jiffy_error *error)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (!paths_state(folder, "tmp", error) || !paths_make_folder(folder, error) ||
        !paths_format(path, error, "%s/XXXXXX", folder))
        return -1;
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, STORE_FILE_MODE);
    if (fd < 0 && errno == EOPNOTSUPP && (fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    if (fd < 0)
        error_system(error, "cannot create a file in %s", folder);
    return fd;
}

/* Returns the bytes on the disk of the files that have no other name. */
static uint64_t walk_folder(const char *path, bool removes)
{
    uint64_t size = 0;
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F && entry->fts_statp->st_nlink == 1)
            size += (uint64_t)entry->fts_statp->st_blocks * S_BLKSIZE;
        if (removes && entry->fts_info != FTS_D)
            remove(entry->fts_path);
    }
    if (walk)
        fts_close(walk);
    return size;
}

void store_remove_folder(const char *path)
{
    walk_folder(path, true);
}

uint64_t store_measure_folder(const char *path)
{
    return walk_folder(path, false);
}

/* A stage in use is locked. So is their parent, from a stage's mkdir until its lock. */
static uint64_t sweep(const char *parent)
{
    uint64_t freed = 0;
    char **names = list_names(parent, NULL);
    for (size_t i = 0; names && names[i]; i++) {
        char path[PATH_MAX];
        int fd = paths_format(path, NULL, "%s/%s", parent, names[i])
                     ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                     : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            freed += walk_folder(path, true);
        io_close(&fd);
    }
    jiffy_names_free(names);
    return freed;
}

bool store_sweep(uint64_t *freed, jiffy_error *error)
{
    char path[PATH_MAX];
    int parent = store_open_folder(path, "tmp", error);
    if (parent < 0)
        return false;
    if (TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0)
        *freed += sweep(path);
    io_unlock(&parent);
    return true;
}

bool store_begin(struct store_stage *stage, jiffy_error *error)
{
    char path[PATH_MAX];
    stage->folder = -1;
    int parent = store_open_folder(path, "tmp", error);
    if (parent < 0 || !paths_format(stage->path, error, "%s/XXXXXX", path)) {
        io_close(&parent);
        return false;
    }
    bool begun = TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0;
    if (begun)
        sweep(path);
    bool is_made = begun && mkdtemp(stage->path);
    begun = (is_made && (stage->folder = open(stage->path, FOLDER_FLAGS)) >= 0 &&
             flock(stage->folder, LOCK_EX | LOCK_NB) == 0) ||
            error_system(error, "cannot create a folder in %s", path);
    if (is_made && stage->folder < 0)
        rmdir(stage->path);
    io_unlock(&parent);
    return begun;
}

bool store_publish(struct store_stage *stage, enum store_kind kind, const char *name, bool replace,
                   jiffy_error *error)
{
    char path[PATH_MAX];
    int parent = store_open_folder(path, folder_of(kind), error);
    if (parent < 0)
        return false;
    /* A rename cannot replace a folder that holds files, so nothing is lost by accident. */
    bool published =
        fsync(stage->folder) == 0 && renameat(AT_FDCWD, stage->path, parent, name) == 0;
    bool taken = !published && (errno == ENOTEMPTY || errno == EEXIST);
    if (published)
        io_close(&stage->folder);
    else if (taken && replace)
        published = renameat2(AT_FDCWD, stage->path, parent, name, RENAME_EXCHANGE) == 0;
    published = published && fsync(parent) == 0;
    io_close(&parent);

    if (taken && !replace)
        return explain_taken(kind, name, error);
    return published || error_system(error, "cannot store %s/%s", path, name);
}

void store_discard(struct store_stage *stage)
{
    if (stage->folder >= 0)
        store_remove_folder(stage->path);
    io_close(&stage->folder);
}

/* It needs no new file or folder, so that it also works on a full disk. */
bool store_remove(enum store_kind kind, const char *name, jiffy_error *error)
{
    char path[PATH_MAX], folder[PATH_MAX], doomed[PATH_MAX];
    if (!path_of(path, kind, name, error) || !paths_state(folder, "tmp", error) ||
        !paths_make_folder(folder, error) ||
        !paths_format(doomed, error, "%s/%s.%s", folder, store_noun(kind), name))
        return false;
    store_remove_folder(doomed); /* what a removal that was killed left behind */
    if (rename(path, doomed) < 0)
        return explain_failure(kind, name, path, error);
    store_remove_folder(doomed);
    return true;
}
