/* Builds the machine from the files that it was given, and streams out what has changed in it. */
#include "vmm/machine.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "devices/bitmap.h"
#include "snapshot/restore.h"
#include "snapshot/stream.h"
#include "vmm/acpi.h"
#include "vmm/bus.h"
#include "vmm/cpu.h"
#include "vmm/loader.h"
#include "vmm/prefetch.h"
#include "vmm/report.h"
#include "vmm/thread.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

#define FIRST_LAYER_FILE (DISK_OWN_FILE + 1)

_Static_assert(GUEST_PAGE_SIZE == SNAPSHOT_PAGE_SIZE, "memory is saved by the page");
_Static_assert(DISK_BLOCK_SIZE == SNAPSHOT_PAGE_SIZE, "and the disk in the same unit");
_Static_assert(FIRST_LAYER_FILE + SNAPSHOT_LAYERS_MAX <= DISK_FILES_MAX,
               "a disk takes every layer");

static struct snapshot snapshot;
static struct pager pager;
static struct disk disk, volumes[CONTROL_VOLUMES_MAX];

static void machine_state(struct device_state *state)
{
    cpu_state(state);
    vm_state(state);
    bus_state(state);
}

static void open_snapshot(const int *files)
{
    int fd = files[CONTROL_FILE_MANIFEST];
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    const void *manifest = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    report_unless(manifest != MAP_FAILED, "map the manifest");
    memcpy(snapshot.layers, &files[CONTROL_FILE_LAYERS], sizeof(snapshot.layers));
    const char *problem = snapshot_parse(&snapshot, manifest, size);
    if (problem || (problem = snapshot_check_layers(&snapshot)))
        report_fatal(CONTROL_DAMAGED, 0, "%s", problem);
}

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

static void open_disk(const struct control_start *start, int fd)
{
    if (fd < 0)
        return;
    disk = (struct disk){
        .mode = start->flags & CONTROL_START_READ_ONLY ? DISK_READ_ONLY : DISK_WRITABLE,
        .size = start->disk_size,
        .quota = start->disk_quota,
        .files = {[DISK_OWN_FILE] = fd},
        .file_count = FIRST_LAYER_FILE,
    };
    if (snapshot.header) {
        disk.mode = DISK_OVERLAY;
        disk.locate_beneath = locate_in_snapshot;
        disk.context = &snapshot;
        for (uint32_t i = 0; i < snapshot.header->layer_count; i++)
            disk.files[disk.file_count++] = snapshot.layers[i];
    }
    report_unless(disk_init(&disk), "allocate the disk's bitmaps");
}

static void open_volumes(const struct control_start *start, const int *fds)
{
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        volumes[i] = (struct disk){start->volumes[i].is_read_only ? DISK_READ_ONLY : DISK_WRITABLE,
                                   start->volumes[i].size,
                                   {[DISK_OWN_FILE] = fds[i]},
                                   1};
}

static void run_pager(void *argument)
{
    const char *problem = pager_run(argument);
    report_unless(problem != NULL, "serve a page");
    report_fatal(CONTROL_DAMAGED, 0, "%s", problem);
}

static void restore_ram(const struct control_start *start, int userfaultfd)
{
    uint64_t pages = vm_memory.size / SNAPSHOT_PAGE_SIZE;
    if (!snapshot.header || snapshot.header->page_count[SNAPSHOT_MEMORY] != pages)
        report_fatal(CONTROL_DAMAGED, 0, "it holds no machine of this size");

    bool has_pager = start->restore_mode != RESTORE_MMAP;
    pager.snapshot = &snapshot;
    pager.memory = vm_memory.host;
    if (start->flags & CONTROL_START_RECORD) {
        pager.touched = calloc(bitmap_words(pages), sizeof(uint64_t));
        report_unless(pager.touched != NULL, "allocate the working set");
    }
    report_unless(!has_pager || pager_open(&pager, userfaultfd), "open a userfaultfd");
    report_unless(restore_memory(&snapshot, vm_memory.host, start->restore_mode, &pager,
                                 &report_status.pages_mapped),
                  "map the snapshot");
    if (has_pager)
        thread_start(JAIL_THREAD_PAGER, run_pager, &pager);
}

static void restore_state(int vcpu)
{
    struct device_state state = {(uint8_t *)snapshot.state, snapshot.header->state_size,
                                 .loading = true};
    machine_state(&state);
    if (state.failed || state.position != state.size)
        report_fatal(CONTROL_DAMAGED, 0, "its machine state is malformed");
    prefetch_working_set(&snapshot, vcpu);
}

