/* Turns an export into a stream of pages. It comes from another host, and may be hostile. */
#include "host/helpers/unpack/unpack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "common/wire/control.h"
#include "common/wire/export.h"
#include "common/wire/notes.h"
#include "host/helpers/report.h"
#include "snapshot/snapshot.h"
#include "snapshot/stream.h"

#define PIECE_SIZE (256 << 10)
#define WINDOW_LOG_MAX 25 /* 32 MiB; an export takes 2 MiB */

/* Beside the state and the notes, a manifest has at most an extent for each page, and few runs. */
#define MANIFEST_SIZE_FOR(size_limit) ((4 << 20) + (size_limit) / 256)

struct unpacker {
    int source, stream;
    ZSTD_DCtx *decompressor;
    ZSTD_inBuffer input;
    bool has_frame_ended;
};

static _Noreturn void refuse(const char *problem)
{
    report_failure(JIFFY_ERROR_DAMAGED,
                   "it is not a whole snapshot export: %s; export it and copy it again", problem);
}

static _Noreturn void refuse_size(uint64_t size_limit)
{
    report_failure(JIFFY_ERROR_LIMIT,
                   "it unpacks to more than the limit of %llu MiB; raise --limit-size",
                   (unsigned long long)size_limit >> 20);
}

/* False at the end of the file. */
static bool refill(struct unpacker *unpacker)
{
    static char packed[PIECE_SIZE];
    ssize_t count = read(unpacker->source, packed, sizeof(packed));
    report_unless(count >= 0, "read it");
    unpacker->input = (ZSTD_inBuffer){packed, (size_t)count, 0};
    return count > 0;
}

/* Returns how many bytes there were, which is fewer than `size` only at the frame's end. */
static size_t take_some(struct unpacker *unpacker, void *bytes, size_t size)
{
    ZSTD_outBuffer output = {bytes, size, 0};
    while (!unpacker->has_frame_ended) {
        size_t hint = ZSTD_decompressStream(unpacker->decompressor, &output, &unpacker->input);
        if (ZSTD_isError(hint))
            refuse(ZSTD_getErrorName(hint));
        unpacker->has_frame_ended = hint == 0;
        if (output.pos == size || unpacker->has_frame_ended)
            break;
        if (unpacker->input.pos == unpacker->input.size && !refill(unpacker))
            refuse("it is truncated");
    }
    return output.pos;
}

static void take(struct unpacker *unpacker, void *bytes, size_t size)
{
    if (take_some(unpacker, bytes, size) != size)
        refuse("it has the wrong size");
}

/* The frame must end here, with the right checksum, and the file with it. */
static void take_end(struct unpacker *unpacker)
{
    if (take_some(unpacker, &(char){0}, 1) > 0 || unpacker->input.pos < unpacker->input.size ||
        refill(unpacker))
        refuse("it has the wrong size");
}

/* Returns its bytes, which `contents` points into. */
static void *take_manifest(struct unpacker *unpacker, struct snapshot *contents,
                           uint64_t size_limit)
{
    struct export_header header;
    take(unpacker, &header, sizeof(header));
    if (memcmp(header.magic, EXPORT_MAGIC, sizeof(header.magic)) != 0 ||
        header.manifest_size == 0 || header.manifest_size > SNAPSHOT_MANIFEST_MAX)
        refuse("it is not one of Jiffy's");
    if (header.version != EXPORT_VERSION)
        report_failure(JIFFY_ERROR_INCOMPATIBLE,
                       "it was exported by a later release; upgrade Jiffy");
    if (header.manifest_size > MANIFEST_SIZE_FOR(size_limit))
        refuse_size(size_limit);

    void *manifest = report_need(malloc(header.manifest_size));
    take(unpacker, manifest, header.manifest_size);
    const char *problem = snapshot_parse(contents, manifest, header.manifest_size);
    if (problem)
        refuse(problem);
    return manifest;
}

