/* Puts the machine together from the files that it was given, and saves it. */
#include "vmm/machine.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "snapshot/restore.h"
#include "vmm/board.h"
#include "vmm/boot/acpi.h"
#include "vmm/boot/loader.h"
#include "vmm/changes.h"
#include "vmm/cpu.h"
#include "vmm/disks.h"
#include "vmm/prefetch.h"
#include "vmm/report.h"
#include "vmm/thread.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

_Static_assert(CONTROL_LAYERS_MAX == SNAPSHOT_LAYERS_MAX, "each layer comes as a file");

static struct snapshot snapshot;
static struct pager pager;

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

static void restore_ram(const struct control_start *start, int userfaultfd)
{
    uint64_t pages = vm_memory.size / SNAPSHOT_PAGE_SIZE;
    if (!snapshot.header || snapshot.header->page_count[SNAPSHOT_MEMORY] != pages)
        refuse_snapshot("it holds no machine of this size");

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
        refuse_snapshot("its machine state is malformed");
    prefetch_working_set(&snapshot, vcpu);
}

static void boot(const struct control_start *start, const int *files)
{
    uint32_t entry;
    const char *problem = loader_load(&vm_memory, files[CONTROL_FILE_KERNEL],
                                      files[CONTROL_FILE_INITRD], start->cmdline, &entry);
    report_unless(problem != loader_unreadable, "read the kernel");
    if (problem)
        report_fatal(CONTROL_BAD_KERNEL, 0, "%s", problem);
    acpi_install(&vm_memory, start->cpu_count);
    vm_mask_legacy_interrupts();
    cpu_boot(entry);
}

void machine_attach(const struct control_start *start, const int *files)
{
    disks_open(start, files, &snapshot);
    board_init(&disks_root, disks_volumes, files[CONTROL_FILE_CONSOLE], files[CONTROL_FILE_LINK]);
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
    board_add_doorbells();
    vm_add_interrupt_controllers();
    const int *vcpus = cpu_create(start->cpu_count);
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

bool machine_send_working_set(int stream)
{
    machine_update_status(true);
    return changes_send_working_set(stream, pager.touched);
}
