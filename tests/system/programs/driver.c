/* Does with a clone what the jiffy command cannot: runs several commands, and opens vsock ports. */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/library/sandbox/local.h"

#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

#define PORT 5000
#define EACH_WAY 16
#define CONNECTIONS (2 * EACH_WAY)
#define STREAM_SIZE (320 << 10) /* more than either side gives credit for */

static jiffy_error error;

static void need(const void *result)
{
    if (!result)
        errx(EXIT_FAILURE, "%s", error.message);
}

static void run_script(jiffy_sandbox *sandbox, const char *script, uint64_t timeout_ms)
{
    jiffy_command command = JIFFY_OPTIONS(jiffy_command, .timeout_ms = timeout_ms,
                                          .arguments = JIFFY_STRINGS("sh", "-c", script));
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, &error);
    need(result);
    fputs(result->output, stdout);
    jiffy_result_free(result);
}

/* The descendant leaves the command's session, loses its parent and holds none of its pipes. */
static void time_out_descendants(jiffy_sandbox *sandbox)
{
    run_script(sandbox,
               "mkfifo /up; (setsid sh -c 'echo $$ >/up; exec sleep 1000' >/dev/null 2>&1 &);"
               "read pid </up; echo $pid >/pid; echo before: $(kill -0 $pid && echo 1); sleep 1000",
               4000);
    run_script(sandbox,
               "read pid </pid; for try in 1 2 3 4 5; do kill -0 $pid || break; sleep 1; done;"
               "echo after: $(kill -0 $pid && echo 1 || echo 0)",
               0);
}

struct stream {
    const char *bytes;
    size_t sent, received;
};

/* False once the guest has echoed everything and closed its end. */
static bool exchange(struct pollfd *watch, struct stream *stream)
{
    static char echo[64 << 10];
    ssize_t count;
    if ((watch->revents & POLLOUT) &&
        (count = write(watch->fd, stream->bytes + stream->sent, STREAM_SIZE - stream->sent)) > 0 &&
        (stream->sent += (size_t)count) == STREAM_SIZE) {
        shutdown(watch->fd, SHUT_WR);
        watch->events = POLLIN;
    }
    if (!(watch->revents & ~POLLOUT))
        return true;
    count = read(watch->fd, echo, sizeof(echo));
    if (count == 0 && stream->received == STREAM_SIZE)
        return false;
    if (count <= 0 || (size_t)count > stream->sent - stream->received ||
        memcmp(echo, stream->bytes + stream->received, (size_t)count) != 0)
        errx(EXIT_FAILURE, "a connection went wrong after %zu bytes", stream->received);
    stream->received += (size_t)count;
    return true;
}

static void open_connections(jiffy_sandbox *sandbox, enum control_request_type type,
                             struct pollfd watches[EACH_WAY])
{
    for (int i = 0; i < EACH_WAY; i++) {
        watches[i].fd = monitor_connect(&((struct local *)sandbox)->monitor, type, PORT, &error);
        watches[i].events = POLLIN | POLLOUT;
        if (watches[i].fd < 0)
            errx(EXIT_FAILURE, "%s", error.message);
    }
}

static void echo_through_vsock(jiffy_sandbox *sandbox)
{
    static char bytes[STREAM_SIZE + CONNECTIONS];
    struct pollfd watches[CONNECTIONS];
    struct stream streams[CONNECTIONS];
    arc4random_buf(bytes, sizeof(bytes));
    for (int i = 0; i < CONNECTIONS; i++)
        streams[i] = (struct stream){bytes + i};

    open_connections(sandbox, CONTROL_LISTEN, watches);
    jiffy_command command =
        JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("probe", "echo", TEXT_OF(PORT),
                                                                TEXT_OF(EACH_WAY)));
    jiffy_process *probe = jiffy_sandbox_spawn(sandbox, &command, &error);
    need(probe);
    const jiffy_event *event;
    do
        need(event = jiffy_process_next(probe, -1, &error));
    while (event->type == JIFFY_EVENT_STARTED);
    if (event->type != JIFFY_EVENT_OUTPUT)
        errx(EXIT_FAILURE, "the guest did not get ready: %.*s", (int)event->size, event->data);
    open_connections(sandbox, CONTROL_CONNECT, watches + EACH_WAY);

    for (int left = CONNECTIONS; left > 0;) {
        poll(watches, CONNECTIONS, -1);
        for (int i = 0; i < CONNECTIONS; i++) {
            if (!exchange(&watches[i], &streams[i])) {
                close(watches[i].fd);
                watches[i].fd = -1;
                left--;
            }
        }
    }
    jiffy_process_close(probe);
    printf("%d connections echoed %d bytes each\n", CONNECTIONS, STREAM_SIZE);
}

int main(int count, char **words)
{
    if (count != 3)
        errx(EXIT_FAILURE, "usage: driver SNAPSHOT vsock|descendants");
    jiffy_snapshot *snapshot = jiffy_snapshot_open(words[1], &error);
    need(snapshot);
    jiffy_sandbox *sandbox = jiffy_sandbox_start(snapshot, NULL, &error);
    need(sandbox);
    if (strcmp(words[2], "vsock") == 0)
        echo_through_vsock(sandbox);
    else
        time_out_descendants(sandbox);
    jiffy_sandbox_close(sandbox);
    jiffy_snapshot_close(snapshot);
    return EXIT_SUCCESS;
}
