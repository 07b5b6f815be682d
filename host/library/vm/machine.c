/* A bare machine on its serial console, without the agent. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/store/image.h"
#include "host/library/system/host.h"
#include "host/library/system/links.h"
#include "host/library/vm/monitor.h"

_Static_assert((int)JIFFY_ENDING_POWER_OFF == CONTROL_POWER_OFF &&
                   (int)JIFFY_ENDING_REBOOT == CONTROL_REBOOT &&
                   (int)JIFFY_ENDING_PANIC == CONTROL_PANIC &&
                   (int)JIFFY_ENDING_TRIPLE_FAULT == CONTROL_TRIPLE_FAULT,
               "the monitor's outcomes reach the caller as they are");

struct jiffy_machine {
    struct monitor monitor;
    int console;
};

static bool open_disk(const jiffy_boot_options *options, struct monitor_plan *plan,
                      jiffy_error *error)
{
    bool read_only = options->disk_read_only;
    int fd = plan->files[CONTROL_FILE_DISK] = image_open_file(
        options->disk, "disk", read_only ? O_RDONLY : O_RDWR, &plan->start.disk_size, error);
    plan->start.flags = read_only ? CONTROL_START_READ_ONLY : 0;
    if (fd < 0)
        return false;
    return flock(fd, (read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "the disk %s is in use by another machine; end that one, or use a copy",
                     options->disk);
}

static bool open_files(const jiffy_boot_options *options, struct monitor_plan *plan, int *console,
                       jiffy_error *error)
{
    int *files = plan->files, ends[2];
    uint64_t size;
    if (!options->kernel)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a machine needs a kernel; name one with --kernel");
    plan->subject = options->kernel;
    plan->kind = JIFFY_VM_BARE;
    if ((files[CONTROL_FILE_KERNEL] =
             image_open_file(options->kernel, "kernel", O_RDONLY, &size, error)) < 0 ||
        (options->initrd && (files[CONTROL_FILE_INITRD] = image_open_file(
                                 options->initrd, "initrd", O_RDONLY, &size, error)) < 0) ||
        (options->disk && !open_disk(options, plan, error)) ||
        (options->tap && (files[CONTROL_FILE_LINK] = links_open_tap(options->tap, error)) < 0) ||
        (files[CONTROL_FILE_KVM] = host_open_kvm(error)) < 0)
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make the console's socket");
    *console = ends[0];
    files[CONTROL_FILE_CONSOLE] = ends[1];
    return true;
}

static void release(jiffy_machine *machine)
{
    monitor_release(&machine->monitor);
    io_close(&machine->console);
    free(machine);
}

jiffy_machine *jiffy_machine_boot(const jiffy_boot_options *given, jiffy_error *error)
{
    jiffy_boot_options options;
    struct monitor_plan plan;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !monitor_plan_init(&plan, options.cpus, options.memory_size, options.unsafe_without,
                           error) ||
        !monitor_plan_cmdline(&plan, options.cmdline ? options.cmdline : "", error))
        return NULL;

    int console = -1;
    bool opened = open_files(&options, &plan, &console, error);
    jiffy_machine *machine = opened ? malloc(sizeof(*machine)) : NULL;
    if (opened && !machine)
        error_memory(error);
    if (machine) {
        machine->console = console;
        console = -1;
        if (!monitor_start(&machine->monitor, &plan, error) ||
            !monitor_ask(&machine->monitor, CONTROL_RESUME, 0, MONITOR_PATIENCE_MS, NULL, error)) {
            release(machine);
            machine = NULL;
        }
    }
    io_close(&console);
    for (size_t i = 0; i < CONTROL_FILE_COUNT; i++)
        io_close(&plan.files[i]);
    return machine;
}

int jiffy_machine_console(const jiffy_machine *machine)
{
    return machine->console;
}

bool jiffy_machine_finish(jiffy_machine *machine, jiffy_ending *ending, jiffy_error *error)
{
    /* Pausing lets writes to the disk complete. */
    bool was_running =
        monitor_ask(&machine->monitor, CONTROL_PAUSE, 0, MONITOR_PATIENCE_MS, NULL, error);
    uint32_t outcome = machine->monitor.report.fields.outcome;
    release(machine);
    bool guest_ended = outcome >= CONTROL_POWER_OFF && outcome <= CONTROL_TRIPLE_FAULT;
    *ending = guest_ended ? (jiffy_ending)outcome : JIFFY_ENDING_STOPPED;
    return was_running || guest_ended;
}
