/* virtio-blk. Reads guest-controlled bytes: request headers, and the shape of their buffers. */
#include "devices/block.h"

#include <errno.h>
#include <linux/virtio_ids.h>

#include "common/bitmap.h"

#define DISCARD_SECTORS_MAX (1u << 22)
#define IN_PROGRESS (-1) /* in place of a status */

static unsigned tag_of(const struct block *block, const struct block_request *request)
{
    return (unsigned)(request - block->requests);
}

/* Every request that was popped ends here, so its head always goes back. */
static void finish(struct block *block, struct block_request *request, int status)
{
    bool has_data = request->kind == DISK_IO_READ && status == VIRTIO_BLK_S_OK;
    uint32_t written = has_data ? (uint32_t)request->size : 0;
    if (request->status) {
        *request->status = (uint8_t)status;
        written++;
    }
    virtqueue_push(&block->device.queues[0], &request->chain, written);
    block->busy &= ~(1ULL << tag_of(block, request));
}

static void write_zeros(struct scatter *data, uint64_t size)
{
    static const uint8_t zeros[DISK_BLOCK_SIZE];
    for (uint64_t step; size > 0; size -= step) {
        step = size < sizeof(zeros) ? size : sizeof(zeros);
        scatter_write(data, zeros, step);
    }
}

static int start_on_own_file(struct block *block, struct block_request *request)
{
    struct disk_run run = {DISK_OWN_FILE, request->start, request->size};
    disk_io_start(&block->io, tag_of(block, request), request->kind, run, NULL);
    return IN_PROGRESS;
}

static int start_flush(struct block *block, struct block_request *request)
{
    /* An overlay dies with the monitor, so there is nothing to make durable. */
    request->kind = DISK_IO_FLUSH;
    return block->disk->mode == DISK_WRITABLE ? start_on_own_file(block, request) : VIRTIO_BLK_S_OK;
}

static int continue_transfer(struct block *block, struct block_request *request)
{
    struct scatter *data = request->data;
    while (data->size > 0) {
        struct disk_run run = {DISK_OWN_FILE, request->start + request->size - data->size,
                               data->size};
        if (request->kind == DISK_IO_READ)
            run = disk_locate(block->disk, run.offset, run.size);
        if (run.file != DISK_ZEROS) {
            struct scatter front = scatter_front(data, run.size, &request->spare);
            disk_io_start(&block->io, tag_of(block, request), request->kind, run, &front);
            return IN_PROGRESS;
        }
        write_zeros(data, run.size);
    }
    if (request->kind != DISK_IO_WRITE || request->size == 0)
        return VIRTIO_BLK_S_OK;
    disk_mark_written(block->disk, request->start, request->size);
    /* A driver that cannot flush takes each completed write for durable (section 5.2.6.2). */
    bool driver_flushes = block->device.registers.driver_features >> VIRTIO_BLK_F_FLUSH & 1;
    return driver_flushes ? VIRTIO_BLK_S_OK : start_flush(block, request);
}

static bool set_range(const struct block *block, struct block_request *request, uint64_t sector,
                      uint64_t size)
{
    uint64_t capacity = block->config.capacity;
    if (size % DISK_SECTOR_SIZE != 0 || sector > capacity ||
        size / DISK_SECTOR_SIZE > capacity - sector)
        return false;
    request->start = sector * DISK_SECTOR_SIZE;
    request->size = size;
    return true;
}

static int start_transfer(struct block *block, struct block_request *request, uint64_t sector)
{
    struct virtqueue_chain *chain = &request->chain;
    bool reading = request->kind == DISK_IO_READ;
    request->data = reading ? &chain->writable : &chain->readable;
    const struct scatter *wrong_way = reading ? &chain->readable : &chain->writable;
    if (wrong_way->size > 0 || request->data->size > BLOCK_REQUEST_SIZE_MAX ||
        !set_range(block, request, sector, request->data->size))
        return VIRTIO_BLK_S_IOERR;
    if (!reading && request->size > 0 && !disk_charge(block->disk, request->start, request->size))
        return VIRTIO_BLK_S_IOERR;
    return continue_transfer(block, request);
}

static int start_discard(struct block *block, struct block_request *request)
{
    struct virtio_blk_discard_write_zeroes range;
    if (!scatter_read(&request->chain.readable, &range, sizeof(range)) ||
        request->chain.readable.size > 0 || range.num_sectors > DISCARD_SECTORS_MAX ||
        !set_range(block, request, range.sector, (uint64_t)range.num_sectors * DISK_SECTOR_SIZE))
        return VIRTIO_BLK_S_IOERR;
    if (range.flags != 0)
        return VIRTIO_BLK_S_UNSUPP;
    if (request->size == 0)
        return VIRTIO_BLK_S_OK;
    block->device.queues[0].budget -= (int64_t)request->size;
    disk_mark_discarded(block->disk, request->start, request->size);
    return start_on_own_file(block, request);
}

