/* What the tests of the public interface share. They clone the snapshot in $TEST_SNAPSHOT. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "sdk/include/jiffy.h"

#define SHELL(script, ...)                                                                         \
    (&JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("sh", "-c", script), __VA_ARGS__))

/* For the first thread only. */
extern jiffy_error error;
extern jiffy_snapshot *snapshot;

#define assert_done(call)                                                                          \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s", error.message);                                                         \
    } while (0)

#define assert_refused(call, expected_code, phrase)                                                \
    do {                                                                                           \
        assert_false(call);                                                                        \
        if (error.code != (expected_code) || !strstr(error.message, phrase))                       \
            fail_msg("%s: %s", jiffy_code_name(error.code), error.message);                        \
    } while (0)

int open_snapshot(void **state);
int close_snapshot(void **state);

void assert_prints(jiffy_sandbox *sandbox, const char *script, const char *expected);
bool becomes_readable(int fd, int timeout_ms);

/* What this process holds. */
struct holdings {
    long descriptors, threads, children, resident_kib;
};
/* A closed sandbox's monitor may outlast it, but not its snapshot's handle, which this renews. */
void await_teardowns(void);

struct holdings count_holdings(void);
void assert_same_holdings(struct holdings before);
