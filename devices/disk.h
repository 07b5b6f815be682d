/* Where each byte of a guest's disk is kept. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DISK_SECTOR_SIZE 512
#define DISK_BLOCK_SIZE 4096 /* the unit in which changes are saved */
#define DISK_FILES_MAX 17

#define DISK_OWN_FILE 0 /* the overlay, or all of a disk that has none */
#define DISK_ZEROS (-1)

enum disk_mode {
    DISK_WRITABLE,
    DISK_READ_ONLY,
    DISK_OVERLAY, /* writes go to a private sparse file, over read-only files that clones share */
};

/* Consecutive bytes of the disk that are consecutive in one file. */
struct disk_run {
    int file; /* an index into `files`, or DISK_ZEROS */
    uint64_t offset, size;
};

struct disk {
    enum disk_mode mode;
    uint64_t size;
    int files[DISK_FILES_MAX];
    unsigned file_count;

    /* The rest is for an overlay. This finds what lies beneath it; the run may be of any size. */
    struct disk_run (*locate_beneath)(const void *context, uint64_t offset);
    const void *context;
    uint64_t *overlaid;    /* a bit for each sector, so that no write needs a read first */
    uint64_t *changed;     /* a bit for each block, since the last save that was kept */
    uint64_t *charged;     /* likewise, ever; a discard may race a write, so it frees none */
    uint64_t quota, usage; /* in bytes; a quota of 0 is none */
    bool quota_hit;
};

/* Allocates an overlay's bitmaps, once the other fields are set. */
bool disk_init(struct disk *disk);

/* The ranges below are not empty and lie within the disk; marks are in whole sectors. */
struct disk_run disk_locate(const struct disk *disk, uint64_t offset, uint64_t size);
void disk_mark_written(struct disk *disk, uint64_t offset, uint64_t size);

/* Before a write. False if it would take the overlay past its quota. */
bool disk_charge(struct disk *disk, uint64_t offset, uint64_t size);

/* Discarded sectors have no defined contents, so they just show what lies beneath again. */
void disk_mark_discarded(struct disk *disk, uint64_t offset, uint64_t size);

/* Empties an overlay, with no request in flight. Sets errno if it fails. */
bool disk_forget_writes(struct disk *disk);

/* Blocks until it is done. For saving, not for the guest's requests. */
bool disk_read(const struct disk *disk, uint64_t offset, uint8_t *bytes, uint64_t size);
