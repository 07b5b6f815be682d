/* File operations that run like commands. common/wire/agent.h lists them. */
#include "guest/server/builtin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/certificates.h"
#include "common/wire/agent.h"
#include "guest/overlay/changes.h"
#include "guest/server/loopback.h"
#include "guest/server/pour.h"
#include "guest/server/volume.h"
#include "guest/server/watch.h"

#define OPEN_FOLDERS_MAX 64

static bool move_in(void *context, void *bytes, size_t size)
{
    (void)context;
    return fread(bytes, 1, size, stdin) == size;
}

static bool move_out(void *context, void *bytes, size_t size)
{
    (void)context;
    return fwrite(bytes, 1, size, stdout) == size;
}

/* Any other failure shows when the path is used. This one would show as "no such file". */
static bool make_parents(const char *path, const struct user *owner, struct tree_stream *stream)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    bool names_folder = path[0] && path[strlen(path) - 1] == '/';
    return user_make_folders(names_folder ? path : dirname(copy), owner) ||
           (errno != EACCES && errno != EROFS && errno != ENOSPC) ||
           tree_fail(stream, "make the folders for", path);
}

static bool pour(int source, int sink)
{
    return pour_up_to(source, sink, UINT64_MAX);
}

static uint64_t number_of(const char *text)
{
    return strtoull(text, NULL, 10);
}

static bool read_file(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    int fd = open(operands[0], O_RDONLY);
    return (fd >= 0 && pour(fd, STDOUT_FILENO)) || tree_fail(stream, "read", operands[0]);
}

static bool read_range(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    int fd = open(operands[0], O_RDONLY | O_NONBLOCK);
    return (fd >= 0 && lseek(fd, (off_t)number_of(operands[1]), SEEK_SET) >= 0 &&
            pour_up_to(fd, STDOUT_FILENO, number_of(operands[2]))) ||
           tree_fail(stream, "read", operands[0]);
}

static bool put_file(char **operands, const struct user *owner, struct tree_stream *stream,
                     int flags)
{
    mode_t mode = (mode_t)strtoul(operands[1], NULL, 8);
    if (!make_parents(operands[0], owner, stream))
        return false;
    bool is_new = access(operands[0], F_OK) < 0;
    int fd = open(operands[0], O_WRONLY | O_CREAT | flags, 0644);
    return (fd >= 0 && (!is_new || fchown(fd, owner->uid, owner->gid) == 0) &&
            (mode == 0 || fchmod(fd, mode) == 0) && pour(STDIN_FILENO, fd) && close(fd) == 0) ||
           tree_fail(stream, "write", operands[0]);
}

static bool write_file(char **operands, const struct user *owner, struct tree_stream *stream)
{
    return put_file(operands, owner, stream, O_TRUNC);
}

static bool append_file(char **operands, const struct user *owner, struct tree_stream *stream)
{
    return put_file(operands, owner, stream, O_APPEND);
}

static bool make_folder(char **operands, const struct user *owner, struct tree_stream *stream)
{
    const char *path = operands[0];
    mode_t mode = (mode_t)strtoul(operands[1], NULL, 8);
    char *parent = dirname(strdupa(path));
    user_make_folders(parent, owner);
    return (mkdir(path, 0755) == 0 && chown(path, owner->uid, owner->gid) == 0 &&
            (mode == 0 || chmod(path, mode) == 0)) ||
           tree_fail(stream, "make the folder", path);
}

static bool rename_file(char **operands, const struct user *owner, struct tree_stream *stream)
{
    struct stat file;
    if (lstat(operands[0], &file) == 0 && !make_parents(operands[1], owner, stream))
        return false;
    return rename(operands[0], operands[1]) == 0 || tree_fail(stream, "rename", operands[0]);
}

static bool resolve_path(char **operands, const struct user *owner, struct tree_stream *stream)
{
    char path[PATH_MAX];
    (void)owner;
    return (realpath(operands[0], path) && fputs(path, stdout) >= 0) ||
           tree_fail(stream, "resolve", operands[0]);
}

