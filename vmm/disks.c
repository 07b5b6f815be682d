/* The machine's disks: the root, which may lie over a snapshot's layers, and the volumes. */
#include "vmm/disks.h"

#include "vmm/report.h"

#define FIRST_LAYER_FILE (DISK_OWN_FILE + 1)

_Static_assert(DISK_BLOCK_SIZE == SNAPSHOT_PAGE_SIZE, "the disk is saved by the block");
_Static_assert(FIRST_LAYER_FILE + SNAPSHOT_LAYERS_MAX <= DISK_FILES_MAX, "it takes every layer");

struct disk disks_root, disks_volumes[CONTROL_VOLUMES_MAX];

static struct disk_run locate_in_snapshot(const void *context, uint64_t offset)
{
    const struct snapshot_extent *extent =
        snapshot_find(context, SNAPSHOT_DISK, offset / SNAPSHOT_PAGE_SIZE);
    uint64_t start = extent ? (uint64_t)extent->first * SNAPSHOT_PAGE_SIZE : UINT64_MAX;
    if (!extent || offset < start)
        return (struct disk_run){DISK_ZEROS, 0, start - offset};
    return (struct disk_run){FIRST_LAYER_FILE + extent->layer,
                             (uint64_t)extent->position * SNAPSHOT_PAGE_SIZE + (offset - start),
                             (uint64_t)extent->count * SNAPSHOT_PAGE_SIZE - (offset - start)};
}

static struct disk plain_disk(int fd, uint64_t size, bool is_read_only)
{
    return (struct disk){is_read_only ? DISK_READ_ONLY : DISK_WRITABLE, fd < 0 ? 0 : size,
                         .files = {[DISK_OWN_FILE] = fd}, .file_count = 1};
}

void disks_open(const struct control_start *start, const int *files, const struct snapshot *beneath)
{
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        disks_volumes[i] = plain_disk(files[CONTROL_FILE_VOLUMES + i], start->volumes[i].size,
                                      start->volumes[i].is_read_only);

    struct disk *root = &disks_root;
    *root = plain_disk(files[CONTROL_FILE_DISK], start->disk_size,
                       start->flags & CONTROL_START_READ_ONLY);
    if (root->size == 0 || files[CONTROL_FILE_MANIFEST] < 0)
        return;
    root->mode = DISK_OVERLAY;
    root->quota = start->disk_quota;
    root->locate_beneath = locate_in_snapshot;
    root->context = beneath;
    for (unsigned i = CONTROL_FILE_LAYERS; i < CONTROL_FILE_COUNT && files[i] >= 0; i++)
        root->files[root->file_count++] = files[i];
    report_unless(disk_init(root), "allocate the disk's bitmaps");
}
