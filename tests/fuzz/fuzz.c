/* libFuzzer's entry point, and the tools of fuzz.h. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GUARD_SIZE 4096

static const uint8_t *next, *end;

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

size_t fuzz_left(void)
{
    return (size_t)(end - next);
}

void fuzz_bytes(void *bytes, size_t size)
{
    size_t taken = size < fuzz_left() ? size : fuzz_left();
    memset(mempcpy(bytes, next, taken), 0, size - taken);
    next += taken;
}

uint64_t fuzz_number(size_t size)
{
    uint64_t number = 0;
    fuzz_bytes(&number, size);
    return number;
}

unsigned fuzz_below(unsigned limit)
{
    return next < end ? *next++ % limit : 0;
}

void *fuzz_copy(size_t size)
{
    void *copy = malloc(size);
    EXPECT(copy);
    fuzz_bytes(copy, size);
    return copy;
}

int fuzz_file(const void *bytes, size_t size)
{
    int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    EXPECT(write(fd, bytes, size) == (ssize_t)size);
    return fd;
}

uint8_t *fuzz_map(size_t size)
{
    uint8_t *whole = mmap(NULL, size + 2 * GUARD_SIZE, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(whole != MAP_FAILED && mprotect(whole + GUARD_SIZE, size, PROT_READ | PROT_WRITE) == 0);
    return whole + GUARD_SIZE;
}

void fuzz_unmap(uint8_t *bytes, size_t size)
{
    munmap(bytes - GUARD_SIZE, size + 2 * GUARD_SIZE);
}

void fuzz_check_error(const jiffy_error *error)
{
    size_t length = strnlen(error->message, sizeof(error->message));
    EXPECT(error->code != JIFFY_OK && strcmp(jiffy_code_name(error->code), "unknown") != 0);
    EXPECT(length > 0 && length < sizeof(error->message));
    for (size_t i = 0; i < length; i++)
        EXPECT((uint8_t)error->message[i] >= ' ' && error->message[i] != '\x7f');
}

static int lowest_free_descriptor(void)
{
    int fd = fcntl(STDERR_FILENO, F_DUPFD, 0);
    close(fd);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static bool has_run; /* the first run may open what the others share */
    if (!has_run)
        signal(SIGPIPE, SIG_IGN);
    int before = lowest_free_descriptor();
    next = bytes;
    end = bytes + size;
    fuzz_one();
    EXPECT(!has_run || lowest_free_descriptor() == before);
    has_run = true;
    return 0;
}
