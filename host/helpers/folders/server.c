/* Serves the relay's requests. Reads guest-controlled bytes. */
#include "host/helpers/folders/server.h"

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "common/io.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/naming.h"
#include "host/helpers/folders/news.h"
#include "host/helpers/folders/quota.h"
#include "host/helpers/folders/reading.h"
#include "host/helpers/folders/repositories.h"
#include "host/helpers/folders/writing.h"

/* What an operation works on. */
#define ON_PATH 1u
#define ON_HANDLE 2u

static void (*report_ready)(int error_number);
static bool is_writable, has_announced;

static bool take_ready(struct call *call)
{
    report_ready((int)call->request.flags);
    return true;
}

static bool take_news(struct call *call)
{
    has_announced = false;
    return news_hand_out(call);
}

static const struct operation {
    call_function *function;
    unsigned subjects;
} operations[] = {
    [SHARE_READY] = {take_ready},
    [SHARE_NEWS] = {take_news},
    [SHARE_WATCH] = {news_watch, ON_PATH},
    [SHARE_UNWATCH] = {news_unwatch},
    [SHARE_STATUS] = {reading_status, ON_PATH | ON_HANDLE},
    [SHARE_LIST] = {reading_list, ON_PATH},
    [SHARE_READ] = {reading_read, ON_PATH | ON_HANDLE},
    [SHARE_READLINK] = {reading_readlink, ON_PATH},
    [SHARE_SPACE] = {reading_space},
    [SHARE_OPEN] = {writing_open, ON_PATH},
    [SHARE_CLOSE] = {writing_close, ON_HANDLE},
    [SHARE_WRITE] = {writing_write, ON_HANDLE},
    [SHARE_CHANGE] = {writing_change, ON_PATH | ON_HANDLE},
    [SHARE_SYNC] = {writing_sync, ON_PATH | ON_HANDLE},
    [SHARE_MAKE] = {naming_make, ON_PATH},
    [SHARE_SYMLINK] = {naming_symlink, ON_PATH},
    [SHARE_LINK] = {naming_link, ON_PATH},
    [SHARE_RENAME] = {naming_rename, ON_PATH},
    [SHARE_REMOVE] = {naming_remove, ON_PATH},
};

void server_init(int folder, const struct folder_start *start, void (*ready)(int error_number))
{
    place_root = folder;
    report_ready = ready;
    is_writable = start->mount.mode == SHARE_WRITABLE;
    has_announced = false;
    quota_init(start->quota);
    repositories_init(!start->is_unguarded);
}

static bool find_subject(struct call *call, unsigned subjects)
{
    if (subjects == ON_HANDLE || ((subjects & ON_HANDLE) && call->request.handle != 0))
        return (call->fd = handles_find(call->request.handle)) >= 0;
    return !(subjects & ON_PATH) || place_find(&call->place, call->path);
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The guest knows what it has changed itself, and would only drop good caches on hearing of it. */
static bool change(struct call *call, call_function *function)
{
    errno = EROFS;
    if (!is_writable)
        return false;
    news_gather(NULL, NULL);
    bool is_done = function(call);
    int error_number = errno;
    bool has_source =
        call->request.operation == SHARE_RENAME || call->request.operation == SHARE_LINK;
    if (is_done && call->request.operation != SHARE_SYNC)
        news_gather(last_name(call->path), has_source ? last_name(call->other) : NULL);
    errno = error_number;
    return is_done;
}

static bool carry_out(struct call *call)
{
    uint32_t number = call->request.operation;
    errno = ENOSYS;
    if (number >= sizeof(operations) / sizeof(*operations) || !operations[number].function ||
        !find_subject(call, operations[number].subjects))
        return false;
    call_function *function = operations[number].function;
    return number >= SHARE_OPEN ? change(call, function) : function(call);
}

static bool receive_path(int connection, char path[SHARE_PATH_SIZE], size_t size)
{
    path[size] = '\0';
    return io_receive(connection, path, size, CLOCK_NEVER);
}

enum server_outcome server_answer(int connection)
{
    static struct call call;
    const struct share_request *request = &call.request;
    if (!io_receive(connection, &call.request, sizeof(*request), CLOCK_NEVER))
        return SERVER_HUNG_UP;
    if (request->path_size >= SHARE_PATH_SIZE || request->other_size >= SHARE_PATH_SIZE ||
        request->data_size > SHARE_DATA_MAX)
        return SERVER_GARBLED;
    if (!receive_path(connection, call.path, request->path_size) ||
        !receive_path(connection, call.other, request->other_size) ||
        !io_receive(connection, call.data, request->data_size, CLOCK_NEVER))
        return SERVER_HUNG_UP;

    call.fd = call.place.parent = -1;
    call.reply = (struct share_reply){0};
    if (!carry_out(&call))
        call.reply = (struct share_reply){.error_number = errno ? errno : EIO};
    place_leave(&call.place);
    _Static_assert(offsetof(struct call, data) == offsetof(struct call, reply) + sizeof(call.reply),
                   "a reply and its data go out as one");
    const char *answer = (const char *)&call + offsetof(struct call, reply);
    return io_send(connection, answer, sizeof(call.reply) + call.reply.data_size, CLOCK_NEVER)
               ? SERVER_GOING_ON
               : SERVER_HUNG_UP;
}

void server_announce_news(int connection)
{
    static const struct share_reply announcement = {.has_news = true};
    if (!has_announced && news_is_waiting())
        has_announced = io_send(connection, &announcement, sizeof(announcement), CLOCK_NEVER);
}

bool server_has_announced_news(void)
{
    return has_announced;
}
