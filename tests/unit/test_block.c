/* Tests virtio-blk. Most tests run twice: on io_uring, and on plain calls. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "devices/block.h"
#include "tests/unit/driver.h"

#define SECTOR DISK_SECTOR_SIZE
#define SECTORS 192
#define DISK_SIZE ((size_t)SECTORS * SECTOR)
#define PIECE ((size_t)2 * DISK_BLOCK_SIZE)
#define HEADER 0x100000
#define STATUS 0x110000
#define DATA 0x200000
#define PATIENCE_MS 10000

#define IN VIRTIO_BLK_T_IN
#define OUT VIRTIO_BLK_T_OUT
#define OK VIRTIO_BLK_S_OK
#define IOERR VIRTIO_BLK_S_IOERR
#define UNSUPP VIRTIO_BLK_S_UNSUPP

static bool on_ring;
static struct block block;
static struct disk disk;
static uint8_t layers[2][DISK_SIZE], expected[DISK_SIZE];
static uint32_t written; /* as reported for the last request */

/* Pieces take turns: zeros, the first layer, the second. Layers hold them in reverse order. */
static struct disk_run locate_beneath(const void *context, uint64_t offset)
{
    (void)context;
    uint64_t piece = offset / PIECE, within = offset % PIECE;
    return (struct disk_run){piece % 3 ? (int)(piece % 3) : DISK_ZEROS,
                             DISK_SIZE - (piece + 1) * PIECE + within, PIECE - within};
}

static void release(void)
{
    if (block.io.has_ring)
        io_uring_queue_exit(&block.io.ring);
    free(disk.overlaid);
    free(disk.changed);
    memset(&block, 0, sizeof(block));
    memset(&disk, 0, sizeof(disk));
}

static void attach(void)
{
    assert_true(disk_init(&disk));
    block_init(&block, &rig.host, RIG_LINE, &disk, on_ring);
    struct io_uring trial;
    if (on_ring && !block.io.has_ring) {
        assert_true(io_uring_queue_init(1, &trial, 0) < 0);
        skip(); /* this host has switched io_uring off */
    }
    driver_start(&block.device, block.device.features, VIRTQUEUE_SIZE_MAX);
}

static void start_on(enum disk_mode mode, int fd)
{
    disk = (struct disk){mode, DISK_SIZE, {fd}, 1};
    attach();
}

/* The file is writable in any mode, so that only the device can protect it. */
static void start_raw(enum disk_mode mode)
{
    rig_fill(expected, DISK_SIZE);
    start_on(mode, rig_file(expected, DISK_SIZE));
}

static void start_overlay(void)
{
    rig_fill(layers, sizeof(layers));
    disk = (struct disk){DISK_OVERLAY, DISK_SIZE, {rig_file("", 0)}, 3, locate_beneath};
    for (unsigned i = 0; i < COUNT(layers); i++)
        disk.files[i + 1] = rig_file(layers[i], DISK_SIZE);
    for (size_t i = 0; i < DISK_SIZE; i++) {
        struct disk_run run = locate_beneath(NULL, i);
        expected[i] = run.file == DISK_ZEROS ? 0 : layers[run.file - 1][run.offset];
    }
    attach();
}

static struct driver_buffer header(unsigned slot, uint32_t type, uint64_t sector)
{
    struct virtio_blk_outhdr *headers = rig_at(HEADER);
    headers[slot] = (struct virtio_blk_outhdr){type, 0, sector};
    return (struct driver_buffer){HEADER + slot * sizeof(*headers), sizeof(*headers)};
}

static struct driver_buffer status(unsigned slot)
{
    *(uint8_t *)rig_at(STATUS + slot) = UINT8_MAX;
    return (struct driver_buffer){STATUS + slot, 1, true};
}

/* Returns the status in the first slot. */
static uint8_t await(void)
{
    struct vring_used_elem used;
    while (!driver_take(0, &used))
        assert_true(driver_turn(PATIENCE_MS));
    written = used.len;
    return *(uint8_t *)rig_at(STATUS);
}

/* The data is split at a random byte, as a driver is free to do. */
static uint8_t request(uint32_t type, uint64_t sector, uint32_t size)
{
    bool in = type == IN || type == VIRTIO_BLK_T_GET_ID;
    uint32_t split = rig_random() % (size + 1);
    DRIVER_OFFER(0, header(0, type, sector), {DATA, split, in}, {DATA + split, size - split, in},
                 status(0));
    return await();
}

