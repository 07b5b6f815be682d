/*
 * Runs in the tests' guests: counts, and writes each count to the disk behind the page cache's
 * back, nearly always with a write outstanding. Once /stop exists, it checks the disk and reports
 * to /report.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLOTS 8
#define WORDS 8192

static _Alignas(4096) uint64_t blocks[SLOTS][WORDS], stored[SLOTS][WORDS];

static void need(long succeeded, const char *action)
{
    if (!succeeded)
        err(EXIT_FAILURE, "cannot %s", action);
}

static void submit(aio_context_t context, int fd, uint64_t count)
{
    uint64_t *block = blocks[count % SLOTS];
    for (size_t i = 0; i < WORDS; i++)
        block[i] = count * WORDS + i;
    struct iocb request = {
        .aio_lio_opcode = IOCB_CMD_PWRITE,
        .aio_fildes = (uint32_t)fd,
        .aio_buf = (uintptr_t)block,
        .aio_nbytes = sizeof(*blocks),
        .aio_offset = (int64_t)(count % SLOTS * sizeof(*blocks)),
    };
    need(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1, "submit a write");
}

static void collect(aio_context_t context)
{
    struct io_event event;
    need(TEMP_FAILURE_RETRY(syscall(SYS_io_getevents, context, 1, 1, &event, NULL)) == 1 &&
             event.res == sizeof(*blocks),
         "finish a write");
}

int main(void)
{
    aio_context_t context = 0;
    int fd = open("/counted", O_RDWR | O_CREAT | O_DIRECT, 0644);
    need(fd >= 0 && write(fd, blocks, sizeof(blocks)) == sizeof(blocks), "make the file");
    need(syscall(SYS_io_setup, SLOTS, &context) == 0, "set up asynchronous writes");

    uint64_t count = 0, wrong = 0, random;
    for (; count < SLOTS || access("/stop", F_OK) < 0; count++) {
        submit(context, fd, count);
        usleep(50000);
        collect(context);
    }
    need(pread(fd, stored, sizeof(stored), 0) == sizeof(stored), "read the file");
    for (uint64_t last = count - SLOTS; last < count; last++)
        for (size_t i = 0; i < WORDS; i++)
            wrong += stored[last % SLOTS][i] != last * WORDS + i;

    need(getrandom(&random, sizeof(random), 0) == sizeof(random), "draw");
    FILE *report = fopen("/report", "w");
    need(report &&
             fprintf(report, "%" PRIu64 " %" PRIu64 " %" PRIx64 "\n", count, wrong, random) > 0 &&
             fclose(report) == 0,
         "report");
    return EXIT_SUCCESS;
}
