/* The notes of an image or a snapshot that comes from elsewhere. */
#include "host/library/untrusted/foreign_notes.h"

#include <string.h>

#include "common/wire/notes.h"

static const struct {
    const char *prefix, *kept_as;
} allowed[] = {
    {NOTE_ENVIRONMENT, NOTE_ENVIRONMENT},
    {NOTE_FOLDER, NOTE_FOLDER},
    {NOTE_USER, NOTE_USER},
    {NOTE_ENTRYPOINT, NOTE_ENTRYPOINT},
    {NOTE_COMMAND, NOTE_COMMAND},
    {NOTE_IMAGE, NOTE_IMAGE},
    {NOTE_VOLUME, NOTE_WANTED_VOLUME},
    {NOTE_WANTED_VOLUME, NOTE_WANTED_VOLUME},
    {NOTE_SHARE, NOTE_SHARE}, /* but not its source */
};

static bool take_note(struct buffer *kept, const char *note)
{
    for (size_t i = 0; i < sizeof(allowed) / sizeof(*allowed); i++) {
        size_t length = strlen(allowed[i].prefix);
        if (strncmp(note, allowed[i].prefix, length) == 0)
            return buffer_append(kept, allowed[i].kept_as, strlen(allowed[i].kept_as)) &&
                   buffer_append_string(kept, note + length);
    }
    return true;
}

bool foreign_notes_take(struct buffer *kept, const char *notes, size_t size)
{
    for (size_t start = 0; start < size && memchr(notes + start, '\0', size - start);
         start += strlen(notes + start) + 1)
        if (!take_note(kept, notes + start))
            return false;
    return true;
}
