/* The importer: turns a container image, a tar file or a folder into an ext4 file system. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"
#include "common/wire/import.h"
#include "host/helpers/import/catalog.h"
#include "host/helpers/import/container.h"
#include "host/helpers/import/entries.h"
#include "host/helpers/import/ext4.h"
#include "host/helpers/import/registry.h"
#include "host/helpers/import/report.h"
#include "host/helpers/import/tar.h"

/* An archive chooses the size of its decompressor's window. */
#define ADDRESS_SPACE_MAX (1ULL << 30)

static const char *work;

static const char *work_path(const char *name)
{
    static char path[PATH_MAX];
    errno = ENAMETOOLONG;
    report_unless(paths_format(path, NULL, "%s/%s", work, name), "name a scratch file");
    return path;
}

/* PATH or PATH:TAG, perhaps after one of skopeo's words for what it is. Leaves only the path. */
static int open_source(char **source, const char **tag)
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
        report_failure(JIFFY_ERROR_NOT_FOUND,
                       "there is no such file; for an image in a registry, write docker://%.200s",
                       path);
    if (fd < 0)
        report_failure(errno == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_SYSTEM,
                       "%s; check the path", strerror(errno));
    return fd;
}

/* A plain root folder does not say what it is for, but its shell does. */
static void check_processor(const struct tree *tree)
{
    struct node shell;
    Elf32_Ehdr header;
    if (!tree_find(tree, "bin/sh", &shell) || shell.contents.size < sizeof(header))
        return;
    spool_read(shell.contents, 0, &header, sizeof(header));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine != EM_X86_64 &&
        header.e_machine != EM_386)
        report_failure(JIFFY_ERROR_INCOMPATIBLE,
                       "its /bin/sh is for another processor; get the image for amd64");
}

static struct tree read_source(char *source, int fd, bool is_volume, struct buffer *notes)
{
    struct stat file;
    const char *tag = NULL;
    fd = fd >= 0 ? fd : open_source(&source, &tag);
    report_unless(fstat(fd, &file) == 0, "read the image");
    struct bundle bundle = {S_ISDIR(file.st_mode) ? fd : -1, tree_create()};
    if (bundle.folder < 0)
        tar_add_source(&bundle.archive, fd);
    if (!is_volume && container_is_in(&bundle))
        return container_unpack(&bundle, tag, notes);

    if (tag)
        report_failure(JIFFY_ERROR_INVALID, "it is a plain tree of files, and has no tags");
    if (bundle.folder >= 0)
        entries_add_folder(&bundle.archive, source);
    if (!is_volume)
        check_processor(&bundle.archive);
    return bundle.archive;
}

static void write_notes(const struct buffer *notes)
{
    int fd = open(work_path(IMPORT_NOTES), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    report_unless(fd >= 0 && io_write_at(fd, buffer_front(notes), buffer_size(notes), 0) &&
                      close(fd) == 0,
                  "write the image's settings");
}

int main(int count, char **arguments)
{
    if (count != 5)
        return EXIT_FAILURE;
    const char *source = arguments[1];
    uint64_t size_limit = strtoull(arguments[3], NULL, 10);
    uint64_t volume_size = strtoull(arguments[4], NULL, 10);
    work = arguments[2];
    signal(SIGXFSZ, SIG_IGN);
    report_init(*source ? source : "an empty folder");

    int fetched = volume_size == 0 && registry_is_reference(source)
                      ? registry_fetch(source, work_path("fetched"), size_limit)
                      : -1;
    setrlimit(RLIMIT_AS, &(struct rlimit){ADDRESS_SPACE_MAX, ADDRESS_SPACE_MAX});
    spool_init(work, size_limit);
    catalog_init(work);
    struct buffer notes = {0};
    struct tree tree = *source || volume_size == 0 ? read_source(report_need(strdup(source)),
                                                                 fetched, volume_size > 0, &notes)
                                                   : tree_create();
    ext4_write(&tree, work_path(IMPORT_DISK), volume_size);
    if (buffer_size(&notes) > 0)
        write_notes(&notes);
    report_success();
}