static void check_size(const struct snapshot *contents, uint64_t size_limit)
{
    const struct snapshot_header *header = contents->header;
    uint64_t pages = 0;
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        for (uint32_t i = 0; i < header->extent_count[space]; i++)
            pages += contents->extents[space][i].count;
    if (pages > size_limit / SNAPSHOT_PAGE_SIZE)
        refuse_size(size_limit);
    if (header->state_size == 0)
        refuse("it holds no machine");
    if (header->state_size > SNAPSHOT_STATE_MAX || header->notes_size > NOTES_SIZE_MAX ||
        header->page_count[SNAPSHOT_MEMORY] > CONTROL_MEMORY_MAX / SNAPSHOT_PAGE_SIZE)
        refuse("its machine is larger than any can be");
}

static void put(const struct unpacker *unpacker, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(unpacker->stream, (const char *)bytes + done, size - done);
        report_unless(count > 0, "pass it on");
        done += (size_t)count;
    }
}

static void put_record(const struct unpacker *unpacker, enum stream_kind kind, uint32_t first,
                       uint32_t count)
{
    if (count > 0 || kind == STREAM_END)
        put(unpacker, &(struct stream_record){kind, first, count}, sizeof(struct stream_record));
}

static void put_pages(struct unpacker *unpacker, const struct snapshot *contents,
                      enum snapshot_space space)
{
    static uint8_t piece[PIECE_SIZE];
    for (uint32_t i = 0; i < contents->header->extent_count[space]; i++) {
        const struct snapshot_extent *extent = &contents->extents[space][i];
        enum stream_kind kind = space == SNAPSHOT_MEMORY ? STREAM_MEMORY : STREAM_DISK;
        put_record(unpacker, kind, extent->first, extent->count);
        for (uint64_t left = (uint64_t)extent->count * SNAPSHOT_PAGE_SIZE; left > 0;) {
            size_t size = MIN(left, sizeof(piece));
            take(unpacker, piece, size);
            put(unpacker, piece, size);
            left -= size;
        }
    }
}

static void put_working_set(const struct unpacker *unpacker, const struct snapshot *contents)
{
    const struct snapshot_run *end = contents->runs + contents->header->run_count;
    for (const struct snapshot_run *run = contents->runs; run < end; run++)
        put_record(unpacker, STREAM_TOUCHED, run->first, run->count);
    for (const struct snapshot_run *run = contents->runs; run < end; run++)
        if (run->flags & SNAPSHOT_RUN_WRITTEN)
            put_record(unpacker, STREAM_WRITTEN, run->first, run->count);
}

void unpack(int source, int stream, uint64_t size_limit)
{
    struct unpacker unpacker = {source, stream, report_need(ZSTD_createDCtx())};
    struct snapshot contents;
    ZSTD_DCtx_setParameter(unpacker.decompressor, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    void *manifest = take_manifest(&unpacker, &contents, size_limit);
    check_size(&contents, size_limit);

    const struct snapshot_header *header = contents.header;
    struct export_machine machine = {
        .created = header->created,
        .memory_pages = header->page_count[SNAPSHOT_MEMORY],
        .disk_pages = header->page_count[SNAPSHOT_DISK],
        .cpu_count = header->cpu_count,
        .agent_version = header->agent_version,
    };
    put(&unpacker, &machine, sizeof(machine));
    put_pages(&unpacker, &contents, SNAPSHOT_MEMORY);
    put_pages(&unpacker, &contents, SNAPSHOT_DISK);
    take_end(&unpacker);
    put_record(&unpacker, STREAM_STATE, 0, header->state_size);
    put(&unpacker, contents.state, header->state_size);
    put_working_set(&unpacker, &contents);
    put_record(&unpacker, STREAM_NOTES, 0, header->notes_size);
    put(&unpacker, contents.notes, header->notes_size);
    put_record(&unpacker, STREAM_END, 0, 0);
    free(manifest);
    ZSTD_freeDCtx(unpacker.decompressor);
}
