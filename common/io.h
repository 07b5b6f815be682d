/* Reads and writes that go on until they are done. Each sets errno if it fails. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/message.h"

bool io_read_at(int fd, void *bytes, size_t size, uint64_t offset);
bool io_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* As much of a small file as fits, with a NUL after it. Leaves "" if it fails. */
bool io_read_text(int folder, const char *name, char *text, size_t capacity);

/* On a stream socket. Each fails with ETIMEDOUT at a deadline from clock.h, EPIPE at its end. */
bool io_receive(int socket, void *bytes, size_t size, uint64_t deadline);
bool io_send(int socket, const void *bytes, size_t size, uint64_t deadline);

/* One message on a sequenced-packet socket, with descriptors, by a deadline from clock.h. */
bool io_send_message(int socket, const void *message, size_t size, const int *fds, size_t fd_count,
                     uint64_t deadline);

/*
 * Returns the size, or 0 at the end. Takes up to `fd_count` descriptors, and sets the rest to -1.
 */
ssize_t io_receive_message(int socket, void *message, size_t capacity, int *fds, size_t fd_count,
                           uint64_t deadline);

/* A short path to an open file, or with a `name`, to a file in an open folder. */
#define IO_PATH_SIZE 64
const char *io_path(char path[IO_PATH_SIZE], int fd, const char *name);

/* Closes the descriptor if it is open, sets it to -1, and keeps errno. */
void io_close(int *fd);

/* The same for a locked one. A child that the caller has forked would keep the lock otherwise. */
void io_unlock(int *fd);
