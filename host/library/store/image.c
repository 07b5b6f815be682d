/* Images: root disks, stored like snapshots that have no machine in them. */
#include "host/library/store/image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/notes.h"
#include "host/library/store/digest.h"
#include "host/library/store/draft.h"
#include "host/library/store/importer.h"
#include "host/library/system/cancel.h"
#include "host/library/untrusted/foreign_notes.h"
#include "host/library/untrusted/superblock.h"

#define BATCH_SIZE (1 << 20)

int image_open_file(const char *path, const char *role, int flags, uint64_t *size,
                    jiffy_error *error)
{
    struct stat file;
    int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); /* a pipe must not block */
    if (fd < 0 || fstat(fd, &file) < 0 || fcntl(fd, F_SETFL, 0) < 0) {
        error_system(error, "cannot open the %s %s", role, path);
    } else if (!S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode)) {
        error_set(error, JIFFY_ERROR_INVALID, "the %s %s is not a file; check the path", role,
                  path);
    } else {
        *size = (uint64_t)lseek(fd, 0, SEEK_END);
        return fd;
    }
    io_close(&fd);
    return -1;
}

static bool read_superblock(int fd, uint64_t *claimed_size)
{
    uint8_t start[SUPERBLOCK_READ_SIZE];
    return io_read_at(fd, start, sizeof(start), 0) && superblock_measure(start, claimed_size);
}

static bool check_ext4(int fd, uint64_t size, const char *path, jiffy_error *error)
{
    uint64_t claimed_size;
    if (!read_superblock(fd, &claimed_size))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "%s is not an ext4 file system; install Jiffy again", path);
    if (claimed_size > size)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "%s is shorter than the file system in it; copy it again", path);
    return size <= (uint64_t)SNAPSHOT_PAGES_MAX * SNAPSHOT_PAGE_SIZE ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "%s is larger than 1 TiB; shrink it with resize2fs", path);
}

static uint64_t skip_hole(int fd, uint64_t offset, uint64_t size)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? size : offset;
    return (uint64_t)data - (uint64_t)data % SNAPSHOT_PAGE_SIZE;
}

static uint32_t pages_covering(uint64_t size)
{
    return (uint32_t)((size + SNAPSHOT_PAGE_SIZE - 1) / SNAPSHOT_PAGE_SIZE);
}

static bool copy_blocks(struct draft *draft, int fd, uint64_t size, const char *path,
                        jiffy_error *error)
{
    uint8_t *batch = malloc(BATCH_SIZE);
    if (!batch)
        return error_memory(error);
    bool copied = true;
    for (uint64_t offset = 0;
         copied && offset < size && (offset = skip_hole(fd, offset, size)) < size;
         offset += BATCH_SIZE) {
        size_t count = size - offset < BATCH_SIZE ? size - offset : BATCH_SIZE;
        memset(batch + count, 0, BATCH_SIZE - count);
        copied =
            cancel_check(error) &&
            (io_read_at(fd, batch, count, offset) || error_system(error, "cannot read %s", path)) &&
            draft_add_pages(draft, SNAPSHOT_DISK, (uint32_t)(offset / SNAPSHOT_PAGE_SIZE),
                            pages_covering(count), batch, error);
    }
    free(batch);
    draft->header.page_count[SNAPSHOT_DISK] = pages_covering(size);
    return copied && draft_seal_layer(draft, error);
}

static jiffy_snapshot *import(const char *name, const char *path, uint64_t source_key,
                              const struct buffer *notes, jiffy_error *error)
{
    uint64_t size;
    int fd = image_open_file(path, "image", O_RDONLY, &size, error);
    if (fd < 0 || !check_ext4(fd, size, path, error)) {
        io_close(&fd);
        return NULL;
    }
    struct draft draft;
    jiffy_snapshot *image = NULL;
    if (draft_begin(&draft, STORE_IMAGE, name, NULL, error) &&
        (buffer_append(&draft.notes, buffer_front(notes), buffer_size(notes)) ||
         error_memory(error)) &&
        copy_blocks(&draft, fd, size, path, error)) {
        draft.header.source_key = source_key;
        image = draft_finish(&draft, true, error);
    }
    draft_discard(&draft);
    close(fd);
    return image;
}

