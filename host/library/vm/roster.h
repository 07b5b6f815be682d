/*
 * Which VMs exist. Each has a slot in one file of $JIFFY_HOME, and its owner holds a lock on that.
 * So an owner that is killed leaves nothing behind, and no reader has to ask one.
 */
#pragma once

#include <pthread.h>

#include "host/library/store/store.h"

#define ROSTER_LABELS_SIZE 2048

/* Programs of other releases read it too, so add only in place of `unused`. */
struct roster_entry {
    uint32_t kind; /* a jiffy_vm_kind */
    int32_t owner_pid, monitor_pid;
    int32_t roster_fd, overlay_fd, journal_fd; /* in the owner; the last two may be -1 */
    uint32_t cpus, labels_size;
    uint64_t memory_size, started;
    uint64_t unused[8];
    char id[STORE_NAME_MAX], snapshot[STORE_NAME_MAX], owner[64];
    char labels[ROSTER_LABELS_SIZE]; /* each with a NUL; only `labels_size` bytes are written */
};

/* Any thread may use it. */
struct roster_place {
    pthread_mutex_t lock;
    int roster, overlay;
    uint64_t slot;
    struct roster_entry entry;
};

/* The caller then describes the machine in its entry. */
void roster_init(struct roster_place *place);

/* Takes over the overlay, which may be -1. A VM that cannot be listed runs all the same. */
void roster_join(struct roster_place *place, int overlay);
void roster_set_labels(struct roster_place *place, const char *labels, size_t size);
void roster_set_journal(struct roster_place *place, int journal);
void roster_leave(struct roster_place *place);

/* Shows `visit` each entry, with its strings ended, and an open descriptor of the file. */
typedef bool roster_visitor(void *context, const struct roster_entry *entry, int roster,
                            jiffy_error *error);
bool roster_walk(roster_visitor *visit, void *context, jiffy_error *error);