static bool print_entry(int folder, const char *path, const char *name)
{
    struct stat file;
    if (fstatat(folder, path, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    struct tree_entry entry = tree_describe(&file, name);
    return move_out(NULL, &entry, sizeof(entry)) && move_out(NULL, (void *)name, entry.name_size);
}

static bool stat_file(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    return print_entry(AT_FDCWD, operands[0], "") || tree_fail(stream, "find", operands[0]);
}

static bool list_folder(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    struct dirent **children;
    int folder = open(operands[0], O_RDONLY | O_DIRECTORY);
    int count = folder < 0 ? -1 : scandirat(folder, ".", &children, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = children[i]->d_name;
        if (tree_name_is_plain(name, strlen(name)) && !print_entry(folder, name, name) &&
            errno == EACCES) /* one that has just gone is left out */
            return tree_fail(stream, "list", operands[0]);
    }
    return count >= 0 || tree_fail(stream, "list", operands[0]);
}

static int remove_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static bool remove_tree(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    return nftw(operands[0], remove_one, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
           tree_fail(stream, "remove", operands[0]);
}

/* The host has made sure that they fit. */
static void prepare_sending(struct tree_stream *stream, char **patterns)
{
    static struct tree_patterns excluded;
    tree_patterns_take(&excluded, (const char *const *)patterns);
    stream->excluded = &excluded;
    stream->move = move_out;
}

static bool send_tree(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    prepare_sending(stream, &operands[1]);
    bool is_sent = tree_send(stream, operands[0]);
    fputs(stream->vanished.text, stderr);
    return is_sent;
}

static bool list_changes(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    prepare_sending(stream, &operands[3]);
    return changes_list(operands, stream);
}

static bool send_changes(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)owner;
    prepare_sending(stream, &operands[3]);
    return changes_send(operands, stream);
}

static bool take_tree(char **operands, const struct user *owner, struct tree_stream *stream,
                      bool mirrors)
{
    struct tree_rules rules = {UINT64_MAX, ALLPERMS, owner->uid, owner->gid, true, mirrors};
    tree_patterns_take(&rules.excluded, (const char *const *)&operands[2]);
    stream->move = move_in;
    return make_parents(operands[1], owner, stream) &&
           tree_receive(stream, operands[0], operands[1], &rules, tree_fill);
}

static bool receive_tree(char **operands, const struct user *owner, struct tree_stream *stream)
{
    return take_tree(operands, owner, stream, false);
}

static bool mirror_tree(char **operands, const struct user *owner, struct tree_stream *stream)
{
    return take_tree(operands, owner, stream, true);
}

static bool write_certificates(char **operands, const struct user *owner,
                               struct tree_stream *stream)
{
    static const char *const bundles[] = {CERTIFICATE_BUNDLES};
    (void)owner;
    int own = -1;
    for (size_t i = 0; own < 0 && i < sizeof(bundles) / sizeof(*bundles); i++)
        own = open(bundles[i], O_RDONLY);
    if (own < 0)
        return tree_fail(stream, "find certificates in", bundles[0]);
    if (!make_parents(operands[0], &(struct user){0}, stream))
        return false;
    int fd = open(operands[0], O_WRONLY | O_CREAT | O_TRUNC, 0644);
    return (fd >= 0 && pour(own, fd) && pour(STDIN_FILENO, fd) && close(fd) == 0) ||
           tree_fail(stream, "write", operands[0]);
}

/* A folder's contents, with the entries' own owners if the second operand says so. */
static bool place_tree(char **operands, const struct user *owner, struct tree_stream *stream)
{
    struct tree_rules rules = {UINT64_MAX, ALLPERMS, owner->uid, owner->gid, true};
    rules.mode = (mode_t)strtoul(operands[0], NULL, 8);
    rules.keeps_owners = strcmp(operands[1], "keep") == 0;
    tree_patterns_take(&rules.excluded, (const char *const *)&operands[3]);
    stream->move = move_in;
    user_make_folders(operands[2], owner);
    return tree_receive(stream, ".", operands[2], &rules, tree_fill);
}

static bool do_nothing(char **operands, const struct user *owner, struct tree_stream *stream)
{
    (void)operands, (void)owner, (void)stream;
    return true;
}

bool builtin_run(char **arguments, const struct user *owner, struct tree_stream *stream)
{
    static const struct {
        const char *name;
        size_t operand_count;
        bool (*run)(char **operands, const struct user *owner, struct tree_stream *stream);
        bool takes_patterns; /* after its operands */
    } builtins[] = {
        {"read", 1, read_file},
        {"write", 2, write_file},
        {"stat", 1, stat_file},
        {"list", 1, list_folder},
        {"remove", 1, remove_tree},
        {"send", 1, send_tree, true},
        {"receive", 2, receive_tree, true},
        {"mirror", 2, mirror_tree, true},
        {"changes", 3, list_changes, true},
        {"send-changes", 3, send_changes, true},
        {"trust", 1, write_certificates},
        {"read", 3, read_range},
        {"append", 2, append_file},
        {"mkdir", 2, make_folder},
        {"rename", 2, rename_file},
        {"resolve", 1, resolve_path},
        {"watch", 2, watch_folder},
        {"place", 3, place_tree, true},
        {"defaults", 0, do_nothing},
        {"connect", 1, loopback_connect},
        {"mount", 3, volume_mount},
        {"unmount", 2, volume_unmount},
        {"sync", 0, volume_sync},
        {"seal", 0, volume_seal},
    };
    if (strcmp(arguments[0], AGENT_AS_USER) == 0 && arguments[1]) {
        if (!user_become(owner))
            return tree_fail(stream, "become the user", owner->name);
        arguments++;
    }
    size_t count = 0;
    while (arguments[count + 1])
        count++;
    for (size_t i = 0; i < sizeof(builtins) / sizeof(*builtins); i++)
        if (strcmp(arguments[0], builtins[i].name) == 0 &&
            (count == builtins[i].operand_count ||
             (count > builtins[i].operand_count && builtins[i].takes_patterns)))
            return builtins[i].run(arguments + 1, owner, stream) && fflush(stdout) == 0;
    errno = ENOSYS;
    return tree_fail(stream, "run the agent's", arguments[0]);
}
