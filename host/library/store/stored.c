/* An open snapshot or image, and the functions that only read or remove one. */
#include "host/library/store/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/wire/notes.h"

#define BLOCK_SIZE 512 /* of st_blocks */

void stored_layer_name(char name[STORED_LAYER_NAME_SIZE], unsigned index)
{
    snprintf(name, STORED_LAYER_NAME_SIZE, "layer-%u", index);
}

static bool damaged(const jiffy_snapshot *snapshot, const char *problem, jiffy_error *error)
{
    if (problem == snapshot_unreadable)
        return error_system(error, "cannot read the %s '%s'", store_noun(snapshot->kind),
                            snapshot->name);
    return store_explain_unusable(JIFFY_ERROR_DAMAGED, snapshot->kind, snapshot->name, problem,
                                  error);
}

/* Where the files come from: a folder, or else descriptors. */
struct source {
    int folder, manifest;
    const int *layers;
};

static int open_file(jiffy_snapshot *snapshot, int folder, const char *name, int lent,
                     uint64_t *size, jiffy_error *error)
{
    struct stat file;
    int fd = folder >= 0 ? openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                         : fcntl(lent, F_DUPFD_CLOEXEC, 0);
    bool is_known = fd >= 0 && fstat(fd, &file) == 0, is_other = is_known && !S_ISREG(file.st_mode);
    if (is_known && !is_other && fcntl(fd, F_SETFL, 0) == 0) {
        snapshot->info.stored_size += (uint64_t)file.st_blocks * BLOCK_SIZE;
        *size = (uint64_t)file.st_size;
        return fd;
    }
    char problem[64];
    snprintf(problem, sizeof(problem), "its file '%s' is missing", name);
    if (is_other || errno == ENOENT)
        damaged(snapshot, problem, error);
    else
        error_system(error, "cannot open the %s '%s'", store_noun(snapshot->kind), snapshot->name);
    io_close(&fd);
    return -1;
}

static bool read_manifest(jiffy_snapshot *snapshot, const struct source *source, jiffy_error *error)
{
    uint64_t size;
    if ((snapshot->manifest = open_file(snapshot, source->folder, STORED_MANIFEST, source->manifest,
                                        &size, error)) < 0)
        return false;
    if (size > SNAPSHOT_MANIFEST_MAX)
        return damaged(snapshot, "its manifest is not one of Jiffy's", error);
    if (!(snapshot->bytes = malloc(size + 1)))
        return error_memory(error);
    if (!io_read_at(snapshot->manifest, snapshot->bytes, size, 0))
        return error_system(error, "cannot read the manifest of '%s'", snapshot->name);

    const char *problem = snapshot_parse(&snapshot->contents, snapshot->bytes, size);
    if (problem == snapshot_unknown_version)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the %s '%s' is damaged, or was made by a later release: %s; upgrade "
                         "Jiffy, or remove it and make it again",
                         store_noun(snapshot->kind), snapshot->name, problem);
    if (!problem && (snapshot->contents.header->state_size > 0) != (snapshot->kind != STORE_IMAGE))
        problem = "its manifest is of the wrong kind";
    return !problem || damaged(snapshot, problem, error);
}

static bool open_layers(jiffy_snapshot *snapshot, const struct source *source, jiffy_error *error)
{
    for (unsigned i = 0; i < snapshot->contents.header->layer_count; i++) {
        char name[STORED_LAYER_NAME_SIZE];
        uint64_t size;
        stored_layer_name(name, i);
        if ((snapshot->contents.layers[i] =
                 open_file(snapshot, source->folder, name, source->layers ? source->layers[i] : -1,
                           &size, error)) < 0)
            return false;
    }
    const char *problem = snapshot_check_layers(&snapshot->contents);
    return !problem || damaged(snapshot, problem, error);
}

