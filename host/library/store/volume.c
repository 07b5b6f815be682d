/* Volumes in the store. Their contents are a guest's, so the host never looks inside. */
#include "host/library/store/volume.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/store/importer.h"
#include "host/library/system/host.h"

#define MANIFEST "manifest"
#define CLAIMS "claims"
#define MAGIC "JIFFYVOL"
#define VERSION 1

#define DEFAULT_SIZE (16ULL << 30)
#define SIZE_MIN (16ULL << 20)
#define SIZE_MOST (1ULL << 40)

/* The kernel closes the files of a monitor's io_uring a little after the monitor has gone. */
#define LOCK_PATIENCE_MS 2000
#define LOCK_INTERVAL_MS 5

struct manifest {
    char magic[8];
    uint64_t version, size, created, stamp;
};

struct volume {
    int manifest_file, disk;
    struct manifest manifest;
};

static bool write_manifest(int fd, struct manifest *manifest, jiffy_error *error)
{
    return host_random(&manifest->stamp, sizeof(manifest->stamp), error) &&
           ((fd >= 0 && io_write_at(fd, manifest, sizeof(*manifest), 0) && fdatasync(fd) == 0) ||
            error_system(error, "cannot write a volume's manifest"));
}

static bool lock_disk(int disk, int kind, const char *name, jiffy_error *error)
{
    for (uint64_t deadline = clock_deadline(LOCK_PATIENCE_MS); flock(disk, kind | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK)
            return error_system(error, "cannot lock the volume '%s'", name);
        if (clock_now() >= deadline)
            return error_set(error, JIFFY_ERROR_STATE,
                             "the volume '%s' is in use; stop its user first. Only readers, with "
                             ":ro, can share one",
                             name);
        poll(NULL, 0, LOCK_INTERVAL_MS);
    }
    struct stat file;
    if (fstat(disk, &file) < 0)
        return error_system(error, "cannot examine the volume '%s'", name);
    return file.st_nlink > 0 ||
           error_set(error, JIFFY_ERROR_NOT_FOUND, "the volume '%s' has just been removed", name);
}

static bool check_manifest(struct volume *volume, const char *name, jiffy_error *error)
{
    struct manifest *manifest = &volume->manifest;
    bool is_read = io_read_at(volume->manifest_file, manifest, sizeof(*manifest), 0);
    if (!is_read && errno != ENODATA)
        return error_system(error, "cannot read the volume '%s'", name);
    bool is_ours = is_read && memcmp(manifest->magic, MAGIC, sizeof(manifest->magic)) == 0;
    if (is_ours && manifest->version > VERSION)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the volume '%s' was made by a later release; upgrade Jiffy", name);
    /* A monitor can make it longer, but not shorter. */
    return (is_ours && manifest->size >= SIZE_MIN &&
            manifest->size <= (uint64_t)lseek(volume->disk, 0, SEEK_END)) ||
           error_set(error, JIFFY_ERROR_DAMAGED,
                     "the volume '%s' is damaged; restore its folder from a copy, or remove it",
                     name);
}

