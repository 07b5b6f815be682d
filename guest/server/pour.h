/* Moves bytes between two blocking descriptors. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <unistd.h>

#include "common/wire/agent.h"

/* Until the source ends, or `limit` bytes have passed. Sets errno if it fails. */
static inline bool pour_up_to(int source, int sink, uint64_t limit)
{
    static char data[AGENT_DATA_MAX];
    for (ssize_t count; limit > 0; limit -= (uint64_t)count) {
        if ((count = read(source, data, limit < sizeof(data) ? limit : sizeof(data))) <= 0)
            return count == 0;
        for (ssize_t done = 0, step; done < count; done += step)
            if ((step = write(sink, data + done, (size_t)(count - done))) < 0)
                return false;
    }
    return true;
}
