/* Runs a helper's work in this process, in place of host/helpers/report.c. */
#include "tests/fuzz/helper.h"

#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/helpers/report.h"
#include "tests/fuzz/fuzz.h"

#define BLOCKS_MAX (1 << 16)

static jmp_buf ending;

/* A helper leaves its memory to its exit, so here each block is noted until it is freed. */
static _Thread_local bool is_noting;
static const volatile void *blocks[BLOCKS_MAX];
static size_t block_count;

static void note_block(const volatile void *block, size_t size)
{
    (void)size;
    if (is_noting && block_count < BLOCKS_MAX)
        blocks[block_count++] = block;
}

static void forget_block(const volatile void *block)
{
    for (size_t i = block_count; is_noting && i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
    }
}

bool helper_run(void (*work)(void))
{
    static int is_hooked;
    is_hooked = is_hooked || __sanitizer_install_malloc_and_free_hooks(note_block, forget_block);
    int first_free = dup(STDERR_FILENO);
    volatile bool has_succeeded = false;
    is_noting = true;
    if (setjmp(ending) == 0) {
        work();
        has_succeeded = true;
    }
    helper_clean_up();
    is_noting = false;
    while (block_count > 0)
        free((void *)blocks[--block_count]);
    closefrom(first_free);
    return has_succeeded;
}

void report_failure(jiffy_code code, const char *format, ...)
{
    EXPECT(code != JIFFY_OK && *format);
    longjmp(ending, 1);
}

void report_unless(bool succeeded, const char *action)
{
    if (!succeeded)
        report_failure(JIFFY_ERROR_SYSTEM, "%s", action);
}

void *report_need(void *allocated)
{
    report_unless(allocated != NULL, "allocate");
    return allocated;
}

void report_send(const struct job_message *message)
{
    (void)message;
    EXPECT(!"only a source that is a folder makes it ask for something");
}

void report_step(uint64_t total, const char *format, ...)
{
    (void)total, (void)format;
}

void report_progress(uint64_t done)
{
    (void)done;
}
