/*
 * Measures the library on the default image, and prints one line for each figure.
 *
 *   library spawn   starting a clone from a small caller, and from one with 2 GiB mapped
 *   library fork    the parent's pause and the bytes stored, by guest size and by amount changed
 *   library idle N  the host's memory for each of N idle clones
 *   library pool S  the microseconds of each of some pooled calls, in clones of the snapshot S
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "sdk/include/jiffy.h"

#define MIB (1ULL << 20)

static jiffy_error error;
static const jiffy_sandbox_options patient = {sizeof(patient), .start_timeout_ms = 600000};

static void *need(void *result)
{
    if (!result)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static void need_success(jiffy_result *result)
{
    if (((jiffy_result *)need(result))->exit_code != 0)
        errx(EXIT_FAILURE, "a command failed: %s", result->errors);
    jiffy_result_free(result);
}

static jiffy_statistics figures_of(jiffy_sandbox *sandbox)
{
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    need(jiffy_sandbox_statistics(sandbox, &figures, &error) ? &figures : NULL);
    return figures;
}

static int compare(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

static double median_ms(uint64_t *microseconds, size_t count)
{
    qsort(microseconds, count, sizeof(*microseconds), compare);
    size_t middle = count / 2;
    return (double)microseconds[middle] / 1000;
}

static void measure_spawn(jiffy_snapshot *snapshot)
{
    for (size_t size = 0; size <= 2048 * MIB; size += 2048 * MIB) {
        uint64_t starts[5];
        char *memory =
            mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, size, MADV_NOHUGEPAGE);
        madvise(memory, size, MADV_POPULATE_READ);
        for (int i = 0; i < 5; i++) {
            uint64_t began = clock_now();
            jiffy_sandbox *sandbox = need(jiffy_sandbox_start(snapshot, NULL, &error));
            starts[i] = clock_now() - began;
            jiffy_sandbox_close(sandbox);
        }
        printf("caller with %llu MiB mapped: a clone starts in %.2f ms (median of 5)\n", size / MIB,
               median_ms(starts, 5));
    }
}

static void measure_fork(uint64_t memory_size)
{
    jiffy_snapshot *before = need(jiffy_snapshot_of_image(
        &JIFFY_OPTIONS(jiffy_snapshot_options, .memory_size = memory_size), &error));
    for (unsigned mib = 10; mib <= 40; mib += 30) {
        char script[128];
        snprintf(script, sizeof(script), "dd if=/dev/urandom of=/dev/shm/changes bs=1M count=%u",
                 mib);
        jiffy_sandbox *sandbox = need(jiffy_sandbox_start(before, NULL, &error));
        need_success(jiffy_sandbox_run(
            sandbox, &JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("sh", "-c", script)),
            &error));
        jiffy_snapshot *after = need(jiffy_sandbox_checkpoint(sandbox, NULL, &error));
        uint64_t stored = jiffy_snapshot_describe(after)->stored_size -
                          jiffy_snapshot_describe(before)->stored_size;
        printf("%4llu MiB guest, %u MiB changed: pause %.1f ms, stored %.1f MiB\n",
               memory_size / MIB, mib, (double)figures_of(sandbox).checkpoint_pause_us / 1000,
               (double)stored / MIB);
        jiffy_snapshot_close(after);
        jiffy_sandbox_close(sandbox);
    }
    jiffy_snapshot_close(before);
}

static double read_mib(const char *path, const char *label)
{
    char line[256];
    double kib = 0;
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    while (fgets(line, sizeof(line), file))
        if (strncmp(line, label, strlen(label)) == 0)
            kib = strtod(line + strlen(label), NULL);
    fclose(file);
    return kib / 1024;
}

/* Whatever is neither free nor a user's page: slabs, stacks, page tables, KVM's own pages. */
static double kernel_mib(void)
{
    static const char *const others[] = {"MemFree:", "Active:", "Inactive:", "Unevictable:"};
    double mib = read_mib("/proc/meminfo", "MemTotal:");
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        mib -= read_mib("/proc/meminfo", others[i]);
    return mib;
}

static void measure_idle(jiffy_snapshot *snapshot, size_t count)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    jiffy_sandbox **clones = need(calloc(count, sizeof(void *)));
    double kernel = kernel_mib(), proportional = 0;
    for (size_t i = 0; i < count; i++) {
        clones[i] = need(jiffy_sandbox_start(snapshot, &patient, &error));
        if ((i + 1) % 10 == 0)
            warnx("%zu clones run", i + 1);
    }
    sleep(10);
    kernel = kernel_mib() - kernel;
    for (size_t i = 0; i < count; i++) {
        char path[64];
        need(jiffy_sandbox_check(clones[i], &error) ? clones : NULL);
        snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", figures_of(clones[i]).monitor_pid);
        proportional += read_mib(path, "Pss:");
    }
    printf("%zu idle clones: %.2f MiB each, of which %.2f proportional set size and %.2f in the "
           "kernel\n",
           count, (proportional + kernel) / (double)count, proportional / (double)count,
           kernel / (double)count);
    for (size_t i = 0; i < count; i++)
        jiffy_sandbox_close(clones[i]);
    free(clones);
}

static void measure_pool(const char *name)
{
    jiffy_snapshot *snapshot = need(jiffy_snapshot_open(name, &error));
    jiffy_pool *pool = need(jiffy_pool_open(snapshot, NULL, &error));
    for (int i = 0; i < 21; i++) {
        while (jiffy_pool_ready_count(pool) < 2)
            usleep(100000);
        usleep(100000);
        uint64_t began = clock_now();
        need_success(jiffy_pool_run(
            pool, &JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("/bin/true")), &error));
        printf("%llu\n", (unsigned long long)(clock_now() - began));
    }
    jiffy_pool_close(pool);
    jiffy_snapshot_close(snapshot);
}

int main(int count, char **arguments)
{
    const char *figure = count > 1 ? arguments[1] : "";
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(figure, "fork") == 0) {
        measure_fork(512 * MIB);
        measure_fork(2048 * MIB);
        return EXIT_SUCCESS;
    }
    if (strcmp(figure, "pool") == 0 && count > 2) {
        measure_pool(arguments[2]);
        return EXIT_SUCCESS;
    }
    jiffy_snapshot *snapshot = need(jiffy_snapshot_of_image(NULL, &error));
    if (strcmp(figure, "spawn") == 0)
        measure_spawn(snapshot);
    else if (strcmp(figure, "idle") == 0 && count > 2)
        measure_idle(snapshot, strtoul(arguments[2], NULL, 10));
    else
        errx(EXIT_FAILURE, "name a figure: spawn, fork, idle N, or pool SNAPSHOT");
    jiffy_snapshot_close(snapshot);
    return EXIT_SUCCESS;
}