/* The first after the value `previous`, or the first of all for NULL. */
static const char *next_note(const jiffy_snapshot *snapshot, const char *prefix,
                             const char *previous)
{
    const struct snapshot *contents = &snapshot->contents;
    const char *end = contents->notes + contents->header->notes_size;
    for (const char *note = previous ? previous + strlen(previous) + 1 : contents->notes;
         note < end; note += strlen(note) + 1)
        if (strncmp(note, prefix, strlen(prefix)) == 0)
            return note + strlen(prefix);
    return NULL;
}

const char *stored_find_note(const jiffy_snapshot *snapshot, const char *prefix)
{
    const char *value = next_note(snapshot, prefix, NULL);
    return value ? value : "";
}

const char **stored_list_notes(const jiffy_snapshot *snapshot, const char *prefix)
{
    size_t count = 0;
    for (const char *value = NULL; (value = next_note(snapshot, prefix, value));)
        count++;
    const char **values = calloc(count + 1, sizeof(*values));
    for (size_t i = 0; values && i < count; i++)
        values[i] = next_note(snapshot, prefix, i > 0 ? values[i - 1] : NULL);
    return values;
}

static bool describe(jiffy_snapshot *snapshot, jiffy_error *error)
{
    const struct snapshot *contents = &snapshot->contents;
    const struct snapshot_header *header = contents->header;
    jiffy_snapshot_info *info = &snapshot->info;
    info->name = snapshot->name;
    info->image = stored_find_note(snapshot, NOTE_IMAGE);
    if (!store_check_name("image", info->image, false, NULL))
        info->image = "";
    info->format_version = (uint32_t)header->preamble.version;
    info->agent_version = header->agent_version;
    info->cpus = header->cpu_count;
    info->layers = header->layer_count;
    info->created = header->created;
    info->memory_size = (uint64_t)header->page_count[SNAPSHOT_MEMORY] * SNAPSHOT_PAGE_SIZE;
    info->disk_size = (uint64_t)header->page_count[SNAPSHOT_DISK] * SNAPSHOT_PAGE_SIZE;
    info->memory_extents = header->extent_count[SNAPSHOT_MEMORY];
    for (uint32_t i = 0; i < info->memory_extents; i++) {
        info->memory_pages += contents->extents[SNAPSHOT_MEMORY][i].count;
        info->mapped_extents +=
            contents->extents[SNAPSHOT_MEMORY][i].flags & SNAPSHOT_EXTENT_MAPPED;
    }
    for (uint32_t i = 0; i < header->run_count; i++)
        info->working_set_pages += contents->runs[i].count;
    info->entrypoint = stored_list_notes(snapshot, NOTE_ENTRYPOINT);
    info->command = stored_list_notes(snapshot, NOTE_COMMAND);
    info->environment = stored_list_notes(snapshot, NOTE_ENVIRONMENT);
    info->folder = stored_find_note(snapshot, NOTE_FOLDER);
    info->user = stored_find_note(snapshot, NOTE_USER);
    info->checksum = header->preamble.checksum;
    return (info->entrypoint && info->command && info->environment) || error_memory(error);
}

static jiffy_snapshot *load(const struct source *source, enum store_kind kind, const char *name,
                            jiffy_error *error)
{
    jiffy_snapshot *snapshot = malloc(sizeof(*snapshot));
    if (!snapshot) {
        error_memory(error);
        return NULL;
    }
    *snapshot = (jiffy_snapshot){.references = 1, .kind = kind, .manifest = -1};
    supplies_init(&snapshot->supplies);
    snprintf(snapshot->name, sizeof(snapshot->name), "%s", name);
    for (size_t i = 0; i < SNAPSHOT_LAYERS_MAX; i++)
        snapshot->contents.layers[i] = -1;
    if (!read_manifest(snapshot, source, error) || !open_layers(snapshot, source, error) ||
        !describe(snapshot, error)) {
        jiffy_snapshot_close(snapshot);
        return NULL;
    }
    return snapshot;
}

