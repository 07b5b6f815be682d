/* Copies trees into and out of a sandbox, as files or as tar streams. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/files/guard.h"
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

static bool mirrors(const struct transfer *transfer)
{
    return transfer->options.flags & JIFFY_COPY_DELETE;
}

bool jiffy_copy_in(jiffy_sandbox *sandbox, const char *source, const char *destination,
                   const jiffy_copy_options *options, jiffy_error *error)
{
    struct transfer transfer;
    /* The guest learns nothing of the host's folders. */
    bool is_complete = transfer_prepare(&transfer, TRANSFER_IN, options) &&
                       transfer_begin(&transfer, sandbox,
                                      JIFFY_STRINGS(mirrors(&transfer) ? "mirror" : "receive",
                                                    last_name(source), destination)) &&
                       tree_send(&transfer.stream, source);
    return transfer_finish(&transfer, is_complete, error);
}

/* For a single file, whose name is the caller's choice. jiffy-receive looks at those in a folder.
 */
static void note_if_guarded(struct transfer *transfer, const char *source, const char *destination)
{
    char inside[PATH_MAX], path[PATH_MAX];
    struct stat file;
    snprintf(inside, sizeof(inside), "%s/%s", destination, last_name(source));
    if (!(realpath(inside, path) || realpath(destination, path)) || stat(path, &file) < 0 ||
        !S_ISREG(file.st_mode))
        return;
    enum guard_zone zone = guard_classify(path, NULL);
    if (zone == GUARD_SETTINGS || zone == GUARD_REPOSITORY)
        tree_note(&transfer->stream.guarded, path);
}

bool jiffy_copy_out(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *options, jiffy_error *error)
{
    struct transfer transfer;
    bool is_prepared = transfer_prepare(&transfer, TRANSFER_OUT, options);
    struct tree_rules rules = transfer_rules(&transfer);
    /* An empty pattern has an agent refuse that would never say whether a folder is whole. */
    const char *const *arguments = JIFFY_STRINGS("send", source, rules.mirrors ? "" : NULL);
    bool is_complete =
        is_prepared && transfer_begin(&transfer, sandbox, arguments) &&
        tree_receive(&transfer.stream, source, destination, &rules, converter_fill_folder);
    if (is_complete && !*transfer.stream.guarded.text)
        note_if_guarded(&transfer, source, destination);
    return transfer_finish(&transfer, is_complete, error);
}

static bool prepare_for_tar(struct transfer *transfer, enum transfer_direction direction,
                            const jiffy_copy_options *options)
{
    return transfer_prepare(transfer, direction, options) &&
           (!mirrors(transfer) || error_set(&transfer->error, JIFFY_ERROR_INVALID,
                                            "--delete is for folders, and not for a tar stream"));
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
    struct transfer transfer;
    bool is_prepared = prepare_for_tar(&transfer, TRANSFER_IN, options);
    bool is_exact = transfer.options.flags & JIFFY_COPY_EXACT;
    char mode[24];
    snprintf(mode, sizeof(mode), "%o", (unsigned)(transfer.options.mode & ALLPERMS));
    const char *const *arguments =
        is_exact || transfer.options.mode
            ? JIFFY_STRINGS("place", mode, is_exact ? "keep" : "give", destination)
            : JIFFY_STRINGS("receive", ".", destination);
    bool is_complete = is_prepared && transfer_begin(&transfer, sandbox, arguments) &&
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
    bool has_begun = prepare_for_tar(&transfer, TRANSFER_OUT, options) &&
                     transfer_begin(&transfer, sandbox, arguments);
    start.size_max = transfer.options.size_limit;
    start.keeps_set_id = transfer.options.flags & JIFFY_COPY_EXACT;
    return transfer_finish(&transfer, has_begun && converter_pack(&transfer, &start, fd), error);
}
