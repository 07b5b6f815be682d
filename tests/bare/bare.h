/* Runs the bare-metal guest in the real, jailed monitor. A step that fails, fails the test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/buffer.h"
#include "host/library/store/stored.h"
#include "host/library/vm/monitor.h"
#include "snapshot/restore.h"
#include "tests/bare/protocol.h"

#define BARE_PATIENCE_MS 20000

#define TEST(name) static void name(void **unused __attribute__((unused)))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

struct bare {
    struct monitor monitor;
    int console;
    uint64_t memory_size;
    const jiffy_snapshot *base;
};

const char *bare_kernel(void);

void bare_boot(struct bare *bare, uint64_t memory_size);

/* Leaves the machine paused. Skips the test if the mode needs a /dev/userfaultfd that is barred. */
void bare_restore(struct bare *bare, const jiffy_snapshot *snapshot, enum restore_mode mode);
void bare_resume(struct bare *bare);

/* The snapshot has no name. Its last extent is to be served, and the others mapped. */
jiffy_snapshot *bare_save(struct bare *bare);
jiffy_snapshot *bare_save_forged(struct bare *bare, void (*forge)(struct buffer *state));
void bare_stop(struct bare *bare);

/* Waits for the machine to end of itself, and gives the reason. */
void bare_await_ending(struct bare *bare, jiffy_error *why);

void bare_send(int console, enum bare_command command, uint64_t address, uint64_t value);
uint64_t bare_ask(int console, enum bare_command command, uint64_t address, uint64_t value);
