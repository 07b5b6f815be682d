/*
 * A snapshot as one file: a zstd frame that holds a header, the manifest, and the pages of each
 * extent in turn. An import reads a file from another host, which may be damaged or hostile.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/control.h"
#include "host/library/store/heat.h"

#define MAGIC "JIFFYEXP"
#define VERSION 1
#define PACKED_SIZE (128 << 10)
#define BATCH_SIZE (SNAPSHOT_READ_MAX * SNAPSHOT_PAGE_SIZE)

struct export_header {
    char magic[8];
    uint32_t version, manifest_size;
};

struct exporter {
    const char *path;
    int fd;
    uint64_t size;
    ZSTD_CCtx *packer;
    char packed[PACKED_SIZE];
};

static bool pack(struct exporter *exporter, const void *bytes, size_t size, ZSTD_EndDirective end,
                 jiffy_error *error)
{
    ZSTD_inBuffer input = {bytes, size, 0};
    size_t unwritten;
    do {
        ZSTD_outBuffer output = {exporter->packed, sizeof(exporter->packed), 0};
        unwritten = ZSTD_compressStream2(exporter->packer, &output, &input, end);
        if (ZSTD_isError(unwritten))
            return error_memory(error);
        if (!io_write_at(exporter->fd, exporter->packed, output.pos, exporter->size))
            return error_set(error, JIFFY_ERROR_SYSTEM, "cannot write %s: %m; choose another place",
                             exporter->path);
        exporter->size += output.pos;
    } while (input.pos < size || (end == ZSTD_e_end && unwritten > 0));
    return true;
}

static bool pack_batch(void *context, enum snapshot_space space, uint32_t first, uint32_t count,
                       const uint8_t *pages, jiffy_error *error)
{
    (void)space, (void)first;
    return pack(context, pages, (size_t)count * SNAPSHOT_PAGE_SIZE, ZSTD_e_continue, error);
}

static bool pack_snapshot(const jiffy_snapshot *snapshot, int fd, const char *path,
                          jiffy_error *error)
{
    struct export_header header = {MAGIC, VERSION,
                                   (uint32_t)snapshot->contents.header->preamble.size};
    struct exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return error_memory(error);
    exporter->path = path;
    exporter->fd = fd;
    exporter->size = 0;
    exporter->packer = ZSTD_createCCtx();
    if (exporter->packer)
        ZSTD_CCtx_setParameter(exporter->packer, ZSTD_c_checksumFlag, 1);
    bool packed = (exporter->packer || error_memory(error)) &&
                  pack(exporter, &header, sizeof(header), ZSTD_e_continue, error) &&
                  pack(exporter, snapshot->bytes, header.manifest_size, ZSTD_e_continue, error) &&
                  stored_walk_pages(snapshot, 0, pack_batch, exporter, error) &&
                  pack(exporter, "", 0, ZSTD_e_end, error);
    ZSTD_freeCCtx(exporter->packer);
    free(exporter);
    return packed;
}

bool jiffy_snapshot_export(const jiffy_snapshot *snapshot, const char *path, jiffy_error *error)
{
    char partial[PATH_MAX];
    struct stat file;
    if (lstat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return error_set(error, JIFFY_ERROR_INVALID, "%s is not a plain file; name one to write",
                         path);
    if (!paths_format(partial, error, "%s.partial-XXXXXX", path))
        return false;
    int fd = mkostemp(partial, O_CLOEXEC); /* for its owner alone: it holds the guest's memory */
    if (fd < 0)
        return error_system(error, "cannot write %s", path);
    bool exported = pack_snapshot(snapshot, fd, path, error) &&
                    ((fsync(fd) == 0 && rename(partial, path) == 0) ||
                     error_system(error, "cannot write %s", path));
    if (!exported)
        unlink(partial);
    close(fd);
    return exported;
}

struct importer {
    const char *path;
    int fd;
    ZSTD_DCtx *unpacker;
    ZSTD_inBuffer input;
    bool frame_ended;
    void *manifest;
    struct snapshot contents;
    char packed[PACKED_SIZE];
    uint8_t pages[BATCH_SIZE];
};

static bool unusable(const struct importer *importer, const char *problem, jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_DAMAGED,
                     "%s is not a whole snapshot export: %s; export it and copy it again",
                     importer->path, problem);
}

/* Returns how many bytes there were, which is fewer than `size` only at the frame's end, or -1. */
static ssize_t unpack_some(struct importer *importer, void *bytes, size_t size, jiffy_error *error)
{
    ZSTD_outBuffer output = {bytes, size, 0};
    while (!importer->frame_ended) {
        size_t hint = ZSTD_decompressStream(importer->unpacker, &output, &importer->input);
        if (ZSTD_isError(hint)) {
            unusable(importer, ZSTD_getErrorName(hint), error);
            return -1;
        }
        importer->frame_ended = hint == 0;
        if (output.pos == size)
            break;
        if (importer->frame_ended || importer->input.pos < importer->input.size)
            continue;
        ssize_t count = TEMP_FAILURE_RETRY(read(importer->fd, importer->packed, PACKED_SIZE));
        if (count <= 0) {
            if (count < 0)
                error_system(error, "cannot read %s", importer->path);
            else
                unusable(importer, "it is truncated", error);
            return -1;
        }
        importer->input = (ZSTD_inBuffer){importer->packed, (size_t)count, 0};
    }
    return (ssize_t)output.pos;
}