static void write_sectors(uint32_t sector, uint32_t count)
{
    size_t size = (size_t)count * SECTOR;
    rig_fill(rig_at(DATA), size);
    memcpy(&expected[(size_t)sector * SECTOR], rig_at(DATA), size);
    assert_int_equal(request(OUT, sector, size), OK);
    assert_int_equal(written, 1);
}

static void check_sectors(uint32_t sector, uint32_t count)
{
    size_t size = (size_t)count * SECTOR;
    memset(rig_at(DATA), 0xee, size + 1);
    assert_int_equal(request(IN, sector, size), OK);
    assert_int_equal(written, size + 1);
    assert_true(memcmp(rig_at(DATA), &expected[(size_t)sector * SECTOR], size) == 0);
    assert_int_equal(*(uint8_t *)rig_at(DATA + size), 0xee);
}

static uint8_t discard(uint64_t sector, uint32_t count, uint32_t flags)
{
    struct virtio_blk_discard_write_zeroes range = {sector, count, flags};
    memcpy(rig_at(DATA), &range, sizeof(range));
    return request(VIRTIO_BLK_T_DISCARD, 0, sizeof(range));
}

static void assert_file_holds(int fd, const uint8_t *bytes)
{
    static uint8_t found[DISK_SIZE + 1];
    assert_int_equal(pread(fd, found, sizeof(found), 0), DISK_SIZE);
    assert_true(memcmp(found, bytes, DISK_SIZE) == 0);
}

TEST(a_raw_disk_is_written_in_place)
{
    start_raw(DISK_WRITABLE);
    assert_int_equal(driver_read(VIRTIO_MMIO_CONFIG), SECTORS);
    write_sectors(SECTORS - 3, 3);
    check_sectors(0, SECTORS);
    assert_file_holds(disk.files[DISK_OWN_FILE], expected);
    assert_true(rig.raised);
}

TEST(an_overlay_mixes_sectors_with_layers_and_zeros_and_never_writes_a_layer)
{
    start_overlay();
    check_sectors(0, SECTORS);
    for (unsigned round = 0; round < 60; round++) {
        write_sectors(rig_random() % (SECTORS - 2), 1 + round % 3);
        uint32_t sector = rig_random() % SECTORS;
        check_sectors(sector, 1 + rig_random() % (SECTORS - sector));
    }
    assert_file_holds(disk.files[1], layers[0]);
    assert_file_holds(disk.files[2], layers[1]);
}

TEST(a_save_sees_the_changed_blocks_as_the_guest_does)
{
    static uint8_t found[DISK_SIZE];
    start_overlay();
    write_sectors(23, 2);
    write_sectors(40, 8);
    assert_int_equal(disk.changed[0], 1 << 2 | 1 << 3 | 1 << 5);
    assert_true(disk_read(&disk, 0, found, DISK_SIZE));
    assert_memory_equal(found, expected, DISK_SIZE);
}

TEST(a_read_only_disk_refuses_writes_and_discards)
{
    start_raw(DISK_READ_ONLY);
    assert_true(driver.features & FEATURE(VIRTIO_BLK_F_RO));
    assert_int_equal(request(OUT, 0, SECTOR), IOERR);
    assert_int_equal(discard(0, 8, 0), IOERR);
    check_sectors(0, SECTORS);
}

TEST(partial_sectors_and_ranges_past_the_end_are_refused)
{
    start_raw(DISK_WRITABLE);
    const uint64_t sectors[] = {SECTORS - 1, SECTORS + 1, 1ULL << 55, UINT64_MAX};
    for (uint32_t type = IN; type <= OUT; type++) {
        assert_int_equal(request(type, 0, SECTOR + 1), IOERR);
        for (size_t i = 0; i < COUNT(sectors); i++) {
            assert_int_equal(request(type, sectors[i], 2 * SECTOR), IOERR);
            assert_int_equal(discard(sectors[i], 2, 0), IOERR);
        }
    }
    assert_file_holds(disk.files[DISK_OWN_FILE], expected);
}

TEST(a_malformed_request_fails_and_its_head_comes_back)
{
    start_raw(DISK_WRITABLE);
    DRIVER_OFFER(0, header(0, IN, 0), {DATA, SECTOR}, status(0));
    assert_int_equal(await(), IOERR);
    DRIVER_OFFER(0, header(0, OUT, 0), {DATA, SECTOR, true}, status(0));
    assert_int_equal(await(), IOERR);
    DRIVER_OFFER(0, {HEADER, sizeof(struct virtio_blk_outhdr) - 1}, status(0));
    assert_int_equal(await(), IOERR);
    assert_int_equal(request(99, 0, SECTOR), UNSUPP);
    check_sectors(0, SECTORS);
}

