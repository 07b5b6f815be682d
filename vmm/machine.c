/* Puts the machine together from the files that it was given, and saves it. */
#include "vmm/machine.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "snapshot/originals.h"
#include "snapshot/restore.h"
#include "vmm/board.h"
#include "vmm/boot/loader.h"
#include "vmm/changes.h"
#include "vmm/cpu.h"
#include "vmm/disks.h"
#include "vmm/memory/growth.h"
#include "vmm/memory/owned.h"
#include "vmm/prefetch.h"
#include "vmm/report.h"
#include "vmm/thread.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

/* Then all memory is given up, or pages that only one call wrote would be put back for ever. */
#define QUICK_RESETS_MAX 255

_Static_assert(CONTROL_LAYERS_MAX == SNAPSHOT_LAYERS_MAX, "each layer comes as a file");

static struct snapshot snapshot;
static struct pager pager;
static struct restore restore = {&snapshot, .pager = &pager};
static struct originals originals;
static unsigned quick_resets_left; /* 0 unless the dirty pages are all that differ from the start */

static void machine_state(struct device_state *state)
{
    cpu_state(state);
    vm_state(state);
    board_state(state);
}

static _Noreturn void refuse_snapshot(const char *problem)
{
    report_unless(problem != snapshot_unreadable, "read the snapshot");
    report_fatal(CONTROL_DAMAGED, 0, "%s", problem);
}

static void open_snapshot(const int *files)
{
    int fd = files[CONTROL_FILE_MANIFEST];
    off_t size = lseek(fd, 0, SEEK_END);
    report_unless(size >= 0, "measure the manifest");
    const void *manifest = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
    report_unless(manifest != MAP_FAILED, "map the manifest");
    memcpy(snapshot.layers, &files[CONTROL_FILE_LAYERS], sizeof(snapshot.layers));
    const char *problem = snapshot_parse(&snapshot, manifest, (size_t)size);
    if (problem || (problem = snapshot_check_layers(&snapshot)))
        refuse_snapshot(problem);
}

static void run_pager(void *argument)
{
    const char *problem = pager_run(argument);
    report_unless(problem != NULL, "serve a page");
    refuse_snapshot(problem);
}

static uint64_t *allocate_bitmap(uint64_t bits)
{
    uint64_t *bitmap = calloc(bitmap_words(bits), sizeof(*bitmap));
    report_unless(bitmap != NULL, "allocate a bitmap");
    return bitmap;
}

static void restore_ram(const struct control_start *start, const int *files)
{
    uint64_t pages = vm_memory.size / SNAPSHOT_PAGE_SIZE;
    if (!snapshot.header || snapshot.header->page_count[SNAPSHOT_MEMORY] != pages)
        refuse_snapshot("it holds no machine of this size");

    bool has_pager = start->restore_mode != RESTORE_MMAP;
    pager.snapshot = &snapshot;
    pager.memory = restore.memory = vm_memory.host;
    restore.mode = start->restore_mode;
    if ((restore.hot_file = files[CONTROL_FILE_HOT]) >= 0)
        restore.hot = snapshot_mark_chunks(&snapshot, 0);
    restore.dense = allocate_bitmap(pages / SNAPSHOT_CHUNK_PAGES + 1);
    originals.held = allocate_bitmap(pages);
    pager.touched = start->flags & CONTROL_START_RECORD ? allocate_bitmap(pages) : NULL;
    report_unless(!has_pager || pager_open(&pager, files[CONTROL_FILE_USERFAULTFD]),
                  "open a userfaultfd");
    report_unless(restore_memory(&restore), "map the snapshot");
    report_status.pages_mapped = restore.pages_mapped;
    quick_resets_left = vm_is_logging ? QUICK_RESETS_MAX : 0;
    if (has_pager)
        thread_start(JAIL_THREAD_PAGER, run_pager, &pager);
}

static void restore_state(void)
{
    struct device_state state = {(uint8_t *)snapshot.state, snapshot.header->state_size,
                                 .loading = true};
    machine_state(&state);
    if (state.failed || state.position != state.size)
        refuse_snapshot("its machine state is malformed");
}

