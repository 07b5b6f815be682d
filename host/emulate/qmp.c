/* The few requests that jiffy-emulate makes of QEMU, in its machine protocol. */
#include "host/emulate/qmp.h"

#include <jansson.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/message.h"

#define POLL_INTERVAL_US 5000
#define RESUME_ATTEMPTS 400

/* With `file` attached, unless that is -1. */
static bool send_request(int socket, const char *request, int file)
{
    struct iovec text = {(char *)request, strlen(request)};
    return message_send(socket, &text, 1, &file, file >= 0, 0) == (ssize_t)text.iov_len;
}

/* The answer to a request, without the greeting and the events that precede it. NULL on failure. */
static json_t *ask(int socket, const char *request, int file)
{
    if (!send_request(socket, request, file))
        return NULL;
    for (json_t *reply; (reply = json_loadfd(socket, JSON_DISABLE_EOF_CHECK, NULL));) {
        json_t *answer = json_incref(json_object_get(reply, "return"));
        bool refused = json_object_get(reply, "error") != NULL;
        json_decref(reply);
        if (answer || refused)
            return answer;
    }
    return NULL;
}

static bool order(int socket, const char *request, int file)
{
    json_t *answer = ask(socket, request, file);
    bool obeyed = answer != NULL;
    json_decref(answer);
    return obeyed;
}

/* Repeats a query until its status is `good` or `bad`. */
static bool await_status(int socket, const char *query, const char *good, const char *bad)
{
    for (json_t *answer; (answer = ask(socket, query, -1)); usleep(POLL_INTERVAL_US)) {
        const char *status = json_string_value(json_object_get(answer, "status"));
        bool is_good = status && strcmp(status, good) == 0;
        bool is_bad = !status || strcmp(status, bad) == 0;
        json_decref(answer);
        if (is_good || is_bad)
            return is_good;
    }
    return false;
}

/* QEMU's parser takes single quotes too. */

bool qmp_greet(int socket)
{
    return order(socket, "{'execute': 'qmp_capabilities'}", -1);
}

bool qmp_save(int socket, int file)
{
    return order(socket, "{'execute': 'stop'}", -1) &&
           order(socket, "{'execute': 'getfd', 'arguments': {'fdname': 'saved'}}", file) &&
           order(socket,
                 "{'execute': 'migrate-set-parameters',"
                 " 'arguments': {'max-bandwidth': 100000000000}}",
                 -1) &&
           order(socket, "{'execute': 'migrate', 'arguments': {'uri': 'fd:saved'}}", -1) &&
           await_status(socket, "{'execute': 'query-migrate'}", "completed", "failed");
}

bool qmp_await_loaded(int socket)
{
    return await_status(socket, "{'execute': 'query-status'}", "paused", "running");
}

bool qmp_resume(int socket)
{
    /* Just after saving, QEMU refuses for a moment. */
    for (int attempt = 0; attempt < RESUME_ATTEMPTS; attempt++, usleep(POLL_INTERVAL_US))
        if (order(socket, "{'execute': 'cont'}", -1))
            return true;
    return false;
}

bool qmp_tell(int socket, const char *command)
{
    char request[256];
    snprintf(request, sizeof(request),
             "{'execute': 'human-monitor-command', 'arguments': {'command-line': '%s'}}", command);
    json_t *answer = ask(socket, request, -1);
    bool is_silent = json_is_string(answer) && json_string_length(answer) == 0;
    json_decref(answer);
    return is_silent;
}
