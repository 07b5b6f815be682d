/* Stores an exported snapshot, which jiffy-unpack reads for us in a jail. */
#include "host/library/store/unpacker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/wire/import.h"
#include "common/wire/notes.h"
#include "host/library/jail/job.h"
#include "host/library/store/heat.h"
#include "host/library/untrusted/foreign_notes.h"

static const struct jailed_program program = {"jiffy-unpack", JIFFY_ERROR_SYSTEM, "libzstd1"};

static bool take_machine(struct intake *intake, int stream, jiffy_error *error)
{
    struct export_machine machine;
    if (!intake_receive(intake, stream, &machine, sizeof(machine), error))
        return false;
    if ((intake->is_broken = !records_admit_machine(&machine)))
        return false;

    struct snapshot_header *header = &intake->draft->header;
    header->created = machine.created;
    header->page_count[SNAPSHOT_MEMORY] = machine.memory_pages;
    header->page_count[SNAPSHOT_DISK] = machine.disk_pages;
    header->cpu_count = machine.cpu_count;
    header->agent_version = machine.agent_version;

    uint32_t *limits = intake->records.limits;
    limits[STREAM_MEMORY] = limits[STREAM_TOUCHED] = limits[STREAM_WRITTEN] = machine.memory_pages;
    limits[STREAM_DISK] = machine.disk_pages;
    limits[STREAM_STATE] = SNAPSHOT_STATE_MAX;
    limits[STREAM_NOTES] = NOTES_SIZE_MAX;
    return true;
}

/* Into a single layer, however many the original had. */
bool unpacker_take_stream(struct intake *intake, int stream, jiffy_error *error)
{
    struct draft *draft = intake->draft;
    if (!take_machine(intake, stream, error))
        return false;
    size_t words = bitmap_words(draft->header.page_count[SNAPSHOT_MEMORY]) + 1;
    uint64_t *touched = calloc(2 * words, sizeof(*touched));
    if (!touched)
        return error_memory(error);

    struct buffer notes = {0};
    intake->bitmaps[STREAM_TOUCHED] = touched;
    intake->bitmaps[STREAM_WRITTEN] = touched + words;
    intake->notes = &notes;
    bool is_taken = intake_records(intake, stream, error);
    intake->is_broken |= is_taken && buffer_size(&draft->state) == 0;
    is_taken = is_taken && !intake->is_broken && draft_seal_layer(draft, error) &&
               heat_mark(draft, touched, touched + words, error) &&
               (foreign_notes_take(&draft->notes, buffer_front(&notes), buffer_size(&notes)) ||
                error_memory(error));
    intake->notes = NULL;
    buffer_free(&notes);
    free(touched);
    return is_taken;
}

/* Returns our end of its stream, or -1. */
static int start_helper(struct jailed *helper, const char *path,
                        const jiffy_import_options *options, jiffy_error *error)
{
    struct export_start start = {options->size_limit};
    int ends[2] = {-1, -1}, source = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (source < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_system(error, "cannot open %s", path);
        io_close(&source);
        return -1;
    }
    int files[EXPORT_FILES] = {[EXPORT_FILE_SOURCE] = source, [EXPORT_FILE_STREAM] = ends[1]};
    struct jailed_plan plan = {
        .program = &program,
        .start = &start,
        .start_size = sizeof(start),
        .files = files,
        .file_count = EXPORT_FILES,
        .without = options->unsafe_without,
    };
    if (!job_start(helper, &plan, error))
        io_close(&ends[0]);
    close(source);
    close(ends[1]);
    return ends[0];
}

/* Its stream has been closed, so it is about to end if it has not. */
static void explain(struct jailed *helper, const char *path, jiffy_error *error)
{
    struct job_message last;
    if (job_hear(helper, &last, clock_deadline(JAILED_PATIENCE_MS), error))
        error_set(error, last.code, "cannot import %.300s: %s", path,
                  last.kind == JOB_FAILED ? last.text : "jiffy-unpack garbled it");
}

static bool fill(struct draft *draft, const char *path, const jiffy_import_options *options,
                 jiffy_error *error)
{
    struct jailed helper = JAILED_NONE;
    struct intake intake = {.draft = draft};
    intake.records.pages_left = options->size_limit / SNAPSHOT_PAGE_SIZE;
    int stream = start_helper(&helper, path, options, error);
    bool is_filled = stream >= 0 && unpacker_take_stream(&intake, stream, error);
    io_close(&stream);
    if (intake.is_broken)
        explain(&helper, path, error);
    spawner_release(&helper);
    return is_filled;
}

jiffy_snapshot *jiffy_snapshot_import_with(const char *name, const char *path,
                                           const jiffy_import_options *given, jiffy_error *error)
{
    jiffy_import_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !store_check_name("snapshot", name, true, error) ||
        !store_check_free(STORE_SNAPSHOT, name, error))
        return NULL;
    if (options.size_limit == 0)
        options.size_limit = IMPORT_DEFAULT_SIZE_LIMIT;

    struct draft draft;
    jiffy_snapshot *snapshot = NULL;
    if (draft_begin(&draft, STORE_SNAPSHOT, name, NULL, error) &&
        fill(&draft, path, &options, error))
        snapshot = draft_finish(&draft, false, error);
    draft_discard(&draft);
    return snapshot;
}

jiffy_snapshot *jiffy_snapshot_import(const char *name, const char *path, jiffy_error *error)
{
    return jiffy_snapshot_import_with(name, path, NULL, error);
}