static void boot(const struct control_start *start, const int *files)
{
    uint32_t entry;
    const char *problem = loader_load(&vm_memory, files[CONTROL_FILE_KERNEL],
                                      files[CONTROL_FILE_INITRD], start->cmdline, &entry);
    if (problem)
        report_fatal(CONTROL_BAD_KERNEL, 0, "%s", problem);
    acpi_install(&vm_memory, start->cpu_count);
    vm_mask_legacy_interrupts();
    cpu_boot(entry);
}

void machine_build(const struct control_start *start, const int *files)
{
    bool booting = files[CONTROL_FILE_KERNEL] >= 0;
    if (files[CONTROL_FILE_MANIFEST] >= 0)
        open_snapshot(files);
    vm_allocate_memory(start->memory_size);
    if (!booting)
        restore_ram(start, files[CONTROL_FILE_USERFAULTFD]);

    vm_create(files[CONTROL_FILE_KVM]);
    const int *vcpus = cpu_create(start->cpu_count);
    open_disk(start, files[CONTROL_FILE_DISK]);
    open_volumes(start, &files[CONTROL_FILE_VOLUMES]);
    bus_init(&disk, volumes, files[CONTROL_FILE_CONSOLE], files[CONTROL_FILE_LINK]);
    if (booting)
        boot(start, files);
    else
        restore_state(vcpus[0]);
    vcpu_start(vcpus, start->cpu_count);

    static const enum control_file spent[] = {CONTROL_FILE_KVM, CONTROL_FILE_USERFAULTFD,
                                              CONTROL_FILE_KERNEL, CONTROL_FILE_INITRD,
                                              CONTROL_FILE_MANIFEST};
    for (size_t i = 0; i < sizeof(spent) / sizeof(*spent); i++)
        if (files[spent[i]] >= 0)
            close(files[spent[i]]);
}

void machine_update_status(bool count_dirty)
{
    report_status.pages_served = pager.pages_served;
    report_status.disk_written = disk.usage;
    report_status.disk_quota_hit = disk.quota_hit;
    if (count_dirty)
        report_status.pages_dirtied = vm_collect_dirty_pages();
}

static bool send_run(int stream, enum stream_kind kind, uint64_t first, uint64_t count)
{
    static uint8_t blocks[16 * DISK_BLOCK_SIZE];
    struct stream_record record = {kind, (uint32_t)first, (uint32_t)count};
    if (kind == STREAM_MEMORY)
        return stream_send(stream, record, vm_memory.host + first * GUEST_PAGE_SIZE,
                           count * GUEST_PAGE_SIZE);
    if (kind != STREAM_DISK)
        return stream_send(stream, record, NULL, 0);

    for (uint64_t end = first + count; record.first < end; record.first += record.count) {
        uint64_t size = (end - record.first) * DISK_BLOCK_SIZE;
        size = size < sizeof(blocks) ? size : sizeof(blocks);
        record.count = (uint32_t)(size / DISK_BLOCK_SIZE);
        errno = EIO;
        if (!disk_read(&disk, (uint64_t)record.first * DISK_BLOCK_SIZE, blocks, size) ||
            !stream_send(stream, record, blocks, size))
            return false;
    }
    return true;
}

static bool send_runs(int stream, enum stream_kind kind, const uint64_t *bitmap, uint64_t size)
{
    uint64_t pages = bitmap ? size / SNAPSHOT_PAGE_SIZE : 0;
    for (uint64_t first, end = 0; (first = bitmap_find(bitmap, end, pages, true)) < pages;) {
        end = bitmap_find(bitmap, first, pages, false);
        if (!send_run(stream, kind, first, end - first))
            return false;
    }
    return true;
}

bool machine_save(int stream)
{
    static uint8_t bytes[SNAPSHOT_STATE_MAX];
    struct device_state state = {bytes, sizeof(bytes)};
    machine_state(&state);
    machine_update_status(true);
    errno = EOVERFLOW;
    return !state.failed && send_runs(stream, STREAM_MEMORY, vm_memory.dirty, vm_memory.size) &&
           send_runs(stream, STREAM_DISK, disk.changed, disk.size) &&
           stream_send(stream, (struct stream_record){STREAM_STATE, 0, (uint32_t)state.position},
                       bytes, state.position) &&
           send_run(stream, STREAM_END, 0, 0);
}

void machine_forget_changes(void)
{
    bitmap_fill(vm_memory.dirty, 0, vm_memory.size / GUEST_PAGE_SIZE, false);
    if (disk.changed)
        bitmap_fill(disk.changed, 0, disk.size / DISK_BLOCK_SIZE, false);
}

bool machine_send_working_set(int stream)
{
    machine_update_status(true);
    return send_runs(stream, STREAM_TOUCHED, pager.touched, vm_memory.size) &&
           send_runs(stream, STREAM_WRITTEN, vm_memory.dirty, vm_memory.size) &&
           send_run(stream, STREAM_END, 0, 0);
}
