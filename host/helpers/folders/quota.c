/* Bounds what a guest adds to the folder. */
#include "host/helpers/folders/quota.h"

#include <errno.h>

static uint64_t limit, used;

void quota_init(uint64_t most)
{
    limit = most;
    used = 0;
}

uint64_t quota_room(void)
{
    return used < limit ? limit - used : 0;
}

bool quota_admits(uint64_t size)
{
    errno = EDQUOT;
    return size <= quota_room();
}

/* Never below zero, since a file of the host's may share its blocks and free none. */
void quota_count(int64_t size)
{
    used = size < 0 && (uint64_t)-size > used ? 0 : used + (uint64_t)size;
}

int64_t quota_size_of(const struct stat *file)
{
    return S_ISREG(file->st_mode) ? file->st_blocks * S_BLKSIZE : 0;
}