static void boot(const struct control_start *start, const int *files)
{
    uint32_t entry;
    const char *problem = loader_load(&vm_memory, files[CONTROL_FILE_KERNEL],
                                      files[CONTROL_FILE_INITRD], start->cmdline, &entry);
    report_unless(problem != loader_unreadable, "read the kernel");
    if (problem)
        report_fatal(CONTROL_BAD_KERNEL, 0, "%s", problem);
    memcpy(guest_memory_pointer(&vm_memory, LAYOUT_ACPI, sizeof(start->acpi), GUEST_WRITE),
           start->acpi, sizeof(start->acpi));
    vm_mask_legacy_interrupts();
    cpu_boot(entry);
}

void machine_attach(const struct control_start *start, const int *files)
{
    disks_open(start, files, &snapshot);
    board_init(&disks_root, disks_volumes, files[CONTROL_FILE_CONSOLE], files[CONTROL_FILE_LINK]);
    vm_is_logging = (start->flags & CONTROL_START_LOG) || !owned_open();
    if (files[CONTROL_FILE_KERNEL] < 0)
        growth_open();
}

void machine_build(const struct control_start *start, const int *files)
{
    bool booting = files[CONTROL_FILE_KERNEL] >= 0;
    if (files[CONTROL_FILE_MANIFEST] >= 0)
        open_snapshot(files);
    vm_allocate_memory(start->memory_size, booting);
    if (!booting)
        restore_ram(start, files);

    vm_create(files[CONTROL_FILE_KVM]);
    board_add_doorbells();
    vm_add_interrupt_controllers();
    const int *vcpus = cpu_create(start->cpu_count);
    if (booting) {
        boot(start, files);
    } else {
        restore_state();
        prefetch_working_set(&restore, vcpus[0]);
    }
    vcpu_start(vcpus, start->cpu_count);

    static const enum control_file spent[] = {CONTROL_FILE_KVM,    CONTROL_FILE_USERFAULTFD,
                                              CONTROL_FILE_KERNEL, CONTROL_FILE_INITRD,
                                              CONTROL_FILE_HOT,    CONTROL_FILE_MANIFEST};
    for (size_t i = 0; i < sizeof(spent) / sizeof(*spent); i++)
        if (files[spent[i]] >= 0)
            close(files[spent[i]]);
}

void machine_update_status(bool count_dirty)
{
    report_status.pages_served = pager.pages_served;
    report_status.disk_written = disks_root.usage;
    report_status.disk_quota_hit = disks_root.quota_hit;
    if (count_dirty)
        report_status.pages_dirtied = vm_collect_dirty_pages();
}

bool machine_save(int stream)
{
    static uint8_t bytes[SNAPSHOT_STATE_MAX];
    struct device_state state = {bytes, sizeof(bytes)};
    machine_state(&state);
    machine_update_status(true);
    return changes_send(stream, &state);
}

void machine_forget_changes(void)
{
    vm_forget_dirty_pages();
    if (disks_root.changed)
        bitmap_fill(disks_root.changed, 0, disks_root.size / DISK_BLOCK_SIZE, false);
    quick_resets_left = 0;
}

/* Pages that are put back stay in KVM's log and writable, so the next call takes no faults. */
static void reset_memory(void)
{
    /* A page that the balloon has released is no longer dirty, and yet may have changed. */
    if (quick_resets_left > 0 && !board.balloon->has_released &&
        vm_collect_dirty_pages() <= ORIGINALS_MAX &&
        originals_put_back(&originals, &snapshot, vm_memory.dirty, vm_memory.host)) {
        quick_resets_left--;
        return;
    }
    report_unless(restore_again(&restore), "put the guest's memory back");
    originals_forget(&originals);
    vm_forget_dirty_pages();
    board.balloon->has_released = false;
    quick_resets_left = QUICK_RESETS_MAX;
}

void machine_reset(void)
{
    board_reset();
    report_unless(disk_forget_writes(&disks_root), "empty the guest's disk");
    reset_memory();
    cpu_flush_translations();
    restore_state();
}

bool machine_send_working_set(int stream)
{
    machine_update_status(true);
    return changes_send_working_set(stream, pager.touched);
}
