/* Rekeys the kernel's random number generator. */
#include "guest/system/entropy.h"

#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>

static int generator;

bool entropy_init(void)
{
    generator = open("/dev/urandom", O_RDWR | O_CLOEXEC);
    return generator >= 0;
}

bool entropy_reseed(const uint64_t seed[ENTROPY_SEED_WORDS])
{
    struct {
        int bits, size; /* as in struct rand_pool_info */
        uint64_t seed[ENTROPY_SEED_WORDS];
    } input = {.bits = sizeof(input.seed) * 8, .size = sizeof(input.seed)};
    memcpy(input.seed, seed, sizeof(input.seed));

    /* Adding only fills the input pool. Without the second call, the old key stays in use. */
    bool rekeyed =
        ioctl(generator, RNDADDENTROPY, &input) == 0 && ioctl(generator, RNDRESEEDCRNG) == 0;
    explicit_bzero(&input, sizeof(input));
    return rekeyed;
}
