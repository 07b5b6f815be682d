/* Carries out operations on a disk's files: through io_uring, or with plain calls without it. */
#include "devices/disk_io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define WORKERS_MAX 4
#define REFUSALS_MAX 1000
#define PUNCH_HOLE (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

/*
 * seccomp does not see what a ring does. So the ring is born disabled and is confined, for good, to
 * these operations on the disk's own files.
 */
static bool open_ring(struct disk_io *io)
{
    struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE},
        /* Recent kernels restrict registering only if one kind is listed. This one works once. */
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_ENABLE_RINGS},
    };
    unsigned workers[] = {WORKERS_MAX, WORKERS_MAX};
    if (io_uring_queue_init(DISK_IO_DEPTH, &io->ring, IORING_SETUP_R_DISABLED) < 0)
        return false;
    if (io_uring_register_files(&io->ring, io->disk->files, io->disk->file_count) == 0 &&
        io_uring_register_iowq_max_workers(&io->ring, workers) == 0 &&
        io_uring_register_restrictions(&io->ring, allowed, sizeof(allowed) / sizeof(*allowed)) ==
            0 &&
        io_uring_enable_rings(&io->ring) == 0)
        return true;
    io_uring_queue_exit(&io->ring);
    return false;
}

void disk_io_init(struct disk_io *io, const struct disk *disk, bool try_ring)
{
    *io = (struct disk_io){.disk = disk};
    io->has_ring = try_ring && open_ring(io);
}

static int64_t run_plainly(int fd, enum disk_io_kind kind, struct disk_run run,
                           const struct scatter *data)
{
    switch (kind) {
    case DISK_IO_READ:
        return preadv(fd, data->parts, (int)data->count, (off_t)run.offset);
    case DISK_IO_WRITE:
        return pwritev2(fd, data->parts, (int)data->count, (off_t)run.offset, 0);
    case DISK_IO_FLUSH:
        return fdatasync(fd);
    default:
        return fallocate(fd, PUNCH_HOLE, (off_t)run.offset, (off_t)run.size);
    }
}

void disk_io_start(struct disk_io *io, unsigned tag, enum disk_io_kind kind, struct disk_run run,
                   const struct scatter *data)
{
    if (!io->has_ring || kind == DISK_IO_DISCARD) {
        int64_t value = run_plainly(io->disk->files[run.file], kind, run, data);
        io->finished[io->finished_count++] =
            (struct disk_io_result){tag, value < 0 ? -errno : value};
        return;
    }

    struct io_uring_sqe *entry = io_uring_get_sqe(&io->ring); /* there is one for each tag */
    if (kind == DISK_IO_READ)
        io_uring_prep_readv(entry, run.file, data->parts, data->count, run.offset);
    else if (kind == DISK_IO_WRITE)
        io_uring_prep_writev(entry, run.file, data->parts, data->count, run.offset);
    else
        io_uring_prep_fsync(entry, run.file, IORING_FSYNC_DATASYNC);
    io_uring_sqe_set_flags(entry, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data64(entry, tag);
}

/* A shortage of memory may pass, so a failure counts only once it lasts. */
static void submit(struct disk_io *io, bool wait)
{
    int result = io_uring_submit_and_wait(&io->ring, wait);
    io->refusals = result < 0 ? io->refusals + 1 : 0;
    io->has_failed = io->refusals > REFUSALS_MAX;
    errno = -result;
}

bool disk_io_take(struct disk_io *io, bool wait, struct disk_io_result *result)
{
    if (io->finished_count > 0) {
        *result = io->finished[--io->finished_count];
        return true;
    }
    if (!io->has_ring)
        return false;

    struct io_uring_cqe *entry;
    if (io_uring_cq_ready(&io->ring) == 0 && (wait || disk_io_is_congested(io)))
        submit(io, wait);
    if (io_uring_peek_cqe(&io->ring, &entry) != 0)
        return false;
    *result = (struct disk_io_result){(unsigned)io_uring_cqe_get_data64(entry), entry->res};
    io_uring_cqe_seen(&io->ring, entry);
    return true;
}

bool disk_io_is_congested(const struct disk_io *io)
{
    return io->has_ring && io_uring_sq_ready(&io->ring) > 0;
}