TEST(a_request_without_a_status_byte_is_not_carried_out)
{
    start_raw(DISK_WRITABLE);
    DRIVER_OFFER(0, header(0, OUT, 0), {DATA, SECTOR});
    await();
    assert_int_equal(written, 0);
    check_sectors(0, 1);
}

TEST(a_file_that_ends_early_gives_an_error)
{
    start_on(DISK_WRITABLE, rig_file(expected, SECTOR + 1));
    assert_int_equal(request(IN, 0, 2 * SECTOR), IOERR);
}

TEST(a_write_that_the_host_cannot_store_ends_the_monitor)
{
    start_on(DISK_WRITABLE, open("/dev/full", O_RDWR));
    rig.expects_ending = true;
    request(OUT, 20, SECTOR);
    assert_int_equal(rig.ending, ENOSPC);
}

TEST(a_quota_counts_each_block_once_and_refuses_whole_requests)
{
    start_overlay();
    disk.quota = 3ULL * DISK_BLOCK_SIZE;
    write_sectors(7, 2);
    write_sectors(0, 16);
    assert_int_equal(disk.usage, 2 * DISK_BLOCK_SIZE);
    assert_false(disk.quota_hit);
    assert_int_equal(request(OUT, 23, 2 * SECTOR), IOERR);
    assert_true(disk.quota_hit);
    write_sectors(100, 1);
    write_sectors(3, 1);
    assert_int_equal(request(OUT, 16, SECTOR), IOERR);
    assert_int_equal(request(IN, 0, DISK_SIZE), OK);
    assert_memory_equal(rig_at(DATA), expected, DISK_SIZE);
}

TEST(a_flush_succeeds)
{
    start_raw(DISK_WRITABLE);
    assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0), OK);
}

/* /dev/null takes writes but cannot be synchronized, which shows when the device tries. */
TEST(the_file_is_synchronized_on_a_flush_or_else_on_every_write)
{
    start_on(DISK_WRITABLE, open("/dev/null", O_RDWR));
    assert_int_equal(request(OUT, 0, SECTOR), OK);
    rig.expects_ending = true;
    request(VIRTIO_BLK_T_FLUSH, 0, 0);
    assert_int_equal(rig.ending, EINVAL);
    rig.ending = 0;
    driver_start(&block.device, DRIVER_MODERN, VIRTQUEUE_SIZE_MAX);
    request(OUT, 0, SECTOR);
    assert_int_equal(rig.ending, EINVAL);
}

TEST(a_discard_frees_space_and_spares_its_neighbours)
{
    struct stat file;
    start_overlay();
    write_sectors(0, SECTORS);
    assert_int_equal(discard(7, 66, 0), OK);
    assert_int_equal(fstat(disk.files[DISK_OWN_FILE], &file), 0);
    assert_int_equal(file.st_blocks, SECTORS - 64);
    check_sectors(0, 7);
    check_sectors(73, SECTORS - 73);
}

TEST(a_discard_has_at_most_2_gib)
{
    const uint32_t most = (2u << 30) / SECTOR;
    disk = (struct disk){DISK_WRITABLE, 4ULL << 30, {rig_file("", 0)}, 1};
    attach();
    assert_int_equal(discard(0, most, 0), OK);
    assert_int_equal(discard(0, most + 1, 0), IOERR);
}

TEST(a_discard_with_flags_or_two_ranges_is_refused)
{
    start_raw(DISK_WRITABLE);
    assert_int_equal(discard(0, 8, VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP), UNSUPP);
    assert_int_equal(discard(0, 0, 0), OK);
    assert_int_equal(
        request(VIRTIO_BLK_T_DISCARD, 0, 2 * sizeof(struct virtio_blk_discard_write_zeroes)),
        IOERR);
    check_sectors(0, SECTORS);
}

TEST(the_serial_number_needs_room_for_all_of_it)
{
    start_raw(DISK_WRITABLE);
    assert_int_equal(request(VIRTIO_BLK_T_GET_ID, 0, VIRTIO_BLK_ID_BYTES - 1), IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_GET_ID, 0, VIRTIO_BLK_ID_BYTES), OK);
    assert_int_equal(written, VIRTIO_BLK_ID_BYTES + 1);
    assert_string_equal(rig_at(DATA), "jiffy");
}

