/* The reseed device. Reads guest-controlled register accesses. */
#include "devices/reseed.h"

#include <time.h>

#define MAGIC 0x316465657379666aULL /* "jfyseed1" */
#define NANOSECONDS 1000000000

/* Described in docs/formats.md. */
struct registers {
    uint64_t magic, generation, acknowledged, time_ns;
    uint8_t seed[RESEED_SEED_SIZE];
    uint64_t link;
};

void reseed_offer(struct reseed *reseed, const uint8_t seed[RESEED_SEED_SIZE])
{
    reseed->acknowledged = reseed->generation++;
    memcpy(reseed->seed, seed, RESEED_SEED_SIZE);
}

bool reseed_is_acknowledged(const struct reseed *reseed)
{
    return reseed->acknowledged == reseed->generation;
}

static bool access_is_valid(uint64_t offset, unsigned size)
{
    return (size == 4 || size == 8) && offset % size == 0 && offset < sizeof(struct registers);
}

uint64_t reseed_read(const struct reseed *reseed, uint64_t offset, unsigned size)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct registers registers = {MAGIC, reseed->generation, reseed->acknowledged,
                                  (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec,
                                  .link = reseed->link};
    memcpy(registers.seed, reseed->seed, RESEED_SEED_SIZE);

    uint64_t value = 0;
    if (access_is_valid(offset, size))
        memcpy(&value, (const uint8_t *)&registers + offset, size);
    return value;
}

void reseed_write(struct reseed *reseed, uint64_t offset, unsigned size, uint64_t value)
{
    if (!access_is_valid(offset, size) || offset != offsetof(struct registers, acknowledged) ||
        value != reseed->generation)
        return;
    reseed->acknowledged = value;
    /* Whatever runs in the guest from now on must not learn what its kernel was keyed with. */
    memset(reseed->seed, 0, RESEED_SEED_SIZE);
    reseed->host->wake();
}

/* The seed is never saved, and a restore offers a new generation before the guest runs. */
void reseed_state(struct reseed *reseed, struct device_state *state)
{
    DEVICE_STATE(state, reseed->generation);
}
