/* Stores a sandbox's root disk as an image. Carries guest-controlled pages, and reads none. */
#include <string.h>

#include "common/error.h"
#include "common/wire/notes.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/store/draft.h"
#include "host/library/system/cancel.h"

static bool add_notes(struct buffer *notes, const char *prefix, const char *const *values)
{
    for (; *values; values++)
        if (!buffer_append(notes, prefix, strlen(prefix)) || !buffer_append_string(notes, *values))
            return false;
    return true;
}

static bool add_note(struct buffer *notes, const char *prefix, const char *value)
{
    return !*value || add_notes(notes, prefix, JIFFY_STRINGS(value));
}

static bool note_settings(struct buffer *notes, const jiffy_image_settings *own,
                          const jiffy_snapshot_info *old, jiffy_error *error)
{
    if (!add_notes(notes, NOTE_ENVIRONMENT,
                   own->environment ? own->environment : old->environment) ||
        !add_note(notes, NOTE_FOLDER, own->folder ? own->folder : old->folder) ||
        !add_note(notes, NOTE_USER, own->user ? own->user : old->user) ||
        !add_notes(notes, NOTE_ENTRYPOINT, own->entrypoint ? own->entrypoint : old->entrypoint) ||
        !add_notes(notes, NOTE_COMMAND, own->command ? own->command : old->command))
        return error_memory(error);
    return buffer_size(notes) <= NOTE_SETTINGS_SIZE_MAX ||
           error_set(error, JIFFY_ERROR_LIMIT, "an image's settings may take %d KiB in all",
                     NOTE_SETTINGS_SIZE_MAX >> 10);
}

static bool add_if_disk(void *draft, enum snapshot_space space, uint32_t first, uint32_t count,
                        const uint8_t *pages, jiffy_error *error)
{
    return cancel_check(error) &&
           (space != SNAPSHOT_DISK || draft_add_pages(draft, space, first, count, pages, error));
}

static bool store_disk(const jiffy_snapshot *saved, const char *name,
                       const jiffy_image_settings *settings, jiffy_error *error)
{
    struct draft draft;
    jiffy_snapshot *image = NULL;
    if (draft_begin(&draft, STORE_IMAGE, name, NULL, error) &&
        note_settings(&draft.notes, settings, &saved->info, error) &&
        stored_walk_pages(saved, 0, add_if_disk, &draft, error) &&
        draft_seal_layer(&draft, error)) {
        draft.header.page_count[SNAPSHOT_DISK] = saved->contents.header->page_count[SNAPSHOT_DISK];
        image = draft_finish(&draft, true, error);
    }
    draft_discard(&draft);
    jiffy_snapshot_close(image);
    return image != NULL;
}

bool jiffy_sandbox_save_image(jiffy_sandbox *sandbox, const char *name,
                              const jiffy_image_settings *given, jiffy_error *error)
{
    jiffy_image_settings settings;
    if (!error_check_options(&settings, sizeof(settings), given, error) ||
        !store_check_name("image", name, true, error) ||
        !request_check_environment(settings.environment, error))
        return false;
    jiffy_snapshot *saved = sandbox->driver->checkpoint(sandbox, true, error);
    bool is_stored = saved && store_disk(saved, name, &settings, error);
    jiffy_snapshot_close(saved);
    return is_stored;
}
