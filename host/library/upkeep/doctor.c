/* Tries out each thing that Jiffy needs from the host. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/prepare/prepare.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/store/importer.h"
#include "host/library/store/store.h"
#include "host/library/system/host.h"
#include "host/library/vm/monitor.h"

#define TRIAL_MEMORY_SIZE (128ULL << 20)
#define TRIAL_VOLUME_SIZE (16ULL << 20)

const char *jiffy_version(void)
{
    return JIFFY_VERSION;
}

/* A check leaves what it found in `finding`, whether that is good or not. */
static bool good(jiffy_error *finding, const char *text)
{
    error_set(finding, JIFFY_OK, "%s", text);
    return true;
}

static bool check_kvm(jiffy_error *finding)
{
    static const int needed[] = {
        KVM_CAP_IRQCHIP,        KVM_CAP_USER_MEMORY,
        KVM_CAP_EXT_CPUID,      KVM_CAP_MP_STATE,
        KVM_CAP_VCPU_EVENTS,    KVM_CAP_DEBUGREGS,
        KVM_CAP_XSAVE,          KVM_CAP_ENFORCE_PV_FEATURE_CPUID,
        KVM_CAP_GET_TSC_KHZ,    KVM_CAP_ADJUST_CLOCK,
        KVM_CAP_IMMEDIATE_EXIT, KVM_CAP_TSC_DEADLINE_TIMER,
    };
    int kvm = host_open_kvm(finding);
    bool usable = kvm >= 0 && host_check_virtualization(finding);
    for (size_t i = 0; usable && i < sizeof(needed) / sizeof(*needed); i++)
        if (ioctl(kvm, KVM_CHECK_EXTENSION, needed[i]) <= 0)
            usable = error_set(finding, JIFFY_ERROR_NO_KVM,
                               "KVM lacks capability %d; upgrade the host's kernel", needed[i]);
    io_close(&kvm);
    return usable && good(finding, "/dev/kvm has all that Jiffy asks of it");
}

static bool check_jail(jiffy_error *finding)
{
    struct monitor_plan plan;
    struct monitor monitor;
    monitor_plan_init(&plan, 0, 0, 0, NULL);
    bool jailed = monitor_start(&monitor, &plan, finding) && monitor_await_jail(&monitor, finding);
    monitor_release(&monitor);
    return jailed && good(finding, "every wall can be set up");
}

static bool check_userfaultfd(jiffy_error *finding)
{
    int fd = host_open_userfaultfd(finding);
    if (fd < 0)
        return false;
    close(fd);
    return good(finding, "all three restore modes are available");
}

static bool check_io_uring(jiffy_error *finding)
{
    struct io_uring_params parameters = {.flags = IORING_SETUP_R_DISABLED};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring < 0)
        return error_set(finding, JIFFY_ERROR_HOST,
                         "cannot make a ring: %m; disks use plain reads and writes unless sysctl "
                         "kernel.io_uring_disabled is 0");
    close(ring);
    return good(finding, "disks use a restricted ring");
}

static bool check_cgroup(jiffy_error *finding)
{
    char path[PATH_MAX];
    int parent = cgroup_find_parent(&(struct cgroup_limits){1, 1, 1}, path, finding);
    if (parent < 0)
        return false;
    close(parent);
    error_set(finding, JIFFY_OK, "limits on memory, CPU and tasks are set below %s", path);
    return true;
}

/* With no rules and no guest, so nothing is sent anywhere. */
static bool check_network(jiffy_error *finding)
{
    static const struct net_settings settings = {.connections_max = 1};
    struct network network;
    network_init(&network);
    int link = network_start(&network, &(struct network_request){&settings, "", 0, -1}, finding);
    bool started = link >= 0 && network_await(&network, MONITOR_PATIENCE_MS, finding);
    io_close(&link);
    network_release(&network);
    return started && good(finding, "both helpers start in their jails");
}

static bool check_importer(jiffy_error *finding)
{
    struct store_stage stage;
    bool works = store_begin(&stage, finding) &&
                 importer_run(&stage, "", TRIAL_VOLUME_SIZE, &(jiffy_import_options){0}, finding);
    store_discard(&stage);
    return works && good(finding, "images and volumes can be made");
}

/*
 * Until Linux 6.12, KVM moves a thread into each new VM's cgroup, and waits milliseconds for a lock
 * to do so. favordynmods spares it the wait, and nx_huge_pages=never the thread.
 */
