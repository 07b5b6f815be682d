/* Unpacks untrusted tar files. One libarchive reader decompresses for a second, past a digest. */
#include "host/helpers/import/tar.h"

#include <sys/stat.h>
#include <zlib.h>

#include "host/helpers/import/digest.h"
#include "host/helpers/import/entries.h"
#include "host/helpers/report.h"

#define TAR_BLOCK_SIZE 512

struct stream {
    struct span layer;
    struct digest *digest;
    gzFile source; /* in place of those two. Unlike libarchive, zlib checks gzip's CRC */
    const char *part;
    struct archive *compressed;
    uint64_t taken, unpacked;
    bool is_quiet; /* its writer tells of the progress */
};

static size_t read_source(struct stream *stream, char *bytes, unsigned capacity)
{
    int size = gzread(stream->source, bytes, capacity), status;
    const char *reason = gzerror(stream->source, &status);
    report_unless(status != Z_ERRNO, "read the image");
    if (status != Z_OK)
        report_failure(JIFFY_ERROR_DAMAGED, "the archive is truncated or damaged (%s)", reason);
    z_off_t offset = gzoffset(stream->source); /* unknown in a pipe */
    stream->taken = offset >= 0 ? (uint64_t)offset : stream->taken + (uint64_t)size;
    return (size_t)size;
}

static la_ssize_t read_packed(struct archive *archive, void *context, const void **result)
{
    static char bytes[128 << 10];
    struct stream *stream = context;
    (void)archive;
    *result = bytes;
    if (stream->source)
        return (la_ssize_t)read_source(stream, bytes, sizeof(bytes));
    uint64_t left = stream->layer.size - stream->taken;
    size_t size = left < sizeof(bytes) ? left : sizeof(bytes);
    spool_read(stream->layer, stream->taken, bytes, size);
    stream->taken += size;
    return (la_ssize_t)size;
}

/* Some builders stop after the last file's bytes. A digest shows that nothing was lost since. */
static la_ssize_t supply_padding(const struct stream *stream, const void **result)
{
    static const char zeros[TAR_BLOCK_SIZE];
    if (!stream->digest || entries_are_past_end)
        return 0;
    entries_are_past_end = true;
    *result = zeros;
    la_ssize_t begun = (la_ssize_t)(stream->unpacked % TAR_BLOCK_SIZE);
    return begun ? TAR_BLOCK_SIZE - begun : 0;
}

static la_ssize_t read_unpacked(struct archive *archive, void *context, const void **result)
{
    struct stream *stream = context;
    size_t size = 0;
    la_int64_t offset;
    (void)archive;
    int status = archive_read_data_block(stream->compressed, result, &size, &offset);
    if (status == ARCHIVE_EOF)
        return supply_padding(stream, result);
    if (status != ARCHIVE_OK)
        entries_refuse(stream->compressed, stream->part);
    spool_check_size(stream->unpacked += size);
    if (!stream->is_quiet)
        report_progress(stream->taken);
    if (stream->digest)
        digest_add(stream->digest, *result, size);
    return (la_ssize_t)size;
}

/* False if there is not a single byte. */
static bool open_compressed(struct stream *stream)
{
    struct archive *archive = stream->compressed = report_need(archive_read_new());
    struct archive_entry *only;
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    int status = archive_read_open(archive, stream, NULL, read_packed, NULL);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(archive, &only);
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
        entries_refuse(archive, stream->part);
    return status == ARCHIVE_OK;
}

static _Noreturn void refuse_format(const struct stream *stream)
{
    if (stream->digest)
        report_failure(JIFFY_ERROR_INVALID, "%s is not a tar file", stream->part);
    report_failure(JIFFY_ERROR_INVALID,
                   "it is not a raw ext4 file system, a tar file of a root folder, an OCI archive "
                   "or the output of docker save");
}

static void unpack(const struct tree *tree, struct stream *stream)
{
    struct archive *tar = report_need(archive_read_new());
    entries_are_past_end = false;
    archive_read_support_format_tar(tar);
    if (archive_read_open(tar, stream, NULL, read_unpacked, NULL) != ARCHIVE_OK)
        refuse_format(stream);
    while (entries_add_next(tree, tar, stream->part))
        continue;
    /*
     * Without a digest, only the mark at its end tells a whole file from one cut between entries.
     */
    if (!stream->digest &&
        archive_filter_bytes(tar, 0) - archive_read_header_position(tar) < TAR_BLOCK_SIZE)
        entries_refuse(tar, stream->part);
    archive_read_free(tar);
    for (const void *rest; read_unpacked(NULL, stream, &rest) > 0;)
        continue;
}

void tar_add_layer(const struct tree *tree, struct span span, const char *digest, const char *part)
{
    struct digest unpacked = digest_begin(digest);
    struct stream stream = {span, &unpacked, NULL, part};
    if (open_compressed(&stream))
        unpack(tree, &stream);
    archive_read_free(stream.compressed);
    digest_end(&unpacked, part);
}

void tar_add_source(const struct tree *tree, int fd, bool is_folder)
{
    struct stat file;
    struct stream stream = {.source = report_need(gzdopen(fd, "r")),
                            .part = is_folder ? "the folder" : "the archive",
                            .is_quiet = is_folder};
    report_unless(fstat(fd, &file) == 0, "read the image");
    if (!is_folder)
        report_step((uint64_t)file.st_size, "reading the archive");
    if (!open_compressed(&stream))
        refuse_format(&stream);
    unpack(tree, &stream);
    archive_read_free(stream.compressed);
    gzclose(stream.source);
}
