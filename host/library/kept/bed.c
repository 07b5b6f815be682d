/* The files of a hibernated sandbox. */
#include "host/library/kept/bed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/store/volume.h"
#include "snapshot/checksum.h"

#define MAGIC "JIFFYBED"
#define VERSION 1

/* The folder's three names. Its layers stay after a waking, so that the next can link to them. */
#define DRAFT "draft"
#define ASLEEP "asleep"
#define WOKEN "woken"

#define RECORD "record"
#define STATE "state"
#define ORIGIN "origin"
#define TOKEN "token" /* to which its volumes' claims are hard links */

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static uint64_t checksum_of_record(const struct bed_record *record)
{
    return checksum_of(&record->start, sizeof(*record) - offsetof(struct bed_record, start), 0);
}

bool bed_exists(int folder)
{
    return faccessat(folder, ASLEEP, F_OK, 0) == 0;
}

static void remove_inner(int folder, const char *name)
{
    char path[IO_PATH_SIZE];
    store_remove_folder(io_path(path, folder, name));
}

static int make_inner(int folder, const char *name)
{
    return mkdirat(folder, name, 0700) == 0 ? openat(folder, name, FOLDER_FLAGS) : -1;
}

static bool write_file(int folder, const char *name, const void *bytes, size_t size)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_written = fd >= 0 && io_write_at(fd, bytes, size, 0) && fsync(fd) == 0;
    io_close(&fd);
    return is_written;
}

static bool write_record(int draft, struct bed_record *record)
{
    memcpy(record->magic, MAGIC, sizeof(record->magic));
    record->version = VERSION;
    record->checksum = checksum_of_record(record);
    size_t size = sizeof(*record);
    while (((const char *)record)[size - 1] == 0)
        size--;
    return write_file(draft, RECORD, record, size);
}

/* The origin may have had to be copied, so the state links to the layers as they are stored. */
static bool write_snapshots(int draft, const jiffy_snapshot *state, const jiffy_snapshot *origin)
{
    int first = make_inner(draft, ORIGIN), second = first >= 0 ? make_inner(draft, STATE) : -1;
    bool is_written = second >= 0 && stored_write(origin, first, NULL) && fsync(first) == 0;
    jiffy_snapshot *stored = is_written ? stored_open_at(first, origin->name, NULL) : NULL;
    is_written = stored && stored_write(state, second, stored) && fsync(second) == 0;
    int error_number = errno;
    jiffy_snapshot_close(stored);
    errno = error_number;
    io_close(&first);
    io_close(&second);
    return is_written;
}

static bool claim_volumes(int draft, const struct bed_record *record, jiffy_error *error)
{
    const struct mounts *mounts = &record->mounted;
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (!volume_claim(mount->name, mount->is_read_only, record->start.name, draft, TOKEN,
                          error))
            return false;
    return true;
}

static bool sync_parent(int folder)
{
    int parent = openat(folder, "..", FOLDER_FLAGS);
    bool is_synced = parent >= 0 && fsync(parent) == 0;
    io_close(&parent);
    return is_synced;
}

static bool publish(int folder, int draft)
{
    if (fsync(draft) < 0 || !sync_parent(folder) || renameat(folder, DRAFT, folder, ASLEEP) < 0)
        return false;
    if (fsync(folder) == 0)
        return true;
    int error_number = errno;
    /* If it cannot be taken back, the sandbox must not go on either. */
    bool is_taken_back = renameat(folder, ASLEEP, folder, DRAFT) == 0;
    errno = error_number;
    return !is_taken_back;
}

static bool explain_failure(const struct bed_record *record, jiffy_error *error)
{
    return error_system(error, "cannot write the sandbox '%s', which goes on running",
                        record->start.name);
}

