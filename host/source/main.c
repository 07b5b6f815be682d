/*
 * jiffy-source: opens or fetches what is to be imported, with the caller's rights and environment,
 * and hands it to the jailed importer. common/wire/import.h has both protocols.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/wire/import.h"
#include "host/library/jail/job.h"
#include "host/source/layout.h"
#include "host/source/registry.h"
#include "host/source/tell.h"
#include "host/source/walk.h"

#define SCRATCH "scratch"

static const struct jailed_program program = {"jiffy-import", JIFFY_ERROR_SYSTEM,
                                              "libarchive13, libext2fs2, libsqlite3-0"};

struct import {
    struct import_start start;
    char *path; /* of the source */
    int source, stage, scratch;
    struct jailed importer;
};

/* PATH or PATH:TAG, perhaps after one of skopeo's words for what it is. Leaves only the path. */
static int open_source(char **source, const char **tag, jiffy_error *error)
{
    if (strcmp(*source, "-") == 0)
        return STDIN_FILENO;
    if (access(*source, F_OK) < 0 &&
        fnmatch("@(oci|oci-archive|docker-archive):*", *source, FNM_EXTMATCH) == 0)
        *source = strchr(*source, ':') + 1;
    char *path = *source;
    int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    for (char *colon = path; fd < 0 && errno == ENOENT && (colon = strchr(colon, ':')); colon++) {
        *colon = '\0';
        if ((fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC)) >= 0)
            *tag = colon + 1;
        else
            *colon = ':';
    }
    if (fd < 0 && errno == ENOENT && !strchr("./", *path))
        error_set(error, JIFFY_ERROR_NOT_FOUND,
                  "there is no such file; for an image in a registry, write docker://%.200s", path);
    else if (fd < 0)
        error_set(error, errno == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_SYSTEM,
                  "%s; check the path", strerror(errno));
    return fd;
}

static bool find_source(struct import *import, jiffy_error *error)
{
    struct import_start *start = &import->start;
    const char *tag = NULL;
    struct stat file;
    if (start->volume_size > 0 && !*import->path)
        return true;
    if (start->volume_size == 0 && registry_is_reference(import->path))
        import->source = registry_fetch(import->path, import->stage, start->size_limit, error);
    else
        import->source = open_source(&import->path, &tag, error);
    if (import->source < 0)
        return false;
    if (fstat(import->source, &file) < 0)
        return error_system(error, "cannot read it");
    start->source = S_ISDIR(file.st_mode) ? IMPORT_FOLDER : IMPORT_ARCHIVE;
    start->has_tag = tag != NULL;
    snprintf(start->tag, sizeof(start->tag), "%s", tag ? tag : "");
    return true;
}

static bool start_importer(struct import *import, uint32_t without, jiffy_error *error)
{
    if (mkdirat(import->stage, SCRATCH, 0700) < 0 ||
        (import->scratch = openat(import->stage, SCRATCH, O_RDONLY | O_CLOEXEC)) < 0)
        return error_system(error, "cannot create a scratch folder");
    struct jailed_plan plan = {
        .program = &program,
        .start = &import->start,
        .start_size = sizeof(import->start),
        .files = &import->source,
        .file_count = import->start.source == IMPORT_ARCHIVE, /* a folder's would lead anywhere */
        .folder = &import->scratch,
        .without = without,
    };
    return job_start(&import->importer, &plan, error);
}

/* Closes the descriptor. If the importer has gone, the next message says so. */
static void answer(const struct import *import, int fd)
{
    io_send_message(import->importer.socket, "", 1, &fd, fd >= 0,
                    clock_deadline(JAILED_PATIENCE_MS));
    io_close(&fd);
}

static bool hand_out_file(const struct import *import, const struct job_message *request,
                          jiffy_error *error)
{
    int fd;
    if (!layout_open(import->source, request, &fd, error))
        return false;
    answer(import, fd);
    return true;
}

static bool hand_out_folder(const struct import *import, jiffy_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "cannot make a pipe");
    answer(import, ends[0]);
    bool is_walked = walk_folder(import->path, ends[1], error);
    close(ends[1]);
    return is_walked;
}

static bool follow(struct import *import, jiffy_error *error)
{
    bool is_folder = import->start.source == IMPORT_FOLDER, goes_on = true;
    struct job_message message;
    while (goes_on && job_hear(&import->importer, &message, CLOCK_NEVER, error)) {
        if (message.kind == JOB_DONE)
            return true;
        if (message.kind == JOB_STEP)
            tell_step(message.text);
        else if (message.kind == JOB_OPEN && is_folder)
            goes_on = hand_out_file(import, &message, error);
        else if (message.kind == JOB_WALK && is_folder)
            goes_on = hand_out_folder(import, error);
        else
            goes_on = error_set(error, message.code, "%s", message.text);
    }
    return false;
}

/* Once the importer has gone. Without seccomp it could have left a link to a file of the user's. */
static bool take_result(const struct import *import, const char *name, jiffy_error *error)
{
    struct stat file;
    errno = EINVAL;
    return (fstatat(import->scratch, name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(file.st_mode) && renameat(import->scratch, name, import->stage, name) == 0) ||
           error_system(error, "cannot take the importer's %s", name);
}

int main(int count, char **arguments)
{
    if (count != 6)
        return EXIT_FAILURE;
    struct import import = {
        .start = {.size_limit = strtoull(arguments[3], NULL, 10),
                  .volume_size = strtoull(arguments[4], NULL, 10)},
        .path = strdupa(arguments[1]),
        .source = -1,
        .stage = open(arguments[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .importer = JAILED_NONE,
    };
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    jiffy_cancel_on(STDOUT_FILENO); /* readable once libjiffy has closed its end */

    jiffy_error failure, outcome = {JIFFY_OK};
    bool is_made = find_source(&import, &failure) &&
                   start_importer(&import, (uint32_t)strtoul(arguments[5], NULL, 10), &failure) &&
                   follow(&import, &failure);
    spawner_release(&import.importer);
    is_made = is_made && take_result(&import, IMPORT_DISK, &failure) &&
              take_result(&import, IMPORT_NOTES, &failure);
    if (is_made && unlinkat(import.stage, SCRATCH, AT_REMOVEDIR) < 0)
        is_made = error_system(&failure, "cannot remove the importer's scratch folder");
    if (!is_made && failure.code == JIFFY_ERROR_JAIL)
        outcome = failure; /* whose advice needs all the room */
    else if (!is_made)
        error_set(&outcome, failure.code, "cannot import %.300s: %.700s",
                  *arguments[1] ? arguments[1] : "an empty folder", failure.message);
    tell_caller(&outcome);
    return is_made ? EXIT_SUCCESS : EXIT_FAILURE;
}