static void offer_writes(unsigned count)
{
    rig_fill(rig_at(DATA), (size_t)count * SECTOR);
    memcpy(expected, rig_at(DATA), (size_t)count * SECTOR);
    for (unsigned i = 0; i < count; i++)
        DRIVER_OFFER(0, header(i, OUT, i), {DATA + i * SECTOR, SECTOR}, status(i));
}

TEST(more_requests_than_slots_all_complete)
{
    static const uint8_t all_ok[2 * DISK_IO_DEPTH + 10];
    start_overlay();
    offer_writes(COUNT(all_ok));
    for (size_t i = 0; i < COUNT(all_ok); i++)
        await();
    assert_memory_equal(rig_at(STATUS), all_ok, sizeof(all_ok));
    check_sectors(0, SECTORS);
}

/* The disk is a pipe, so the reads stay in flight until the returned end is fed. */
static int start_slow_reads(unsigned count)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    start_on(DISK_READ_ONLY, ends[0]);
    for (unsigned i = 0; i < count; i++)
        DRIVER_OFFER(0, header(i, IN, 0), {DATA, SECTOR, true}, status(i));
    driver_settle();
    assert_int_equal(driver.rings[0].used->idx, 0);
    return ends[1];
}

static void feed(int pipe_end, size_t sectors)
{
    assert_int_equal(write(pipe_end, expected, sectors * SECTOR), sectors * SECTOR);
}

TEST(with_every_slot_busy_the_loop_sleeps_until_one_is_free)
{
    const unsigned count = DISK_IO_DEPTH + 3;
    int pipe_end = start_slow_reads(count);
    for (unsigned i = 0; i < count; i++) {
        feed(pipe_end, 1);
        await();
        assert_int_equal(written, SECTOR + 1);
    }
}

TEST(a_drain_leaves_nothing_in_flight)
{
    feed(start_slow_reads(3), 3);
    virtio_drain(&block.device);
    assert_int_equal(driver.rings[0].used->idx, 3);
    assert_true(rig.raised);
}

TEST(a_reset_waits_for_requests_in_flight)
{
    feed(start_slow_reads(1), 1);
    driver_write(VIRTIO_MMIO_STATUS, 0);
    driver_settle();
    assert_int_equal(*(uint8_t *)rig_at(STATUS), OK);
    assert_int_equal(driver_read(VIRTIO_MMIO_STATUS), 0);
}

static int run_on_ring(uint8_t opcode, int fd, uint8_t flags)
{
    struct disk_io_result result;
    struct iovec part = {rig_at(DATA), 1};
    struct io_uring_sqe *entry = io_uring_get_sqe(&block.io.ring);
    io_uring_prep_rw(opcode, entry, fd, &part, 1, 0);
    io_uring_sqe_set_flags(entry, flags);
    assert_true(disk_io_take(&block.io, true, &result));
    return (int)result.value;
}

TEST(the_ring_refuses_other_operations_other_files_and_new_registrations)
{
    start_raw(DISK_WRITABLE);
    int other = rig_file("x", 1);
    assert_int_equal(run_on_ring(IORING_OP_READV, DISK_OWN_FILE, IOSQE_FIXED_FILE), 1);
    assert_int_equal(run_on_ring(IORING_OP_READV, other, 0), -EACCES);
    assert_int_equal(run_on_ring(IORING_OP_READV, other, IOSQE_FIXED_FILE), -EBADF);
    assert_int_equal(run_on_ring(IORING_OP_WRITE, DISK_OWN_FILE, IOSQE_FIXED_FILE), -EACCES);
    assert_int_equal(run_on_ring(IORING_OP_FALLOCATE, DISK_OWN_FILE, IOSQE_FIXED_FILE), -EACCES);
    assert_int_equal(run_on_ring(IORING_OP_NOP, DISK_OWN_FILE, IOSQE_FIXED_FILE), -EACCES);
    assert_int_equal(io_uring_register_files_update(&block.io.ring, 0, &other, 1), -EACCES);
}

/* A read of zeros, in buffers of 1 MiB that all lie on the same memory. */
static void offer_huge_read(unsigned slot, unsigned mib)
{
    struct driver_buffer buffers[VIRTQUEUE_SIZE_MAX] = {header(slot, IN, 0)};
    for (unsigned i = 1; i <= mib; i++)
        buffers[i] = (struct driver_buffer){DATA, 1 << 20, true};
    buffers[mib + 1] = status(slot);
    driver_offer(0, buffers, mib + 2);
}

