/* What the tests of the public interface share. */
#include "tests/library/support.h"

#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

jiffy_error error;
jiffy_snapshot *snapshot;

int open_snapshot(void **state)
{
    (void)state;
    assert_done(snapshot = jiffy_snapshot_open(getenv("TEST_SNAPSHOT"), &error));
    return 0;
}

int close_snapshot(void **state)
{
    (void)state;
    jiffy_snapshot_close(snapshot);
    return 0;
}

void assert_prints(jiffy_sandbox *sandbox, const char *script, const char *expected)
{
    jiffy_result *result = jiffy_sandbox_run(sandbox, SHELL(script), &error);
    assert_string_equal(result ? result->errors : error.message, "");
    assert_string_equal(result ? result->output : "", expected);
    jiffy_result_free(result);
}

bool becomes_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static long count_matches(const char *pattern, long (*weigh)(const char *path))
{
    glob_t found = {0};
    long count = 0;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += weigh ? weigh(found.gl_pathv[i]) : 1;
    globfree(&found);
    return count;
}

static long count_words(const char *path)
{
    long count = 0;
    FILE *file = fopen(path, "r");
    for (int byte; file && (byte = fgetc(file)) != EOF;)
        count += byte == ' ';
    if (file)
        fclose(file);
    return count;
}

static long read_resident_kib(const char *path)
{
    char line[128];
    long kib = 0;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof(line), file))
        if (strncmp(line, "RssAnon:", strlen("RssAnon:")) == 0)
            kib = strtol(line + strlen("RssAnon:"), NULL, 10);
    if (file)
        fclose(file);
    return kib;
}

/* An open snapshot keeps some files for its clones. test_supplies.py bounds those. */
static long count_unless_supply(const char *path)
{
    char target[64] = "";
    return readlink(path, target, sizeof(target) - 1) > 0 && !strstr(target, "net:[") &&
           !strstr(target, "jiffy-hot-pages");
}

void await_teardowns(void)
{
    close_snapshot(NULL);
    open_snapshot(NULL);
}

struct holdings count_holdings(void)
{
    return (struct holdings){
        count_matches("/proc/self/fd/*", count_unless_supply),
        count_matches("/proc/self/task/*", NULL),
        count_matches("/proc/self/task/*/children", count_words),
        count_matches("/proc/self/status", read_resident_kib),
    };
}

void assert_same_holdings(struct holdings before)
{
    struct holdings now = count_holdings();
    assert_int_equal(now.descriptors, before.descriptors);
    assert_int_equal(now.threads, before.threads);
    assert_int_equal(now.children, before.children);
}
