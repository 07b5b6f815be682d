/* What the host's kernel can tell about a monitor. */
#include "tests/bench/observe.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/bench/contender.h"

#define TRACING "/sys/kernel/tracing"
#define INSTANCE TRACING "/instances/jiffy-bench" /* so that no other tracing is disturbed */

static void write_text(const char *path, const char *text)
{
    int fd = (int)contender_check(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC), path);
    contender_check(write(fd, text, strlen(text)), path);
    close(fd);
}

static FILE *open_text(const char *path)
{
    FILE *file = fopen(path, "re");
    contender_check(file ? 0 : -1, path);
    return file;
}

static void mount_tracing(void)
{
    if (access(TRACING "/events", F_OK) == 0)
        return;
    contender_check(unshare(CLONE_NEWNS) | mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) |
                        mount("tracefs", TRACING, "tracefs", 0, NULL),
                    "mount tracefs");
}

static void remove_instance(void)
{
    rmdir(INSTANCE);
}

void observe_arm_entry(void)
{
    static bool is_set_up;
    if (!is_set_up) {
        mount_tracing();
        mkdir(INSTANCE, 0700);
        atexit(remove_instance);
        write_text(INSTANCE "/buffer_size_kb", "4");
        write_text(INSTANCE "/options/overwrite", "0");
        write_text(INSTANCE "/trace_clock", "mono");
        write_text(INSTANCE "/events/kvm/kvm_entry/enable", "1");
    }
    is_set_up = true;
    write_text(INSTANCE "/trace", "");
}

uint64_t observe_first_entry(void)
{
    char line[512], *mark = NULL;
    FILE *trace = open_text(INSTANCE "/trace");
    while (!mark && fgets(line, sizeof(line), trace))
        mark = strstr(line, ": kvm_entry:");
    fclose(trace);
    contender_check(mark ? 0 : -1, "find an entry into a guest");
    return (uint64_t)(strtod(memrchr(line, ' ', (size_t)(mark - line)), NULL) * 1e6 + 0.5);
}

/* Sums the numbers that follow the label, from the start of a line. */
static uint64_t read_figure(const char *path, const char *label)
{
    char line[256];
    uint64_t sum = 0;
    FILE *file = open_text(path);
    while (fgets(line, sizeof(line), file))
        if (strncmp(line, label, strlen(label)) == 0)
            sum += strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return sum;
}

int observe_open_counter(const char *event, const char *filter)
{
    char path[256];
    mount_tracing();
    snprintf(path, sizeof(path), TRACING "/events/%s/id", event);
    struct perf_event_attr attributes = {PERF_TYPE_TRACEPOINT, sizeof(attributes),
                                         read_figure(path, ""), .inherit = 1};
    int counter = (int)contender_check(
        syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC), event);
    contender_check(filter ? ioctl(counter, PERF_EVENT_IOC_SET_FILTER, filter) : 0, event);
    return counter;
}

uint64_t observe_read_counter(int counter)
{
    uint64_t count;
    contender_check(read(counter, &count, sizeof(count)), "read a counter");
    return count;
}

/* Firecracker maps the guest's memory from a file of that name, and Jiffy keeps it out of dumps. */
uint64_t observe_private_memory(pid_t monitor)
{
    char line[512];
    snprintf(line, sizeof(line), "/proc/%d/smaps", monitor);
    FILE *maps = open_text(line);
    uint64_t total = 0, anonymous = 0;
    for (bool is_guests = false; fgets(line, sizeof(line), maps);) {
        is_guests |= strstr(line, "/memory") != NULL;
        if (strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0)
            anonymous = strtoull(line + strlen("Anonymous:"), NULL, 10);
        if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
            total += is_guests || strstr(line, " dd") ? 0 : anonymous;
            is_guests = false;
        }
    }
    fclose(maps);
    return total;
}

/* Free pages on each processor's own list are not in MemFree, and can be tens of MiB. */
uint64_t observe_used_memory(void)
{
    return read_figure("/proc/meminfo", "MemTotal:") - read_figure("/proc/meminfo", "MemFree:") -
           4 * read_figure("/proc/zoneinfo", "              count:");
}

double observe_busy_time(void)
{
    char line[64] = "", *idle;
    FILE *file = open_text("/proc/uptime");
    contender_check(fgets(line, sizeof(line), file) ? fclose(file) : -1, "read the idle time");
    contender_check(strtod(line, &idle) > 0 ? 0 : -1, "read the idle time");
    return (double)clock_now() / 1e6 * (double)sysconf(_SC_NPROCESSORS_ONLN) - strtod(idle, NULL);
}

void observe_drop_caches(void)
{
    sync();
    write_text("/proc/sys/vm/drop_caches", "1");
}
