/* Turns a container image, a tar file or a folder into an ext4 file system. */
#include "host/helpers/import/convert.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "host/helpers/import/catalog.h"
#include "host/helpers/import/container.h"
#include "host/helpers/import/ext4.h"
#include "host/helpers/import/tar.h"
#include "host/helpers/report.h"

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

static struct tree read_source(const struct import_start *start, int archive, struct buffer *notes)
{
    const char *tag = start->has_tag ? start->tag : NULL;
    bool is_volume = start->volume_size > 0;
    struct bundle bundle = {start->source == IMPORT_FOLDER, tree_create()};
    if (start->source == IMPORT_ARCHIVE)
        tar_add_source(&bundle.archive, archive, false);
    if (!is_volume && container_is_in(&bundle))
        return container_unpack(&bundle, tag, notes);

    if (tag)
        report_failure(JIFFY_ERROR_INVALID, "it is a plain tree of files, and has no tags");
    if (bundle.is_folder)
        tar_add_source(&bundle.archive, bundle_walk_folder(), true);
    if (!is_volume)
        check_processor(&bundle.archive);
    return bundle.archive;
}

static void write_notes(const struct buffer *notes)
{
    int fd = open(IMPORT_NOTES, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    report_unless(fd >= 0 && io_write_at(fd, buffer_front(notes), buffer_size(notes), 0) &&
                      close(fd) == 0,
                  "write the image's settings");
}

void convert(const struct import_start *start, int archive)
{
    struct buffer notes = {0};
    spool_init(start->size_limit);
    catalog_init();
    struct tree tree = read_source(start, archive, &notes);
    ext4_write(&tree, IMPORT_DISK, start->volume_size);
    write_notes(&notes);
    buffer_free(&notes);
}
