/* Which VMs exist. A slot's first byte is locked to claim it, and its second once it is written. */
#include "host/library/vm/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"

#define FILE_NAME "roster-1"
#define SLOT_SIZE 4096
#define SLOTS_MAX 65536
#define FIRST_RANGE 8

_Static_assert(sizeof(struct roster_entry) <= SLOT_SIZE, "an entry fits its slot");

enum mark {
    CLAIMED,
    WRITTEN
};

static struct flock lock_of(uint64_t slot, enum mark mark)
{
    return (struct flock){F_WRLCK, SEEK_SET, (off_t)(slot * SLOT_SIZE + mark), 1};
}

static bool set_mark(const struct roster_place *place, enum mark mark)
{
    struct flock lock = lock_of(place->slot, mark);
    return fcntl(place->roster, F_OFD_SETLK, &lock) == 0;
}

/* It guesses, in a range that doubles, so that neither the tries nor the file outgrow the VMs. */
static bool claim_slot(struct roster_place *place)
{
    uint64_t guess = (uint64_t)place->entry.monitor_pid;
    for (uint64_t range = FIRST_RANGE, tries = 1; range <= SLOTS_MAX; range <<= tries++ % 3 == 0) {
        guess = guess * 6364136223846793005u + 1; /* Knuth's generator, from MMIX */
        place->slot = (guess >> 32) % range;
        if (set_mark(place, CLAIMED))
            return true;
        if (errno != EAGAIN)
            break;
    }
    return false;
}

static bool write_entry(const struct roster_place *place)
{
    size_t size = offsetof(struct roster_entry, labels) + place->entry.labels_size;
    return place->roster >= 0 &&
           io_write_at(place->roster, &place->entry, size, place->slot * SLOT_SIZE);
}

void roster_init(struct roster_place *place)
{
    pthread_mutex_init(&place->lock, NULL);
    place->roster = place->overlay = -1;
    memset(&place->entry, 0, offsetof(struct roster_entry, labels));
    place->entry.journal_fd = -1;
}

void roster_join(struct roster_place *place, int overlay)
{
    char path[PATH_MAX];
    struct roster_entry *entry = &place->entry;
    pthread_mutex_lock(&place->lock);
    if (paths_state(path, FILE_NAME, NULL))
        place->roster = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    entry->owner_pid = getpid();
    entry->roster_fd = place->roster;
    entry->overlay_fd = place->overlay = overlay;
    entry->started = (uint64_t)time(NULL);
    strncpy(entry->owner, program_invocation_short_name, sizeof(entry->owner) - 1);
    if (place->roster < 0 || !claim_slot(place) || !write_entry(place) || !set_mark(place, WRITTEN))
        io_close(&place->roster);
    pthread_mutex_unlock(&place->lock);
}

void roster_set_labels(struct roster_place *place, const char *labels, size_t size)
{
    pthread_mutex_lock(&place->lock);
    place->entry.labels_size = (uint32_t)size;
    memcpy(place->entry.labels, labels, size);
    write_entry(place);
    pthread_mutex_unlock(&place->lock);
}

void roster_set_journal(struct roster_place *place, int journal)
{
    pthread_mutex_lock(&place->lock);
    place->entry.journal_fd = journal;
    write_entry(place);
    pthread_mutex_unlock(&place->lock);
}

/* Closing alone would leave the locks to a child that the caller has forked. */
void roster_leave(struct roster_place *place)
{
    pthread_mutex_lock(&place->lock);
    if (place->roster >= 0)
        fcntl(place->roster, F_OFD_SETLK, &(struct flock){F_UNLCK});
    io_close(&place->roster);
    io_close(&place->overlay);
    pthread_mutex_unlock(&place->lock);
}

static bool read_slot(int roster, uint64_t slot, struct roster_entry *entry)
{
    struct flock lock = lock_of(slot, WRITTEN);
    if (fcntl(roster, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return false;
    *entry = (struct roster_entry){0};
    if (pread(roster, entry, sizeof(*entry), (off_t)(slot * SLOT_SIZE)) <= 0)
        return false;
    entry->id[sizeof(entry->id) - 1] = entry->snapshot[sizeof(entry->snapshot) - 1] = '\0';
    entry->owner[sizeof(entry->owner) - 1] = entry->labels[sizeof(entry->labels) - 1] = '\0';
    entry->labels_size = MIN(entry->labels_size, sizeof(entry->labels));
    return true;
}

bool roster_walk(roster_visitor *visit, void *context, jiffy_error *error)
{
    char path[PATH_MAX];
    if (!paths_state(path, FILE_NAME, error))
        return false;
    int roster = open(path, O_RDONLY | O_CLOEXEC);
    if (roster < 0)
        return errno == ENOENT || error_system(error, "cannot open %s", path);
    off_t size = lseek(roster, 0, SEEK_END);
    bool goes_on = true;
    struct roster_entry entry;
    for (uint64_t slot = 0; goes_on && slot < SLOTS_MAX && (off_t)(slot * SLOT_SIZE) < size; slot++)
        goes_on = !read_slot(roster, slot, &entry) || visit(context, &entry, roster, error);
    close(roster);
    return goes_on;
}