static bool check_starting(jiffy_error *finding)
{
    struct utsname system;
    char mitigation[16], mounts[16 << 10];
    io_read_text(AT_FDCWD, "/sys/module/kvm/parameters/nx_huge_pages", mitigation,
                 sizeof(mitigation));
    io_read_text(AT_FDCWD, "/proc/self/mounts", mounts, sizeof(mounts));
    if (uname(&system) < 0 || strverscmp(system.release, "6.12") >= 0 ||
        strcmp(mitigation, "never\n") == 0 || strstr(mounts, ",favordynmods"))
        return good(finding, "a new VM waits for no lock on cgroups");
    return error_set(finding, JIFFY_ERROR_HOST,
                     "on Linux %s each new VM waits some milliseconds for a lock on cgroups; use "
                     "6.12 or later, or run: sudo mount -o remount,favordynmods /sys/fs/cgroup",
                     system.release);
}

static bool check_guest(jiffy_error *finding)
{
    char path[PATH_MAX];
    return paths_helper(path, "vmlinux", finding) && paths_helper(path, "initrd", finding) &&
           paths_helper(path, "default.ext4", finding) &&
           good(finding, "the default kernel, the agent and the default image are installed");
}

static bool check_state(jiffy_error *finding)
{
    char path[PATH_MAX];
    int fd = store_make_scratch_file(finding);
    if (fd < 0)
        return false;
    close(fd);
    return paths_state(path, "", finding) && good(finding, path);
}

/* A cached snapshot would show only that the host could boot once, so this makes its own. */
static bool check_running(jiffy_error *finding)
{
    uint64_t began = clock_now();
    jiffy_snapshot *snapshot = prepare_unstored(
        &JIFFY_OPTIONS(jiffy_snapshot_options, .memory_size = TRIAL_MEMORY_SIZE), finding);
    uint64_t saved = clock_now();
    jiffy_sandbox *clone = snapshot ? jiffy_sandbox_start(snapshot, NULL, finding) : NULL;
    jiffy_result *result = clone ? jiffy_sandbox_run(clone, &sandbox_default_call, finding) : NULL;
    bool ran = result && (result->exit_code == 0 ||
                          error_set(finding, JIFFY_ERROR_GUEST,
                                    "/bin/true ended with status %d in a clone of the default "
                                    "image; jiffy image rm default brings back the installed one",
                                    result->exit_code));
    if (ran)
        error_set(finding, JIFFY_OK,
                  "a guest booted and was saved in %.1f s, and its clone ran a command in %.0f ms",
                  (double)(saved - began) / 1e6, (double)(clock_now() - saved) / 1e3);
    jiffy_result_free(result);
    jiffy_sandbox_close(clone);
    jiffy_snapshot_close(snapshot);
    return ran;
}

bool jiffy_doctor(void (*report)(void *context, const jiffy_check *check), void *context)
{
    static const struct {
        const char *name;
        bool (*run)(jiffy_error *finding);
        jiffy_verdict if_failed;
    } checks[] = {
        {"kvm", check_kvm, JIFFY_VERDICT_BROKEN},
        {"jail", check_jail, JIFFY_VERDICT_BROKEN},
        {"guest", check_guest, JIFFY_VERDICT_BROKEN},
        {"state", check_state, JIFFY_VERDICT_BROKEN},
        {"userfaultfd", check_userfaultfd, JIFFY_VERDICT_LIMITED},
        {"network", check_network, JIFFY_VERDICT_LIMITED},
        {"importer", check_importer, JIFFY_VERDICT_LIMITED},
        {"cgroup", check_cgroup, JIFFY_VERDICT_LIMITED},
        {"io_uring", check_io_uring, JIFFY_VERDICT_LIMITED},
        {"starting", check_starting, JIFFY_VERDICT_LIMITED},
        {"run", check_running, JIFFY_VERDICT_BROKEN},
    };
    bool usable = true;
    for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++) {
        jiffy_error finding = {0};
        jiffy_verdict verdict = checks[i].run(&finding) ? JIFFY_VERDICT_GOOD : checks[i].if_failed;
        usable &= verdict != JIFFY_VERDICT_BROKEN;
        report(context, &(jiffy_check){checks[i].name, verdict, finding.message});
    }
    return usable;
}
