/* The latest output that had no reader. */
#include "guest/server/log.h"

#include <stdint.h>

#include "common/wire/agent.h"

static char ring[AGENT_LOG_SIZE];
static uint64_t total;

void log_append(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ring[total++ % sizeof(ring)] = bytes[i];
}

void log_print(FILE *stream)
{
    size_t end = total % sizeof(ring);
    if (total >= sizeof(ring))
        fwrite(ring + end, 1, sizeof(ring) - end, stream);
    fwrite(ring, 1, end, stream);
}
