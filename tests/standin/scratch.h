/* A temporary working folder for each test, and ways to fill and inspect it. */
#pragma once

#include <sys/stat.h>

#include "tests/standin/check.h"

/*
 * The test runs in a new folder, which is also JIFFY_HOME. Permissions apply to it even as root,
 * SIGPIPE is at its default, and it fails if it leaks a descriptor.
 */
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

void scratch_make_folder(const char *path);
void scratch_write(const char *path, const void *bytes, size_t size);
void scratch_write_text(const char *path, const char *text);

/* The caller frees the bytes, which are followed by a NUL. */
char *scratch_read(const char *path, size_t *size);
void scratch_assert_text(const char *path, const char *text);

/* Of a symbolic link itself. */
struct stat scratch_stat(const char *path);

/* The entries of a folder, hidden ones included. A missing folder has none. */
int scratch_count(const char *path);
