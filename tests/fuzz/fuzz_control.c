/* Both ends of the control protocol: requests, reports, and the streams of a save. */
#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/io.h"
#include "host/library/vm/capture.h"
#include "jailer/handshake.h"
#include "snapshot/stream.h"
#include "tests/fuzz/fuzz.h"
#include "vmm/control.h"
#include "vmm/report.h"

#define PAGES 600 /* of memory, and of the disk */

static jmp_buf monitor_ended;

void report_unless(int done, const char *action)
{
    EXPECT(action);
    if (!done)
        longjmp(monitor_ended, 1);
}

/* jailer/handshake.c reads only what libjiffy has sent. */
void handshake_receive(const char *name, void *start, size_t size, int *files, size_t file_count)
{
    (void)name, (void)files, (void)file_count;
    fuzz_bytes(start, size);
}

/* Of about the right size. */
static void send_message(int socket, size_t size, size_t fd_count)
{
    int fds[CONTROL_FILE_COUNT];
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = STDERR_FILENO;
    size = CHOOSE(size, size, size, size + 1, size - 1, 1);
    void *message = fuzz_copy(size);
    EXPECT(io_send_message(socket, message, size, fds, fd_count, 0));
    free(message);
}

static void be_monitor(void)
{
    int ends[2], files[CONTROL_FILE_COUNT];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 && dup2(ends[0], JAILED_SOCKET) == 0);
    send_message(ends[1], sizeof(struct control_request), fuzz_below(3));
    if (setjmp(monitor_ended) == 0) {
        struct control_start start;
        control_receive_request(&(struct control_request){0});
        control_receive_start(&start, files);
        EXPECT(start.cpu_count - 1 < CONTROL_CPUS_MAX && start.memory_size <= CONTROL_MEMORY_MAX);
        EXPECT(strlen(start.cmdline) < sizeof(start.cmdline));
    }
    closefrom(ends[0]);
}

static void read_report(void)
{
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    struct monitor *monitor = malloc(sizeof(*monitor));
    *monitor = (struct monitor){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .jailed = {.process.pidfd = -1, .socket = ends[0], .is_confined = true},
        .cgroup = {-1, -1},
    };
    network_init(&monitor->network);
    roster_init(&monitor->place);
    unsigned choices = fuzz_below(4);
    bool wants_console = choices & 1;
    monitor->has_run = choices & 2;
    size_t fd_count = fuzz_below(3);
    send_message(ends[1], fuzz_left() + CHOOSE(2, CONTROL_TEXT_SIZE), fd_count);

    jiffy_error error = {0};
    char console[CONTROL_TEXT_SIZE];
    if (!(wants_console ? monitor_explain(monitor, "stalled", &error)
                        : monitor_ask(monitor, CONTROL_STATUS, 0, 1000, NULL, &error)))
        fuzz_check_error(&error);
    EXPECT(error.code != JIFFY_ERROR_JAIL);
    EXPECT(monitor_console(monitor, console) <= sizeof(console));
    monitor_release(monitor);
    free(monitor);
    close(ends[1]);
}

/* In place of a monitor's stream. Each page is one byte of the input. */
__typeof__(monitor_stream) __wrap_monitor_stream;
bool __wrap_monitor_stream(struct monitor *monitor, enum control_request_type type,
                           bool (*receive)(void *context, int stream, jiffy_error *error),
                           void *context, jiffy_error *error)
{
    int ends[2];
    (void)monitor, (void)type;
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    for (bool has_room = true; has_room && fuzz_left() > 0;) {
        uint8_t page[SNAPSHOT_PAGE_SIZE] = {0};
        struct stream_record record = {fuzz_below(STREAM_END + 2)};
        record.first = (uint32_t)fuzz_number(CHOOSE(1, 2, 4));
        record.count = (uint32_t)fuzz_number(CHOOSE(1, 1, 4));
        has_room = write(ends[1], &record, sizeof(record)) == sizeof(record);
        for (uint32_t i = 0; has_room && record.kind <= STREAM_DISK && i < record.count; i++) {
            page[0] = (uint8_t)fuzz_below(2);
            has_room = write(ends[1], page, sizeof(page)) == sizeof(page);
        }
        size_t size = record.count % sizeof(page);
        if (record.kind == STREAM_STATE)
            has_room = has_room && write(ends[1], page, size) == (ssize_t)size;
    }
    close(ends[1]);
    bool received = receive(context, ends[0], error);
    close(ends[0]);
    return received;
}

/* Whatever is accepted must make a snapshot that opens, and whose pages are whole. */
static void read_save(void)
{
    jiffy_error error = {0};
    struct draft draft;
    jiffy_snapshot *snapshot = NULL;
    EXPECT(draft_begin(&draft, STORE_SNAPSHOT, "fuzz", NULL, NULL));
    draft.header.page_count[SNAPSHOT_MEMORY] = draft.header.page_count[SNAPSHOT_DISK] = PAGES;
    draft.header.cpu_count = 1;
    if (capture_changes(NULL, &draft, &error))
        EXPECT((snapshot = draft_write_manifest(&draft, NULL)) &&
               jiffy_snapshot_verify(snapshot, NULL));
    else
        fuzz_check_error(&error);
    draft_discard(&draft);
    jiffy_snapshot_close(snapshot);
}

static void read_working_set(void)
{
    jiffy_error error = {0};
    uint64_t *touched = calloc(bitmap_words(PAGES), sizeof(uint64_t));
    uint64_t *written = fuzz_below(2) ? calloc(bitmap_words(PAGES), sizeof(uint64_t)) : NULL;
    if (!capture_working_set(NULL, PAGES, touched, written, &error))
        fuzz_check_error(&error);
    free(touched);
    free(written);
}

void fuzz_one(void)
{
    static void (*const parts[])(void) = {be_monitor, read_report, read_save, read_working_set};
    parts[fuzz_below(COUNT(parts))]();
}