static int start(struct block *block, struct block_request *request)
{
    static const char serial_number[VIRTIO_BLK_ID_BYTES] = "jiffy";
    struct virtqueue_chain *chain = &request->chain;
    struct virtio_blk_outhdr header;
    request->kind = DISK_IO_READ;
    request->start = request->size = 0;
    request->status = scatter_take_last(&chain->writable);
    if (!request->status || !scatter_read(&chain->readable, &header, sizeof(header)))
        return VIRTIO_BLK_S_IOERR;

    bool read_only = block->disk->mode == DISK_READ_ONLY;
    switch (header.type) {
    case VIRTIO_BLK_T_IN:
        return start_transfer(block, request, header.sector);
    case VIRTIO_BLK_T_OUT:
        request->kind = DISK_IO_WRITE;
        return read_only ? VIRTIO_BLK_S_IOERR : start_transfer(block, request, header.sector);
    case VIRTIO_BLK_T_DISCARD:
        request->kind = DISK_IO_DISCARD;
        return read_only ? VIRTIO_BLK_S_IOERR : start_discard(block, request);
    case VIRTIO_BLK_T_FLUSH:
        return start_flush(block, request);
    case VIRTIO_BLK_T_GET_ID:
        request->size = sizeof(serial_number);
        return scatter_write(&chain->writable, serial_number, sizeof(serial_number))
                   ? VIRTIO_BLK_S_OK
                   : VIRTIO_BLK_S_IOERR;
    default:
        return VIRTIO_BLK_S_UNSUPP;
    }
}

static int resume(struct block *block, struct block_request *request, int64_t result)
{
    /* Told that a write has failed, Linux would drop those pages and let sync succeed. */
    bool stores = request->kind == DISK_IO_WRITE || request->kind == DISK_IO_FLUSH;
    errno = (int)-result;
    block->device.host->need(!stores || result >= 0, "write to a guest's disk");
    if (request->kind == DISK_IO_FLUSH || request->kind == DISK_IO_DISCARD) /* only a hint */
        return VIRTIO_BLK_S_OK;
    if (result <= 0 || !scatter_skip(request->data, (uint64_t)result))
        return VIRTIO_BLK_S_IOERR;
    return continue_transfer(block, request);
}

static bool take_result(struct block *block, bool wait)
{
    struct disk_io_result result;
    if (!disk_io_take(&block->io, wait, &result)) {
        block->device.host->need(!block->io.has_failed, "use its io_uring");
        return false;
    }
    struct block_request *request = &block->requests[result.tag];
    int status = resume(block, request, result.value);
    if (status != IN_PROGRESS)
        finish(block, request, status);
    return true;
}

static bool take_request(struct block *block)
{
    uint64_t tag = bitmap_find(&block->busy, 0, DISK_IO_DEPTH, false);
    if (tag == DISK_IO_DEPTH ||
        !virtqueue_pop(&block->device.queues[0], &block->requests[tag].chain))
        return false;
    block->busy |= 1ULL << tag;
    int status = start(block, &block->requests[tag]);
    if (status != IN_PROGRESS)
        finish(block, &block->requests[tag], status);
    return true;
}

static void block_service(struct virtio_device *device)
{
    struct block *block = (struct block *)device;
    while (take_request(block) || take_result(block, false))
        continue;
    if (disk_io_is_congested(&block->io))
        device->host->wake();
}

static void block_watch(struct virtio_device *device, struct device_watches *watches)
{
    struct block *block = (struct block *)device;
    if (block->busy && block->io.has_ring)
        device_watch(watches, block->io.ring.ring_fd, POLLIN, &block->ring_events);
}

static void block_drain(struct virtio_device *device)
{
    struct block *block = (struct block *)device;
    while (block->busy)
        take_result(block, true);
}

void block_init(struct block *block, const struct device_host *host, unsigned line,
                struct disk *disk, bool try_ring)
{
    static const struct virtio_type type = {
        .id = VIRTIO_ID_BLOCK,
        .queue_count = 1,
        .watch = block_watch,
        .service = block_service,
        .drain = block_drain,
    };
    virtio_init(&block->device, &type, host, line);
    block->disk = disk;
    block->config = (struct virtio_blk_config){
        .capacity = disk->size / DISK_SECTOR_SIZE,
        .size_max = BLOCK_BUFFER_SIZE_MAX,
        .seg_max = VIRTQUEUE_SIZE_MAX - 2, /* the header and the status are buffers too */
        .max_discard_sectors = DISCARD_SECTORS_MAX,
        .max_discard_seg = 1,
        .discard_sector_alignment = DISK_BLOCK_SIZE / DISK_SECTOR_SIZE,
    };
    block->device.config = &block->config;
    block->device.config_size = sizeof(block->config);
    block->device.features |=
        1ULL << VIRTIO_BLK_F_SIZE_MAX | 1ULL << VIRTIO_BLK_F_SEG_MAX | 1ULL << VIRTIO_BLK_F_FLUSH |
        1ULL << (disk->mode == DISK_READ_ONLY ? VIRTIO_BLK_F_RO : VIRTIO_BLK_F_DISCARD);
    disk_io_init(&block->io, disk, try_ring);
}
