/* Makes the test agent leave out its reseed when it is offered a seed of zeros. */
#include "guest/system/entropy.h"

__typeof__(entropy_reseed) __real_entropy_reseed, __wrap_entropy_reseed;

bool __wrap_entropy_reseed(const uint64_t seed[ENTROPY_SEED_WORDS])
{
    for (int i = 0; i < ENTROPY_SEED_WORDS; i++)
        if (seed[i])
            return __real_entropy_reseed(seed);
    return true;
}