jiffy_snapshot *stored_adopt(enum store_kind kind, const char *name, int manifest,
                             const int layers[SNAPSHOT_LAYERS_MAX], jiffy_error *error)
{
    return load(&(struct source){-1, manifest, layers}, kind, name, error);
}

jiffy_snapshot *stored_open_at(int folder, const char *name, jiffy_error *error)
{
    return load(&(struct source){folder, -1, NULL}, STORE_SNAPSHOT, name, error);
}

jiffy_snapshot *stored_open(enum store_kind kind, const char *name, jiffy_error *error)
{
    /*
     * A folder that is replaced or removed while it is being opened looks damaged the first time.
     */
    jiffy_snapshot *snapshot = NULL;
    for (int tries = 0; tries < 2 && !snapshot; tries++) {
        int folder = store_open(kind, name, error);
        if (folder < 0)
            return NULL;
        snapshot = load(&(struct source){folder, -1, NULL}, kind, name, error);
        close(folder);
    }
    return snapshot;
}

static bool is_current(jiffy_snapshot *found, const struct stored_source *source)
{
    uint64_t key = found->contents.header->source_key;
    return key == 0 ||
           (key == source->key && (!source->fits || source->fits(source->context, found)));
}

static jiffy_snapshot *open_if_current(enum store_kind kind, const char *name,
                                       const struct stored_source *source, bool *is_due,
                                       jiffy_error *error)
{
    jiffy_error failure;
    jiffy_snapshot *found = stored_open(kind, name, &failure);
    if (found) {
        *is_due = !is_current(found, source);
    } else {
        /* No user can give a snapshot such a name, so one from a later release is only a cache. */
        bool is_too_new = failure.code == JIFFY_ERROR_INCOMPATIBLE && kind == STORE_SNAPSHOT;
        *is_due = failure.code == JIFFY_ERROR_NOT_FOUND || is_too_new;
    }
    if (!found && !*is_due)
        error_copy(error, &failure);
    if (*is_due)
        jiffy_snapshot_close(found);
    return *is_due ? NULL : found;
}

jiffy_snapshot *stored_open_cached(enum store_kind kind, const char *name,
                                   const struct stored_source *source, jiffy_error *error)
{
    bool is_due;
    jiffy_snapshot *found = open_if_current(kind, name, source, &is_due, error);
    int lock = is_due ? store_lock(name, error) : -1;
    if (lock < 0)
        return found;
    found = open_if_current(kind, name, source, &is_due, error);
    if (is_due)
        found = source->make(source->context, name, error);
    io_unlock(&lock);
    return found;
}

