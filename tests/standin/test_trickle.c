/* A monitor that trickles its save, on a clock that runs a hundred times too fast. */
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "host/library/vm/capture.h"
#include "snapshot/stream.h"
#include "tests/standin/scratch.h"

#define HASTE 100
#define PAGES 2048
#define PAUSE_US 5000 /* after each page, which makes 8 KB/s */

static unsigned pages_sent;

__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = __real_clock_gettime(clock, now);
    *now =
        clock_timespec(((uint64_t)now->tv_sec * 1000000 + (uint64_t)now->tv_nsec / 1000) * HASTE);
    return status;
}

static void *trickle(void *argument)
{
    static const uint8_t page[SNAPSHOT_PAGE_SIZE];
    int stream = *(const int *)argument;
    struct stream_record record = {STREAM_MEMORY, 0, PAGES};
    send(stream, &record, sizeof(record), MSG_NOSIGNAL);
    for (; pages_sent < PAGES && send(stream, page, sizeof(page), MSG_NOSIGNAL) > 0; pages_sent++)
        usleep(PAUSE_US);
    close(stream);
    return NULL;
}

__typeof__(monitor_stream) __wrap_monitor_stream;
bool __wrap_monitor_stream(struct monitor *monitor, enum control_request_type type,
                           bool (*receive)(void *context, int stream, jiffy_error *error),
                           void *context, jiffy_error *error)
{
    int ends[2];
    pthread_t sender;
    (void)monitor, (void)type;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(pthread_create(&sender, NULL, trickle, &ends[1]), 0);
    bool received = receive(context, ends[0], error);
    close(ends[0]);
    pthread_join(sender, NULL);
    return received;
}

static void a_save_that_comes_too_slowly_is_given_up(void **state)
{
    (void)state;
    jiffy_error error;
    struct draft draft;
    assert_true(draft_begin(&draft, STORE_SNAPSHOT, "slow", NULL, &error));
    draft.header.page_count[SNAPSHOT_MEMORY] = PAGES;
    uint64_t began = clock_now();
    assert_false(capture_changes(NULL, &draft, &error));
    assert_true(clock_now() - began >= MONITOR_PATIENCE_MS * 1000ULL);
    assert_error(&error, JIFFY_ERROR_MONITOR, "broke off a save");
    assert_true(pages_sent < PAGES);
    draft_discard(&draft);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(a_save_that_comes_too_slowly_is_given_up)};
    return cmocka_run_group_tests_name("trickle", tests, NULL, NULL);
}
