/* Sends the records of a save. */
#include "snapshot/stream.h"

#include <unistd.h>

static bool send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const uint8_t *)data + done, size - done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool stream_send(int fd, struct stream_record record, const void *data, size_t size)
{
    return send_all(fd, &record, sizeof(record)) && send_all(fd, data, size);
}
