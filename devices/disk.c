/* Where each byte of a guest's disk is kept. The block device has checked every range. */
#include "devices/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "common/bitmap.h"

static uint64_t units_covering(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit;
}

bool disk_init(struct disk *disk)
{
    if (disk->mode != DISK_OVERLAY)
        return true;
    disk->overlaid = calloc(bitmap_words(disk->size / DISK_SECTOR_SIZE), sizeof(uint64_t));
    uint64_t block_words = bitmap_words(units_covering(disk->size, DISK_BLOCK_SIZE));
    disk->changed = calloc(2 * block_words, sizeof(uint64_t));
    disk->charged = disk->changed ? disk->changed + block_words : NULL;
    return disk->overlaid && disk->changed;
}

struct disk_run disk_locate(const struct disk *disk, uint64_t offset, uint64_t size)
{
    struct disk_run run = {DISK_OWN_FILE, offset, size};
    if (disk->mode != DISK_OVERLAY)
        return run;

    uint64_t sector = offset / DISK_SECTOR_SIZE;
    bool overlaid = bitmap_get(disk->overlaid, sector);
    if (!overlaid)
        run = disk->locate_beneath(disk->context, offset);
    if (run.size > size)
        run.size = size;
    uint64_t end = units_covering(offset + run.size, DISK_SECTOR_SIZE);
    uint64_t alike =
        bitmap_find(disk->overlaid, sector, end, !overlaid) * DISK_SECTOR_SIZE - offset;
    if (run.size > alike)
        run.size = alike;
    return run;
}

void disk_mark_written(struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->mode != DISK_OVERLAY)
        return;
    bitmap_fill(disk->overlaid, offset / DISK_SECTOR_SIZE, (offset + size) / DISK_SECTOR_SIZE,
                true);
    bitmap_fill(disk->changed, offset / DISK_BLOCK_SIZE,
                units_covering(offset + size, DISK_BLOCK_SIZE), true);
}

bool disk_charge(struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->mode != DISK_OVERLAY)
        return true;
    uint64_t first = offset / DISK_BLOCK_SIZE, end = units_covering(offset + size, DISK_BLOCK_SIZE);
    uint64_t growth = (end - first - bitmap_count(disk->charged, first, end)) * DISK_BLOCK_SIZE;
    if (disk->quota != 0 && growth > disk->quota - disk->usage) {
        disk->quota_hit = true;
        return false;
    }
    disk->usage += growth;
    bitmap_fill(disk->charged, first, end, true);
    return true;
}

void disk_mark_discarded(struct disk *disk, uint64_t offset, uint64_t size)
{
    if (disk->mode == DISK_OVERLAY)
        bitmap_fill(disk->overlaid, offset / DISK_SECTOR_SIZE, (offset + size) / DISK_SECTOR_SIZE,
                    false);
}

bool disk_forget_writes(struct disk *disk)
{
    uint64_t blocks = disk->usage > 0 ? units_covering(disk->size, DISK_BLOCK_SIZE) : 0;
    for (uint64_t first, end = 0;
         (first = bitmap_find(disk->charged, end, blocks, true)) < blocks;) {
        end = bitmap_find(disk->charged, first, blocks, false);
        disk_mark_discarded(disk, first * DISK_BLOCK_SIZE, (end - first) * DISK_BLOCK_SIZE);
        bitmap_fill(disk->changed, first, end, false);
        bitmap_fill(disk->charged, first, end, false);
    }
    disk->usage = 0;
    disk->quota_hit = false;
    /* Where the host cannot punch holes, the bytes stay in the file, out of the guest's reach. */
    return blocks == 0 ||
           fallocate(disk->files[DISK_OWN_FILE], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                     (off_t)disk->size) == 0 ||
           errno == EOPNOTSUPP;
}

bool disk_read(const struct disk *disk, uint64_t offset, uint8_t *bytes, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        struct disk_run run = disk_locate(disk, offset + done, size - done);
        struct iovec part = {bytes + done, run.size};
        if (run.file == DISK_ZEROS)
            memset(part.iov_base, 0, part.iov_len);
        else if (preadv(disk->files[run.file], &part, 1, (off_t)run.offset) != (ssize_t)run.size)
            return false;
        done += run.size;
    }
    return true;
}