struct installed_image {
    char path[PATH_MAX];
    uint64_t key;
};

static jiffy_snapshot *import_installed(void *context, const char *name, jiffy_error *error)
{
    const struct installed_image *installed = context;
    return import(name, installed->path, installed->key, &(struct buffer){0}, error);
}

jiffy_snapshot *image_open(const char *name, jiffy_error *error)
{
    if (strcmp(name, IMAGE_DEFAULT) != 0)
        return stored_open(STORE_IMAGE, name, error);
    struct installed_image installed = {.key = 0};
    uint64_t size;
    int fd = paths_helper(installed.path, "default.ext4", error)
                 ? image_open_file(installed.path, "image", O_RDONLY, &size, error)
                 : -1;
    bool is_known = fd >= 0 && digest_add_file(&installed.key, fd, installed.path, error);
    io_close(&fd);
    struct stored_source source = {installed.key, .make = import_installed, .context = &installed};
    return is_known ? stored_open_cached(STORE_IMAGE, name, &source, error) : NULL;
}

static bool is_ext4_file(const char *path)
{
    uint64_t size;
    struct stat file;
    uint64_t claimed_size;
    if (stat(path, &file) < 0 || S_ISFIFO(file.st_mode)) /* whose writer would lose its reader */
        return false;
    int fd = image_open_file(path, "image", O_RDONLY, &size, NULL);
    bool is_ext4 = fd >= 0 && read_superblock(fd, &claimed_size);
    io_close(&fd);
    return is_ext4;
}

static bool read_notes(int folder, struct buffer *notes, jiffy_error *error)
{
    char *bytes = malloc(NOTE_SETTINGS_SIZE_MAX);
    int fd = openat(folder, IMPORT_NOTES, O_RDONLY | O_CLOEXEC);
    ssize_t size = bytes && fd >= 0 ? read(fd, bytes, NOTE_SETTINGS_SIZE_MAX) : -1;
    bool is_read = (size >= 0 && foreign_notes_take(notes, bytes, (size_t)size)) ||
                   error_system(error, "cannot read the image's settings");
    io_close(&fd);
    free(bytes);
    return is_read;
}

static jiffy_snapshot *convert(const char *name, const char *source,
                               const jiffy_import_options *options, jiffy_error *error)
{
    struct store_stage stage;
    struct buffer notes = {0};
    char disk[PATH_MAX];
    jiffy_snapshot *image = NULL;
    if (store_begin(&stage, error) && importer_run(&stage, source, 0, options, error) &&
        read_notes(stage.folder, &notes, error) &&
        paths_format(disk, error, "%s/" IMPORT_DISK, stage.path)) {
        if (options->on_progress)
            options->on_progress(options->context, "storing the image");
        image = import(name, disk, 0, &notes, error);
    }
    buffer_free(&notes);
    store_discard(&stage);
    return image;
}

bool jiffy_image_import_with(const char *name, const char *source,
                             const jiffy_import_options *given, jiffy_error *error)
{
    jiffy_import_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !store_check_name("image", name, true, error))
        return false;
    jiffy_snapshot *image = is_ext4_file(source)
                                ? import(name, source, 0, &(struct buffer){0}, error)
                                : convert(name, source, &options, error);
    jiffy_snapshot_close(image);
    return image != NULL;
}

bool jiffy_image_import(const char *name, const char *source, jiffy_error *error)
{
    return jiffy_image_import_with(name, source, NULL, error);
}

bool jiffy_image_remove(const char *name, jiffy_error *error)
{
    return store_remove(STORE_IMAGE, name, error);
}

char **jiffy_image_list(jiffy_error *error)
{
    return store_list(STORE_IMAGE, error);
}