bool bed_make(int folder, struct bed_record *record, const jiffy_snapshot *state,
              const jiffy_snapshot *origin, jiffy_error *error)
{
    remove_inner(folder, DRAFT);
    int draft = make_inner(folder, DRAFT);
    bool is_made =
        ((draft >= 0 && write_snapshots(draft, state, origin) && write_record(draft, record) &&
          (record->mounted.count == 0 || write_file(draft, TOKEN, "", 0))) ||
         explain_failure(record, error)) &&
        claim_volumes(draft, record, error) &&
        (publish(folder, draft) || explain_failure(record, error));
    io_close(&draft);
    remove_inner(folder, is_made ? WOKEN : DRAFT);
    return is_made;
}

bool bed_read(int folder, const char *name, struct bed_record *record, jiffy_error *error)
{
    memset(record, 0, sizeof(*record));
    int fd = openat(folder, ASLEEP "/" RECORD, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, record, sizeof(*record)) >= 0;
    io_close(&fd);
    if (!is_read && errno != ENOENT)
        return error_system(error, "cannot read the hibernated sandbox '%s'", name);
    bool is_ours = is_read && memcmp(record->magic, MAGIC, sizeof(record->magic)) == 0;
    if (is_ours && record->version > VERSION)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the sandbox '%s' was hibernated by a later release; upgrade Jiffy", name);
    if (!is_ours || record->checksum != checksum_of_record(record))
        return error_set(error, JIFFY_ERROR_DAMAGED,
                         "the hibernated sandbox '%s' is damaged; restore its folder from a copy, "
                         "or run: jiffy stop %s",
                         name, name);
    snprintf(record->start.name, sizeof(record->start.name), "%s", name); /* it may be a copy */
    return true;
}

void bed_describe(const struct bed_record *record, struct keeper_reply *reply)
{
    const struct keeper_start *start = &record->start;
    *reply = (struct keeper_reply){.options = start->options, .network = start->network};
    struct keeper_statistics *figures = &reply->statistics;
    figures->lifetime_left_ms = record->life_left_ms | KEEPER_IS_KNOWN;
    figures->started = record->started;
    figures->memory_size = record->memory_size;
    figures->cpus = record->cpus;
    memcpy(figures->snapshot, start->snapshot, sizeof(figures->snapshot));
    figures->port_count = start->network.port_count;
    for (uint32_t i = 0; i < figures->port_count; i++) {
        const struct net_port *port = &start->network.ports[i];
        figures->ports[i] = (struct keeper_port){.host = port->host, .guest = port->guest};
        rule_show_address(port->address, figures->ports[i].address);
    }
}

static jiffy_snapshot *open_snapshot(int folder, const char *path, const struct bed_record *record,
                                     jiffy_error *error)
{
    int inner = openat(folder, path, FOLDER_FLAGS);
    jiffy_error failure;
    jiffy_snapshot *snapshot =
        inner >= 0 ? stored_open_at(inner, record->start.snapshot, &failure) : NULL;
    if (inner < 0)
        error_system(error, "cannot open the hibernated sandbox '%s'", record->start.name);
    else if (!snapshot && failure.code == JIFFY_ERROR_DAMAGED)
        error_set(error, failure.code,
                  "the files of the sandbox '%s' are damaged; restore its folder from a copy, or "
                  "run: jiffy stop %s",
                  record->start.name, record->start.name);
    else if (!snapshot)
        error_copy(error, &failure);
    io_close(&inner);
    return snapshot;
}

jiffy_snapshot *bed_open_state(int folder, const struct bed_record *record, jiffy_error *error)
{
    return open_snapshot(folder, ASLEEP "/" STATE, record, error);
}

jiffy_snapshot *bed_open_origin(int folder, const struct bed_record *record, jiffy_error *error)
{
    return open_snapshot(folder, WOKEN "/" ORIGIN, record, error);
}

bool bed_leave(int folder, bool is_durable, jiffy_error *error)
{
    remove_inner(folder, WOKEN); /* if a keeper was killed before it had */
    if (renameat(folder, ASLEEP, folder, WOKEN) < 0)
        return error_system(error, "cannot wake the sandbox");
    if (is_durable && fsync(folder) < 0) {
        error_system(error, "cannot wake the sandbox");
        renameat(folder, WOKEN, folder, ASLEEP);
        return false;
    }
    unlinkat(folder, WOKEN "/" TOKEN, 0);
    return true;
}
