/* A machine without KVM for the unit tests. */
#include "tests/unit/rig.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/bitmap.h"

#define PATIENCE_SECONDS 60

struct rig rig;
static uint64_t random_state;
static int first_descriptor;

static void need(int done, const char *action)
{
    if (!done && !rig.expects_ending)
        fail_msg("a device cannot %s", action);
    if (!done)
        rig.ending = errno;
}

static void set_interrupt(unsigned line, bool level)
{
    assert_int_equal(line, RIG_LINE);
    rig.edges += level && !rig.raised;
    rig.raised = level;
}

static void wake(void)
{
    rig.woken = true;
}

int rig_set_up(void **unused)
{
    (void)unused;
    alarm(PATIENCE_SECONDS); /* ends a test that hangs */
    first_descriptor = dup(STDERR_FILENO);
    random_state = 1;
    rig = (struct rig){
        .memory = {aligned_alloc(GUEST_PAGE_SIZE, RIG_MEMORY_SIZE), RIG_MEMORY_SIZE,
                   calloc(bitmap_words(RIG_MEMORY_SIZE / GUEST_PAGE_SIZE), sizeof(uint64_t))},
        .host = {&rig.memory, set_interrupt, wake, need},
        .free_address = GUEST_PAGE_SIZE,
    };
    if (!rig.memory.host || !rig.memory.dirty)
        return -1;
    memset(rig.memory.host, 0, RIG_MEMORY_SIZE);
    return 0;
}

int rig_tear_down(void **unused)
{
    (void)unused;
    free(rig.memory.host);
    free(rig.memory.dirty);
    closefrom(first_descriptor);
    return 0;
}

uint64_t rig_allocate(size_t size)
{
    uint64_t address = rig.free_address;
    rig.free_address += (size + GUEST_PAGE_SIZE - 1) / GUEST_PAGE_SIZE * GUEST_PAGE_SIZE;
    assert_true(rig.free_address <= RIG_MEMORY_SIZE);
    return address;
}

void *rig_at(uint64_t address)
{
    return rig.memory.host + address;
}

int rig_poll(struct device_watches *watches, int timeout_ms)
{
    int ready = poll(watches->polled, watches->count, timeout_ms);
    for (unsigned i = 0; i < watches->count; i++)
        *watches->results[i] = watches->polled[i].revents;
    return ready;
}

uint32_t rig_random(void)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL; /* Knuth's */
    return (uint32_t)(random_state >> 32);
}

void rig_fill(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rig_random();
}

int rig_file(const void *bytes, size_t size)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING);
    assert_int_equal(write(fd, bytes, size), size);
    return fd;
}

struct device_state rig_saving(void)
{
    static uint8_t bytes[1024];
    return (struct device_state){bytes, sizeof(bytes)};
}

struct device_state rig_loading(const struct device_state *saved)
{
    assert_false(saved->failed);
    return (struct device_state){saved->bytes, saved->position, .loading = true};
}