/* Finds one that a use with this lock conflicts with, but for `own`, and removes lapsed ones. */
static bool find_claim(int folder, int lock, const char *own, char holder[STORE_NAME_MAX])
{
    int fd = openat(folder, CLAIMS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *claims = fd >= 0 ? fdopendir(fd) : NULL;
    *holder = '\0';
    for (const struct dirent *entry; claims && !*holder && (entry = readdir(claims));) {
        struct stat file;
        const char *name = entry->d_name;
        if (*name == '.' || fstatat(fd, name, &file, 0) < 0)
            continue;
        if (file.st_nlink < 2)
            unlinkat(fd, name, 0);
        else if ((lock == LOCK_EX || *name == 'w') && !(own && strcmp(name + 1, own) == 0))
            snprintf(holder, STORE_NAME_MAX, "%.*s", STORE_NAME_MAX - 1, name + 1);
    }
    if (claims)
        closedir(claims);
    else
        io_close(&fd);
    return *holder;
}

static bool check_unclaimed(int folder, int lock, const char *own, const char *name,
                            jiffy_error *error)
{
    char holder[STORE_NAME_MAX];
    return !find_claim(folder, lock, own, holder) ||
           error_set(error, JIFFY_ERROR_STATE,
                     "the volume '%s' is in use by the hibernated sandbox '%s'; stop that first",
                     name, holder);
}

bool volume_claim(const char *name, bool is_read_only, const char *sandbox, int folder,
                  const char *token, jiffy_error *error)
{
    char claim[2 * STORE_NAME_MAX];
    snprintf(claim, sizeof(claim), "%c%s", is_read_only ? 'r' : 'w', sandbox);
    int volume = store_open(STORE_VOLUME, name, error);
    if (volume < 0)
        return false;
    mkdirat(volume, CLAIMS, 0700);
    int claims = openat(volume, CLAIMS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    unlinkat(claims, claim, 0);
    bool is_claimed = (claims >= 0 && linkat(folder, token, claims, claim, 0) == 0 &&
                       fsync(claims) == 0 && fsync(volume) == 0) ||
                      error_system(error, "cannot reserve the volume '%s'", name);
    io_close(&claims);
    close(volume);
    return is_claimed;
}

/* Whether this succeeds or not, close both descriptors. `lock` may be 0 for none. */
static bool open_files(struct volume *volume, const char *name, int lock, const char *waker,
                       jiffy_error *error)
{
    int flags = (lock == LOCK_EX ? O_RDWR : O_RDONLY) | O_CLOEXEC;
    int folder = store_open(STORE_VOLUME, name, error);
    *volume = (struct volume){-1, -1};
    if (folder < 0)
        return false;
    bool opened = (volume->manifest_file = openat(folder, MANIFEST, flags)) >= 0 &&
                  (volume->disk = openat(folder, IMPORT_DISK, flags)) >= 0;
    opened = (opened || error_system(error, "cannot open the volume '%s'", name)) &&
             (lock == 0 || (lock_disk(volume->disk, lock, name, error) &&
                            check_unclaimed(folder, lock, waker, name, error)));
    close(folder);
    return opened && check_manifest(volume, name, error);
}

int volume_open(const char *name, bool is_read_only, const char *waker, uint64_t *size,
                uint64_t *stamp, jiffy_error *error)
{
    struct volume volume;
    if (!open_files(&volume, name, is_read_only ? LOCK_SH : LOCK_EX, waker, error) ||
        (!is_read_only && !waker && !write_manifest(volume.manifest_file, &volume.manifest, error)))
        io_unlock(&volume.disk);
    io_close(&volume.manifest_file);
    *size = volume.manifest.size;
    *stamp = volume.manifest.stamp;
    return volume.disk;
}

static bool complete(int folder, uint64_t size, jiffy_error *error)
{
    struct manifest manifest = {MAGIC, VERSION, size, (uint64_t)time(NULL)};
    int disk = openat(folder, IMPORT_DISK, O_RDONLY | O_CLOEXEC);
    bool is_durable =
        (disk >= 0 && fsync(disk) == 0) || error_system(error, "cannot write the volume");
    io_close(&disk);
    unlinkat(folder, IMPORT_NOTES, 0);
    int fd = openat(folder, MANIFEST, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    is_durable = is_durable && write_manifest(fd, &manifest, error);
    io_close(&fd);
    return is_durable;
}

bool jiffy_volume_create(const char *name, const jiffy_volume_options *given, jiffy_error *error)
{
    jiffy_volume_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !store_check_name("volume", name, true, error) ||
        !store_check_free(STORE_VOLUME, name, error))
        return false;
    uint64_t size = options.volume_size ? options.volume_size : DEFAULT_SIZE;
    if (size < SIZE_MIN || size > SIZE_MOST || size % (1 << 20) != 0)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a volume cannot have %llu bytes; choose whole MiB from %lluM to %lluG",
                         (unsigned long long)size, SIZE_MIN >> 20, SIZE_MOST >> 30);

    jiffy_import_options filling = {.size_limit = size,
                                    .on_progress = options.source ? options.on_progress : NULL,
                                    .context = options.context,
                                    .unsafe_without = options.unsafe_without};
    struct store_stage stage;
    bool made = store_begin(&stage, error) &&
                importer_run(&stage, options.source ? options.source : "", size, &filling, error) &&
                complete(stage.folder, size, error) &&
                store_publish(&stage, STORE_VOLUME, name, false, error);
    store_discard(&stage);
    return made;
}

static bool is_refused(const struct volume *volume, int folder, int lock)
{
    char holder[STORE_NAME_MAX];
    return flock(volume->disk, lock | LOCK_NB) < 0 || find_claim(folder, lock, NULL, holder);
}

bool jiffy_volume_describe(const char *name, jiffy_volume_info *wanted, jiffy_error *error)
{
    struct volume volume;
    struct stat file = {0};
    bool opened = open_files(&volume, name, 0, NULL, error);
    jiffy_volume_info info = {.volume_size = volume.manifest.size,
                              .created = volume.manifest.created};
    if (opened && fstat(volume.disk, &file) == 0) {
        info.stored_size = (uint64_t)file.st_blocks * S_BLKSIZE;
        int folder = store_open(STORE_VOLUME, name, NULL);
        info.has_writer = is_refused(&volume, folder, LOCK_SH);
        info.has_readers = !info.has_writer && is_refused(&volume, folder, LOCK_EX);
        io_close(&folder);
    }
    io_unlock(&volume.disk);
    io_close(&volume.manifest_file);
    return opened && error_hand_out(wanted, &info, sizeof(info), error);
}

/* A damaged one can go too. */
bool jiffy_volume_remove(const char *name, jiffy_error *error)
{
    int folder = store_open(STORE_VOLUME, name, error);
    if (folder < 0)
        return false;
    int disk = openat(folder, IMPORT_DISK, O_RDONLY | O_CLOEXEC);
    bool removed = (disk < 0 || lock_disk(disk, LOCK_EX, name, error)) &&
                   check_unclaimed(folder, LOCK_EX, NULL, name, error) &&
                   store_remove(STORE_VOLUME, name, error);
    io_unlock(&disk);
    close(folder);
    return removed;
}

char **jiffy_volume_list(jiffy_error *error)
{
    return store_list(STORE_VOLUME, error);
}
