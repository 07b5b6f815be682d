/* The files of a container image. Their names and contents are untrusted. */
#include "host/helpers/import/bundle.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/wire/jailed.h"
#include "host/helpers/import/digest.h"
#include "host/helpers/report.h"

#define JSON_SIZE_MAX (4 << 20) /* what registries take for a manifest */

/* The folder is outside the jail. Returns a descriptor, or -1 if there is no such file. */
static int ask_caller(enum job_kind kind, const char *path)
{
    struct job_message request = {kind};
    char byte;
    int fd;
    snprintf(request.text, sizeof(request.text), "%s", path);
    report_send(&request);
    report_unless(message_receive(JAILED_SOCKET, &(struct iovec){&byte, 1}, 1, &fd, 1, 0) > 0,
                  "hear its caller");
    return fd;
}

int bundle_walk_folder(void)
{
    return ask_caller(JOB_WALK, "");
}

static bool find(const struct bundle *bundle, const char *path, struct span *span)
{
    struct node node = {0};
    struct stat file = {0};
    if (!bundle->is_folder) {
        bool found = tree_find(&bundle->archive, path, &node);
        *span = node.contents;
        return found && S_ISREG(node.mode);
    }
    int fd = ask_caller(JOB_OPEN, path);
    if (fd < 0)
        return false;
    report_unless(fstat(fd, &file) == 0, "open a file of the image");
    *span = (struct span){fd, 0, (uint64_t)file.st_size};
    return true;
}

void bundle_release(const struct bundle *bundle, struct span span)
{
    if (bundle->is_folder)
        close(span.fd);
}

bool bundle_has(const struct bundle *bundle, const char *path)
{
    struct span span;
    if (!find(bundle, path, &span))
        return false;
    bundle_release(bundle, span);
    return true;
}

struct span bundle_open(const struct bundle *bundle, const char *path)
{
    struct span span;
    if (!path || !find(bundle, path, &span))
        report_failure(JIFFY_ERROR_DAMAGED, "its file '%.200s' is missing; get the image again",
                       path ? path : "");
    return span;
}

struct span bundle_open_blob(const struct bundle *bundle, json_t *descriptor, const char *part)
{
    char path[PATH_MAX];
    const char *digest = digest_begin(bundle_text(descriptor, "digest")).expected;
    snprintf(path, sizeof(path), "blobs/%s", digest);
    *strchr(path, ':') = '/';
    struct span span = bundle_open(bundle, path);
    json_int_t size = json_integer_value(json_object_get(descriptor, "size"));
    if (span.size != (uint64_t)size)
        report_failure(JIFFY_ERROR_DAMAGED,
                       "%s is truncated or damaged: it has %llu bytes instead of %lld; get the "
                       "image again",
                       part, (unsigned long long)span.size, size);
    digest_check(span, digest, part);
    return span;
}

json_t *bundle_try_parse(const struct bundle *bundle, struct span span)
{
    char *text = span.size <= JSON_SIZE_MAX ? spool_load(span) : NULL;
    json_t *value = text ? json_loadb(text, span.size, 0, NULL) : NULL;
    free(text);
    bundle_release(bundle, span);
    return value;
}

json_t *bundle_parse(const struct bundle *bundle, struct span span, const char *part)
{
    json_t *value = bundle_try_parse(bundle, span);
    if (!value)
        report_failure(JIFFY_ERROR_DAMAGED, "%s is not JSON of up to %d MiB", part,
                       JSON_SIZE_MAX >> 20);
    return value;
}

const char *bundle_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}
