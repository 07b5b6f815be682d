/* Lists every VM of this JIFFY_HOME, with what it takes of the host. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/kept/bed.h"
#include "host/library/kept/line.h"
#include "host/library/vm/network.h"

#define LABELS_MAX (ROSTER_LABELS_SIZE / sizeof("k="))
#define PROC_PATH_SIZE 64

/* The first is all that its caller sees. */
struct counted {
    jiffy_vm_info info;
    struct roster_entry entry;
    const char *labels[LABELS_MAX + 1];
};

static const char *path_of_file(char path[PROC_PATH_SIZE], const struct roster_entry *entry, int fd)
{
    snprintf(path, PROC_PATH_SIZE, "/proc/%d/fd/%d", entry->owner_pid, fd);
    return path;
}

/* In another namespace of processes, its owner's id means somebody else. */
static bool is_in_sight(const struct roster_entry *entry, int roster)
{
    char path[PROC_PATH_SIZE];
    struct stat ours, theirs;
    return fstat(roster, &ours) == 0 &&
           stat(path_of_file(path, entry, entry->roster_fd), &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static uint64_t find_size(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? strtoull(line + strlen(name), NULL, 10) << 10 : 0;
}

/* False if it has ended, and its owner has yet to notice. */
static bool measure_monitor(jiffy_vm_info *info)
{
    char path[PROC_PATH_SIZE], status[4096];
    snprintf(path, sizeof(path), "/proc/%d/status", info->monitor_pid);
    io_read_text(AT_FDCWD, path, status, sizeof(status));
    info->memory_used = find_size(status, "\nRssAnon:");
    info->memory_shared = find_size(status, "\nRssFile:") + find_size(status, "\nRssShmem:");
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(info->monitor_pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
        info->cpu_us = (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
    return !strstr(status, "\nState:\tZ");
}

static void measure_files(const struct roster_entry *entry, jiffy_vm_info *info)
{
    char path[PROC_PATH_SIZE];
    struct stat file;
    if (stat(path_of_file(path, entry, entry->overlay_fd), &file) == 0)
        info->disk_used = (uint64_t)file.st_blocks * S_BLKSIZE;
    /* Its owner may have closed it by now, and opened something else. */
    bool is_journal = stat(path_of_file(path, entry, entry->journal_fd), &file) == 0 &&
                      S_ISREG(file.st_mode) && file.st_size == sizeof(struct net_journal);
    int journal = is_journal ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    struct net_totals totals = network_read_totals(journal);
    io_close(&journal);
    info->network_sent = totals.sent;
    info->network_received = totals.received;
}

static struct counted count_entry(const struct roster_entry *entry)
{
    return (struct counted){{.kind = entry->kind,
                             .owner_pid = entry->owner_pid,
                             .monitor_pid = entry->monitor_pid,
                             .cpus = entry->cpus,
                             .memory_size = entry->memory_size,
                             .started = entry->started},
                            *entry};
}

static bool add_running(void *found, const struct roster_entry *entry, int roster,
                        jiffy_error *error)
{
    struct counted counted = count_entry(entry);
    if (is_in_sight(entry, roster)) {
        if (!measure_monitor(&counted.info))
            return true;
        measure_files(entry, &counted.info);
    }
    return buffer_append(found, &counted, sizeof(counted)) || error_memory(error);
}

/* One that cannot be read is listed by its name alone. */
static bool add_if_hibernated(struct buffer *found, const char *name, struct bed_record *record)
{
    char path[IO_PATH_SIZE];
    int folder = line_open_folder(name, NULL);
    bool is_added = true;
    if (folder >= 0 && bed_exists(folder)) {
        struct roster_entry entry = {JIFFY_VM_HIBERNATED};
        snprintf(entry.id, sizeof(entry.id), "%s", name);
        if (bed_read(folder, name, record, NULL)) {
            entry.cpus = record->cpus;
            entry.memory_size = record->memory_size;
            entry.started = record->started;
            entry.labels_size = record->traits.labels_size;
            memcpy(entry.labels, record->traits.labels, sizeof(entry.labels));
            memcpy(entry.snapshot, record->start.snapshot, sizeof(entry.snapshot));
        }
        struct counted counted = count_entry(&entry);
        counted.info.disk_used = store_measure_folder(io_path(path, folder, "."));
        is_added = buffer_append(found, &counted, sizeof(counted));
    }
    io_close(&folder);
    return is_added;
}

static bool is_among(const struct buffer *found, const char *name)
{
    const struct counted *all = (const struct counted *)buffer_front(found);
    for (size_t i = 0; i < buffer_size(found) / sizeof(*all); i++)
        if (all[i].entry.kind == JIFFY_VM_KEPT && strcmp(all[i].entry.id, name) == 0)
            return true;
    return false;
}

static bool add_hibernated(struct buffer *found, jiffy_error *error)
{
    char **names = jiffy_kept_list(error);
    if (!names)
        return false;
    struct bed_record *record = aligned_alloc(_Alignof(struct bed_record), sizeof(*record));
    bool is_whole = record != NULL;
    for (char **name = names; is_whole && *name; name++)
        is_whole = is_among(found, *name) || add_if_hibernated(found, *name, record);
    free(record);
    jiffy_names_free(names);
    return is_whole || error_memory(error);
}

static void point_at_texts(struct counted *counted)
{
    const struct roster_entry *entry = &counted->entry;
    const char *label = entry->labels, *end = label + entry->labels_size;
    for (size_t i = 0; i < LABELS_MAX && label < end; label += strlen(label) + 1)
        counted->labels[i++] = label;
    counted->info.labels = counted->labels;
    counted->info.id = entry->id;
    counted->info.snapshot = entry->snapshot;
    counted->info.owner = entry->owner;
}

static int by_age(const void *left, const void *right)
{
    const jiffy_vm_info *one = *(jiffy_vm_info *const *)left,
                        *other = *(jiffy_vm_info *const *)right;
    if (one->started != other->started)
        return one->started < other->started ? -1 : 1;
    return strcmp(one->id, other->id);
}

/* One allocation: the pointers, and what they point to. */
static jiffy_vm_info **hand_out(const struct buffer *found, jiffy_error *error)
{
    size_t count = buffer_size(found) / sizeof(struct counted);
    jiffy_vm_info **list = calloc(1, (count + 1) * sizeof(void *) + buffer_size(found));
    if (!list) {
        error_memory(error);
        return NULL;
    }
    struct counted *all = (struct counted *)(list + count + 1);
    for (size_t i = 0; i < count; i++) {
        all[i] = ((const struct counted *)buffer_front(found))[i];
        point_at_texts(&all[i]);
        list[i] = &all[i].info;
    }
    qsort(list, count, sizeof(void *), by_age);
    return list;
}

jiffy_vm_info **jiffy_vm_list(jiffy_error *error)
{
    struct buffer found = {0};
    jiffy_vm_info **list = roster_walk(add_running, &found, error) && add_hibernated(&found, error)
                               ? hand_out(&found, error)
                               : NULL;
    buffer_free(&found);
    return list;
}
