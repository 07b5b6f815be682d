/* Copies trees into and out of a sandbox, as files or as tar streams. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "host/library/copy/converter.h"

/* With any slashes that end the path. */
static const char *last_name(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end);
    return slash ? slash + 1 : path;
}

bool jiffy_copy_in(jiffy_sandbox *sandbox, const char *source, const char *destination,
                   const jiffy_copy_options *options, jiffy_error *error)
{
    /* The guest learns nothing of the host's folders. */
    const char *const *arguments = JIFFY_STRINGS("receive", last_name(source), destination);
    struct transfer transfer;
    bool is_complete = transfer_begin(&transfer, sandbox, TRANSFER_IN, arguments, options) &&
                       tree_send(&transfer.stream, source);
    return transfer_finish(&transfer, is_complete, error);
}

bool jiffy_copy_out(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *options, jiffy_error *error)
{
    const char *const *arguments = JIFFY_STRINGS("send", source);
    struct transfer transfer;
    bool has_begun = transfer_begin(&transfer, sandbox, TRANSFER_OUT, arguments, options);
    struct tree_rules rules = {transfer.options.size_limit, ACCESSPERMS, (uid_t)-1, (gid_t)-1};
    bool is_complete = has_begun && tree_receive(&transfer.stream, source, destination, &rules,
                                                 converter_fill_folder);
    return transfer_finish(&transfer, is_complete, error);
}

static bool check_descriptor(int fd, jiffy_error *error)
{
    return fcntl(fd, F_GETFD) >= 0 ||
           error_set(error, JIFFY_ERROR_INVALID, "the descriptor of the tar stream is not open");
}

bool jiffy_copy_in_tar(jiffy_sandbox *sandbox, int fd, const char *destination,
                       const jiffy_copy_options *options, jiffy_error *error)
{
    if (!check_descriptor(fd, error))
        return false;
    const char *const *arguments = JIFFY_STRINGS("receive", ".", destination);
    struct transfer transfer;
    bool is_complete = transfer_begin(&transfer, sandbox, TRANSFER_IN, arguments, options) &&
                       converter_extract(&transfer, fd);
    return transfer_finish(&transfer, is_complete, error);
}

bool jiffy_copy_out_tar(jiffy_sandbox *sandbox, const char *source, int fd,
                        const jiffy_copy_options *options, jiffy_error *error)
{
    if (!check_descriptor(fd, error))
        return false;
    struct tar_start start = {.packs = true, .name = "."};
    const char *name = last_name(source);
    size_t size = strcspn(name, "/");
    if (tree_name_is_plain(name, size))
        snprintf(start.name, sizeof(start.name), "%.*s", (int)size, name);

    const char *const *arguments = JIFFY_STRINGS("send", source);
    struct transfer transfer;
    bool has_begun = transfer_begin(&transfer, sandbox, TRANSFER_OUT, arguments, options);
    start.size_max = transfer.options.size_limit;
    return transfer_finish(&transfer, has_begun && converter_pack(&transfer, &start, fd), error);
}