/* Takes exactly `size` bytes. */
static bool unpack(struct importer *importer, void *bytes, size_t size, jiffy_error *error)
{
    ssize_t count = unpack_some(importer, bytes, size, error);
    return count >= 0 &&
           ((size_t)count == size || unusable(importer, "it has the wrong size", error));
}

/* Checks that the frame ends here, and so its checksum, and that the file ends with it. */
static bool unpack_end(struct importer *importer, jiffy_error *error)
{
    char byte;
    ssize_t count = unpack_some(importer, &byte, 1, error);
    if (count < 0)
        return false;
    return (count == 0 && importer->input.pos == importer->input.size &&
            TEMP_FAILURE_RETRY(read(importer->fd, &byte, 1)) <= 0) ||
           unusable(importer, "it has the wrong size", error);
}

static bool unpack_manifest(struct importer *importer, jiffy_error *error)
{
    struct export_header header;
    if (!unpack(importer, &header, sizeof(header), error))
        return false;
    if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 || header.manifest_size == 0 ||
        header.manifest_size > SNAPSHOT_MANIFEST_MAX)
        return unusable(importer, "it is not one of Jiffy's", error);
    if (header.version != VERSION)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "%s was exported by a later release; upgrade Jiffy", importer->path);
    if (!(importer->manifest = malloc(header.manifest_size)))
        return error_memory(error);
    if (!unpack(importer, importer->manifest, header.manifest_size, error))
        return false;
    const char *problem =
        snapshot_parse(&importer->contents, importer->manifest, header.manifest_size);
    const struct snapshot_header *machine = importer->contents.header;
    if (!problem &&
        (machine->state_size > SNAPSHOT_STATE_MAX ||
         machine->page_count[SNAPSHOT_MEMORY] > CONTROL_MEMORY_MAX / SNAPSHOT_PAGE_SIZE))
        problem = "its machine is larger than any can be";
    return !problem || unusable(importer, problem, error);
}

static bool unpack_pages(struct importer *importer, struct draft *draft, enum snapshot_space space,
                         jiffy_error *error)
{
    for (uint32_t i = 0; i < importer->contents.header->extent_count[space]; i++) {
        const struct snapshot_extent *extent = &importer->contents.extents[space][i];
        for (uint32_t done = 0, count; done < extent->count; done += count) {
            count =
                extent->count - done < SNAPSHOT_READ_MAX ? extent->count - done : SNAPSHOT_READ_MAX;
            if (!unpack(importer, importer->pages, (size_t)count * SNAPSHOT_PAGE_SIZE, error) ||
                !draft_add_pages(draft, space, extent->first + done, count, importer->pages, error))
                return false;
        }
    }
    return true;
}

/* Into a single layer, however many the original had. */
static jiffy_snapshot *unpack_snapshot(struct importer *importer, const char *name,
                                       jiffy_error *error)
{
    const struct snapshot *contents = &importer->contents;
    const struct snapshot_header *header = contents->header;
    struct draft draft;
    jiffy_snapshot *snapshot = NULL;
    if (draft_begin(&draft, STORE_SNAPSHOT, name, NULL, error) &&
        unpack_pages(importer, &draft, SNAPSHOT_MEMORY, error) &&
        unpack_pages(importer, &draft, SNAPSHOT_DISK, error) && unpack_end(importer, error) &&
        draft_seal_layer(&draft, error)) {
        memcpy(draft.header.page_count, header->page_count, sizeof(header->page_count));
        draft.header.created = header->created;
        draft.header.cpu_count = header->cpu_count;
        draft.header.agent_version = header->agent_version;
        if (((buffer_append(&draft.state, contents->state, header->state_size) &&
              buffer_append(&draft.notes, contents->notes, header->notes_size)) ||
             error_memory(error)) &&
            heat_inherit(&draft, contents, error))
            snapshot = draft_finish(&draft, false, error);
    }
    draft_discard(&draft);
    return snapshot;
}

jiffy_snapshot *jiffy_snapshot_import(const char *name, const char *path, jiffy_error *error)
{
    if (!store_check_name("snapshot", name, true, error) ||
        !store_check_free(STORE_SNAPSHOT, name, error))
        return NULL;
    struct importer *importer = calloc(1, sizeof(*importer));
    if (!importer) {
        error_memory(error);
        return NULL;
    }
    jiffy_snapshot *snapshot = NULL;
    importer->path = path;
    importer->fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if ((importer->fd >= 0 || error_system(error, "cannot open %s", path)) &&
        ((importer->unpacker = ZSTD_createDCtx()) || error_memory(error)) &&
        unpack_manifest(importer, error))
        snapshot = unpack_snapshot(importer, name, error);
    io_close(&importer->fd);
    ZSTD_freeDCtx(importer->unpacker);
    free(importer->manifest);
    free(importer);
    return snapshot;
}