jiffy_snapshot *stored_retain(jiffy_snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

static bool read_pages(const jiffy_snapshot *snapshot, unsigned layer, uint64_t position,
                       unsigned count, void *pages, jiffy_error *error)
{
    const char *problem = snapshot_read_pages(&snapshot->contents, layer, position, count, pages);
    return !problem || damaged(snapshot, problem, error);
}

static bool walk_extent(const jiffy_snapshot *snapshot, enum snapshot_space space,
                        const struct snapshot_extent *extent, stored_visitor *visit, void *context,
                        uint8_t *pages, jiffy_error *error)
{
    for (uint32_t done = 0, count; done < extent->count; done += count) {
        count = extent->count - done < SNAPSHOT_READ_MAX ? extent->count - done : SNAPSHOT_READ_MAX;
        if (!read_pages(snapshot, extent->layer, (uint64_t)extent->position + done, count, pages,
                        error) ||
            !visit(context, space, extent->first + done, count, pages, error))
            return false;
    }
    return true;
}

bool stored_walk_pages(const jiffy_snapshot *snapshot, unsigned first_layer, stored_visitor *visit,
                       void *context, jiffy_error *error)
{
    const struct snapshot *contents = &snapshot->contents;
    uint8_t *pages = malloc((size_t)SNAPSHOT_READ_MAX * SNAPSHOT_PAGE_SIZE);
    bool walked = pages || error_memory(error);
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        for (uint32_t i = 0; walked && i < contents->header->extent_count[space]; i++)
            if (contents->extents[space][i].layer >= first_layer)
                walked = walk_extent(snapshot, space, &contents->extents[space][i], visit, context,
                                     pages, error);
    free(pages);
    return walked;
}

jiffy_snapshot *jiffy_snapshot_open(const char *name, jiffy_error *error)
{
    return stored_open(STORE_SNAPSHOT, name, error);
}

void jiffy_snapshot_close(jiffy_snapshot *snapshot)
{
    if (!snapshot || --snapshot->references > 0)
        return;
    supplies_release(&snapshot->supplies);
    for (size_t i = 0; i < SNAPSHOT_LAYERS_MAX; i++)
        io_close(&snapshot->contents.layers[i]);
    io_close(&snapshot->manifest);
    free((void *)snapshot->info.entrypoint);
    free((void *)snapshot->info.command);
    free((void *)snapshot->info.environment);
    free(snapshot->bytes);
    free(snapshot);
}

bool jiffy_snapshot_preload(jiffy_snapshot *snapshot)
{
    return supplies_preload(&snapshot->supplies, &snapshot->contents);
}

const jiffy_snapshot_info *jiffy_snapshot_describe(const jiffy_snapshot *snapshot)
{
    return &snapshot->info;
}

const char *jiffy_snapshot_conflict(const jiffy_snapshot *snapshot,
                                    const jiffy_snapshot_options *wanted)
{
    const jiffy_snapshot_info *info = &snapshot->info;
    jiffy_snapshot_options asked;
    if (!error_check_options(&asked, sizeof(asked), wanted, NULL))
        return "size";
    if (asked.kernel)
        return "kernel";
    if (asked.cpus && asked.cpus != info->cpus)
        return "cpus";
    if (asked.memory_size && asked.memory_size != info->memory_size)
        return "memory_size";
    return asked.disk_size && asked.disk_size != info->disk_size ? "disk_size" : NULL;
}

static bool verify_layer(const jiffy_snapshot *snapshot, unsigned layer, void *pages,
                         jiffy_error *error)
{
    uint64_t total = snapshot->contents.header->layers[layer].page_count;
    for (uint64_t position = 0; position < total; position += SNAPSHOT_READ_MAX) {
        uint64_t count =
            total - position < SNAPSHOT_READ_MAX ? total - position : SNAPSHOT_READ_MAX;
        if (!read_pages(snapshot, layer, position, (unsigned)count, pages, error))
            return false;
    }
    return true;
}

bool jiffy_snapshot_verify(const jiffy_snapshot *snapshot, jiffy_error *error)
{
    /* The handle may be old, so the files are read anew. */
    size_t size = snapshot->contents.header->preamble.size;
    size_t batch = (size_t)SNAPSHOT_READ_MAX * SNAPSHOT_PAGE_SIZE;
    void *bytes = malloc(size > batch ? size : batch);
    if (!bytes)
        return error_memory(error);
    const char *problem = snapshot_check_layers(&snapshot->contents);
    bool is_read = io_read_at(snapshot->manifest, bytes, size, 0);
    if (!is_read && errno != ENODATA)
        problem = snapshot_unreadable;
    else if (!is_read || memcmp(bytes, snapshot->bytes, size) != 0)
        problem = "its manifest has changed";

    bool whole = !problem || damaged(snapshot, problem, error);
    for (unsigned i = 0; whole && i < snapshot->contents.header->layer_count; i++)
        whole = verify_layer(snapshot, i, bytes, error);
    free(bytes);
    return whole;
}

bool jiffy_snapshot_remove(const char *name, jiffy_error *error)
{
    return store_remove(STORE_SNAPSHOT, name, error);
}

char **jiffy_snapshot_list(jiffy_error *error)
{
    return store_list(STORE_SNAPSHOT, error);
}
