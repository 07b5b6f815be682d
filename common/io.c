/* Reads and writes that go on until they are done. Carries guest-controlled bytes. */
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/message.h"

bool io_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count == 0)
            errno = ENODATA;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool io_read_text(int folder, const char *name, char *text, size_t capacity)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    ssize_t count = fd >= 0 ? 1 : -1;
    while (count > 0 && size + 1 < capacity &&
           (count = read(fd, text + size, capacity - 1 - size)) > 0)
        size += (size_t)count;
    text[count < 0 ? 0 : size] = '\0';
    io_close(&fd);
    return count >= 0;
}

bool io_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

/* Call it after a call has failed. True if that call is worth another try. */
static bool await(int fd, short events, uint64_t deadline)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    if (poll(&(struct pollfd){fd, events, 0}, 1, clock_ms_until(deadline)) != 0)
        return true;
    errno = ETIMEDOUT;
    return false;
}

bool io_receive(int socket, void *bytes, size_t size, uint64_t deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t count;
        while ((count = recv(socket, (char *)bytes + done, size - done, MSG_DONTWAIT)) < 0)
            if (!await(socket, POLLIN, deadline))
                return false;
        if (count == 0) {
            errno = EPIPE;
            return false;
        }
        done += (size_t)count;
    }
    return true;
}

bool io_send(int socket, const void *bytes, size_t size, uint64_t deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t count;
        while ((count = send(socket, (const char *)bytes + done, size - done,
                             MSG_DONTWAIT | MSG_NOSIGNAL)) < 0)
            if (!await(socket, POLLOUT, deadline))
                return false;
        done += (size_t)count;
    }
    return true;
}

bool io_send_message(int socket, const void *message, size_t size, const int *fds, size_t fd_count,
                     uint64_t deadline)
{
    struct iovec whole = {(void *)message, size};
    while (message_send(socket, &whole, 1, fds, fd_count, MSG_DONTWAIT) < 0)
        if (!await(socket, POLLOUT, deadline))
            return false;
    return true;
}

ssize_t io_receive_message(int socket, void *message, size_t capacity, int *fds, size_t fd_count,
                           uint64_t deadline)
{
    struct iovec whole = {message, capacity};
    ssize_t size;
    /* A peer that left unread messages behind shows as a reset, once, before its own last ones. */
    while ((size = message_receive(socket, &whole, 1, fds, fd_count, MSG_DONTWAIT)) < 0)
        if (errno != ECONNRESET && !await(socket, POLLIN, deadline))
            return -1;
    return size;
}

const char *io_path(char path[IO_PATH_SIZE], int fd, const char *name)
{
    snprintf(path, IO_PATH_SIZE, "/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
    return path;
}

void io_close(int *fd)
{
    int error_number = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = error_number;
}

void io_unlock(int *fd)
{
    int error_number = errno;
    if (*fd >= 0)
        flock(*fd, LOCK_UN);
    errno = error_number;
    io_close(fd);
}
