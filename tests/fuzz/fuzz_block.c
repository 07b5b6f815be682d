/* virtio-blk on each kind of disk, with and without io_uring, and with files that fail. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "devices/block.h"
#include "tests/fuzz/machine.h"

#define SECTORS 256
#define DISK_SIZE (SECTORS * DISK_SECTOR_SIZE)
#define LAYER_FILE 1
#define RUN_SIZE (3 * DISK_BLOCK_SIZE)

static struct block *block;
static struct disk disk;
static enum disk_mode mode;

/* Stored runs and holes take turns. */
static struct disk_run locate_beneath(const void *context, uint64_t offset)
{
    (void)context;
    EXPECT(offset < DISK_SIZE);
    return (struct disk_run){offset / RUN_SIZE % 2 ? DISK_ZEROS : LAYER_FILE, offset,
                             RUN_SIZE - offset % RUN_SIZE};
}

static struct virtio_device *create(const struct device_host *host)
{
    static int layer;
    if (!layer)
        EXPECT(ftruncate(layer = fuzz_file("", 0), DISK_SIZE) == 0);
    disk = (struct disk){
        mode, DISK_SIZE,      {fuzz_file("", 0), layer},
        2,    locate_beneath, .quota = CHOOSE(0, 4 * DISK_BLOCK_SIZE),
    };
    EXPECT(disk_init(&disk) && ftruncate(disk.files[DISK_OWN_FILE], DISK_SIZE) == 0);
    block = calloc(1, sizeof(*block));
    block_init(block, host, 0, &disk, fuzz_below(16) == 15);
    return &block->device;
}

static void destroy(void)
{
    struct stat own, layer;
    EXPECT(fstat(disk.files[DISK_OWN_FILE], &own) == 0 && fstat(disk.files[1], &layer) == 0);
    uint64_t stored = (uint64_t)own.st_blocks * S_BLKSIZE;
    EXPECT(own.st_size <= DISK_SIZE && layer.st_blocks == 0);
    EXPECT(disk.mode != DISK_READ_ONLY || stored == 0);
    EXPECT(disk.mode != DISK_OVERLAY || disk.quota == 0 || stored <= disk.quota);

    static uint8_t whole[DISK_SIZE];
    if (disk.mode == DISK_OVERLAY) /* as a save does */
        EXPECT(disk_read(&disk, 0, whole, DISK_SIZE) || own.st_size < DISK_SIZE);
    if (block->io.has_ring)
        io_uring_queue_exit(&block->io.ring);
    close(disk.files[DISK_OWN_FILE]);
    free(disk.overlaid);
    free(disk.changed);
    free(block);
}

static uint64_t choose_sector(void)
{
    return fuzz_number(CHOOSE(1, 1, 1, 8));
}

static size_t compose(uint8_t header[MACHINE_HEADER_MAX])
{
    struct virtio_blk_outhdr request = {(uint32_t)CHOOSE(VIRTIO_BLK_T_IN, VIRTIO_BLK_T_OUT,
                                                         VIRTIO_BLK_T_FLUSH, VIRTIO_BLK_T_GET_ID,
                                                         VIRTIO_BLK_T_DISCARD, UINT32_MAX)};
    request.sector = choose_sector();
    memcpy(header, &request, sizeof(request));
    if (request.type != VIRTIO_BLK_T_DISCARD)
        return sizeof(request);
    struct virtio_blk_discard_write_zeroes range = {choose_sector()};
    range.num_sectors = (uint32_t)choose_sector();
    range.flags = fuzz_below(4) == 3;
    memcpy(header + sizeof(request), &range, sizeof(range));
    return sizeof(request) + sizeof(range);
}

static void spoil_file(void)
{
    if (fuzz_below(16) >= 14)
        EXPECT(ftruncate(disk.files[DISK_OWN_FILE], DISK_SIZE / 2 + 1) == 0);
}

void fuzz_one(void)
{
    static const struct machine_device kind = {create, destroy, compose, spoil_file};
    mode = (enum disk_mode)CHOOSE(DISK_OVERLAY, DISK_WRITABLE, DISK_READ_ONLY);
    machine_run(&kind);
}
