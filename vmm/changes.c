/* Streams out what has changed in the machine, as the records of snapshot/stream.h. */
#include "vmm/changes.h"

#include <errno.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "snapshot/stream.h"
#include "vmm/disks.h"
#include "vmm/vm.h"

_Static_assert(GUEST_PAGE_SIZE == SNAPSHOT_PAGE_SIZE, "memory is saved by the page");

static bool send_bytes(int stream, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(stream, (const uint8_t *)bytes + done, size - done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static bool send_record(int stream, enum stream_kind kind, uint64_t first, uint64_t count)
{
    struct stream_record record = {kind, (uint32_t)first, (uint32_t)count};
    return send_bytes(stream, &record, sizeof(record));
}

static bool send_blocks(int stream, uint64_t offset, uint64_t end)
{
    static uint8_t blocks[16 * DISK_BLOCK_SIZE];
    for (uint64_t size; offset < end; offset += size) {
        size = end - offset < sizeof(blocks) ? end - offset : sizeof(blocks);
        errno = EIO;
        if (!disk_read(&disks_root, offset, blocks, size) || !send_bytes(stream, blocks, size))
            return false;
    }
    return true;
}

static bool send_runs(int stream, enum stream_kind kind, const uint64_t *bitmap, uint64_t size)
{
    uint64_t pages = bitmap ? size / SNAPSHOT_PAGE_SIZE : 0;
    for (uint64_t first, end = 0; (first = bitmap_find(bitmap, end, pages, true)) < pages;) {
        end = bitmap_find(bitmap, first, pages, false);
        uint64_t offset = first * SNAPSHOT_PAGE_SIZE, length = (end - first) * SNAPSHOT_PAGE_SIZE;
        if (!send_record(stream, kind, first, end - first) ||
            (kind == STREAM_MEMORY && !send_bytes(stream, vm_memory.host + offset, length)) ||
            (kind == STREAM_DISK && !send_blocks(stream, offset, offset + length)))
            return false;
    }
    return true;
}

bool changes_send(int stream, const struct device_state *state)
{
    errno = EOVERFLOW;
    return !state->failed && send_runs(stream, STREAM_MEMORY, vm_memory.dirty, vm_memory.size) &&
           send_runs(stream, STREAM_DISK, disks_root.changed, disks_root.size) &&
           send_record(stream, STREAM_STATE, 0, state->position) &&
           send_bytes(stream, state->bytes, state->position) &&
           send_record(stream, STREAM_END, 0, 0);
}

bool changes_send_working_set(int stream, const uint64_t *touched)
{
    return send_runs(stream, STREAM_TOUCHED, touched, vm_memory.size) &&
           send_runs(stream, STREAM_WRITTEN, vm_memory.dirty, vm_memory.size) &&
           send_record(stream, STREAM_END, 0, 0);
}