static struct disk_run only_zeros(const void *context, uint64_t offset)
{
    (void)context;
    return (struct disk_run){DISK_ZEROS, offset, UINT32_MAX};
}

TEST(a_turn_ends_once_it_has_moved_its_bytes_and_a_larger_request_is_refused)
{
    const unsigned most = BLOCK_REQUEST_SIZE_MAX >> 20;
    struct vring_used_elem used;
    disk = (struct disk){DISK_OVERLAY, 1 << 30, {rig_file("", 0)}, 1, only_zeros};
    attach();
    for (unsigned slot = 0; slot < 8; slot++)
        offer_huge_read(slot, most);
    for (unsigned slot = 0; slot < 8; slot++) {
        assert_true(driver_turn(0) && driver_take(0, &used));
        assert_int_equal(used.len, BLOCK_REQUEST_SIZE_MAX + 1);
        assert_false(driver_take(0, &used));
    }
    offer_huge_read(0, most + 1);
    assert_int_equal(await(), IOERR);
}

static jmp_buf ending;

static void end_unless(int done, const char *action)
{
    if (!done && action)
        longjmp(ending, 1);
}

TEST(a_ring_that_keeps_failing_ends_the_monitor)
{
    start_raw(DISK_WRITABLE);
    rig.host.need = end_unless;
    int ring = dup(block.io.ring.ring_fd);
    dup2(disk.files[0], block.io.ring.ring_fd);
    DRIVER_OFFER(0, header(0, IN, 0), {DATA, SECTOR, true}, status(0));
    if (setjmp(ending) == 0) {
        driver_turn(0);
        virtio_drain(&block.device);
        fail_msg("the request came back");
    }
    assert_int_equal(errno, EOPNOTSUPP);
    dup2(ring, block.io.ring.ring_fd);
}

static int tear_down(void **unused)
{
    release();
    return rig_tear_down(unused);
}

#define BLOCK_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BLOCK_TEST(a_raw_disk_is_written_in_place),
        BLOCK_TEST(an_overlay_mixes_sectors_with_layers_and_zeros_and_never_writes_a_layer),
        BLOCK_TEST(a_save_sees_the_changed_blocks_as_the_guest_does),
        BLOCK_TEST(a_read_only_disk_refuses_writes_and_discards),
        BLOCK_TEST(partial_sectors_and_ranges_past_the_end_are_refused),
        BLOCK_TEST(a_malformed_request_fails_and_its_head_comes_back),
        BLOCK_TEST(a_request_without_a_status_byte_is_not_carried_out),
        BLOCK_TEST(a_file_that_ends_early_gives_an_error),
        BLOCK_TEST(a_write_that_the_host_cannot_store_ends_the_monitor),
        BLOCK_TEST(a_quota_counts_each_block_once_and_refuses_whole_requests),
        BLOCK_TEST(a_flush_succeeds),
        BLOCK_TEST(the_file_is_synchronized_on_a_flush_or_else_on_every_write),
        BLOCK_TEST(a_discard_frees_space_and_spares_its_neighbours),
        BLOCK_TEST(a_discard_has_at_most_2_gib),
        BLOCK_TEST(a_discard_with_flags_or_two_ranges_is_refused),
        BLOCK_TEST(the_serial_number_needs_room_for_all_of_it),
        BLOCK_TEST(more_requests_than_slots_all_complete),
        BLOCK_TEST(a_turn_ends_once_it_has_moved_its_bytes_and_a_larger_request_is_refused),
    };
    const struct CMUnitTest ring_only[] = {
        BLOCK_TEST(with_every_slot_busy_the_loop_sleeps_until_one_is_free),
        BLOCK_TEST(a_drain_leaves_nothing_in_flight),
        BLOCK_TEST(a_reset_waits_for_requests_in_flight),
        BLOCK_TEST(the_ring_refuses_other_operations_other_files_and_new_registrations),
        BLOCK_TEST(a_ring_that_keeps_failing_ends_the_monitor),
    };
    int failures = cmocka_run_group_tests_name("plain calls", tests, NULL, NULL);
    on_ring = true;
    failures += cmocka_run_group_tests_name("io_uring", tests, NULL, NULL);
    return failures + cmocka_run_group_tests(ring_only, NULL, NULL);
}
