/*
 * A guest's requests to jiffy-folders, without its jail. Nothing outside the folder may change, nor
 * the settings of the repository in it, nor anything at all if it is read-only.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"
#include "host/helpers/folders/configuration.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/server.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

#define QUOTA (256 << 10)
#define SETTING "[core]\n"

static struct buffer stream;

__typeof__(io_receive) __wrap_io_receive;
bool __wrap_io_receive(int socket, void *bytes, size_t size, uint64_t deadline)
{
    (void)socket, (void)deadline;
    if (size > buffer_size(&stream))
        return false;
    if (size > 0)
        memcpy(bytes, buffer_front(&stream), size);
    buffer_consume(&stream, size);
    return true;
}

__typeof__(io_send) __wrap_io_send;
bool __wrap_io_send(int socket, const void *bytes, size_t size, uint64_t deadline)
{
    const struct share_reply *reply = bytes;
    (void)socket, (void)deadline;
    EXPECT(size == sizeof(*reply) + reply->data_size && reply->data_size <= SHARE_DATA_MAX);
    return true;
}

/* Mostly of names that mean something, so that requests meet each other's files. */
static uint16_t make_path(char *path)
{
    static const char *const names[] = {"a",    "b",       "..",     ".",           "",
                                        ".git", "hooks",   "config", "config.lock", "x.sample",
                                        "bait", "modules", ".GIT"};
    char *end = path;
    for (unsigned i = 0, depth = fuzz_below(5); i < depth; i++) {
        unsigned choice = fuzz_below(COUNT(names) + 1);
        end = stpcpy(end, i > 0 ? "/" : "");
        if (choice < COUNT(names)) {
            end = stpcpy(end, names[choice]);
        } else {
            fuzz_bytes(end, 3);
            end += 3;
        }
    }
    return (uint16_t)(end - path);
}

static void make_request(void)
{
    char path[128], other[128], data[256];
    struct share_request request = {.operation = fuzz_below(SHARE_REMOVE + 2)};
    request.flags = fuzz_below(16);
    request.mode = (uint32_t)CHOOSE(S_IFDIR | 07777, S_IFDIR | 0700, S_IFIFO, S_IFCHR, 06755, 0600);
    request.handle = fuzz_below(4);
    request.offset = CHOOSE(0, 1, 5000, 1 << 20, INT64_MAX, UINT64_MAX);
    request.length = CHOOSE(0, 1, 5000, 1 << 20, INT64_MAX, UINT64_MAX);
    request.path_size = make_path(path);
    request.other_size = make_path(other);
    request.data_size = request.operation == SHARE_WRITE ? fuzz_below(sizeof(data)) : 0;
    fuzz_bytes(data, request.data_size);
    EXPECT(buffer_append(&stream, &request, sizeof(request)) &&
           buffer_append(&stream, path, request.path_size) &&
           buffer_append(&stream, other, request.other_size) &&
           buffer_append(&stream, data, request.data_size));
}

static void ignore_readiness(int error_number)
{
    (void)error_number;
}

static void expect_same(int folder, const char *path, const struct stat *before)
{
    struct stat now;
    EXPECT(fstatat(folder, path, &now, AT_SYMLINK_NOFOLLOW) == 0 && now.st_ino == before->st_ino &&
           now.st_mode == before->st_mode && now.st_size == before->st_size &&
           now.st_nlink == before->st_nlink);
}

static void serve_requests(int folder, bool is_writable)
{
    struct stat top, hooks, configuration;
    EXPECT(mkdirat(folder, ".git", 0700) == 0 && mkdirat(folder, ".git/hooks", 0700) == 0);
    int fd = openat(folder, ".git/config", O_WRONLY | O_CREAT, 0600);
    EXPECT(io_write_at(fd, SETTING, strlen(SETTING), 0) && fstat(fd, &configuration) == 0);
    close(fd);
    EXPECT(fstatat(folder, ".git/hooks", &hooks, 0) == 0 && fstat(folder, &top) == 0);

    struct folder_start start = {{is_writable ? SHARE_WRITABLE : SHARE_READ_ONLY}, false, QUOTA};
    server_init(folder, &start, ignore_readiness);
    while (fuzz_left() > 0) {
        make_request();
        EXPECT(server_answer(-1) == SERVER_GOING_ON);
    }
    handles_close_all();

    if (!is_writable)
        expect_same(folder, ".", &top);
    EXPECT(chmod("scratch/inside", S_IRWXU) == 0);
    expect_same(folder, ".git/config", &configuration);
    expect_same(folder, ".git/hooks", &hooks);
    EXPECT(unlinkat(folder, ".git/hooks", AT_REMOVEDIR) == 0);
}

static void judge_configuration(void)
{
    char text[512] = "";
    size_t size = fuzz_left() < sizeof(text) ? fuzz_left() : sizeof(text) - 1;
    fuzz_bytes(text, size);
    if (configuration_is_harmless(text, size))
        EXPECT(!strstr(text, "\n\tfsmonitor") && !strchr(text, '\\'));
}

void fuzz_one(void)
{
    unsigned choice = fuzz_below(8);
    if (choice == 0) {
        judge_configuration();
        return;
    }
    scratch_begin();
    int folder = open("scratch/inside", O_PATH | O_DIRECTORY);
    serve_requests(folder, choice > 1);
    close(folder);
    buffer_free(&stream);
    scratch_end();
}
