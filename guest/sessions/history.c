/* The latest output of one command, as the frames that carried it. */
#include "guest/sessions/history.h"

#include <string.h>

static struct agent_header header_at(const struct buffer *frames, size_t offset)
{
    struct agent_header header;
    memcpy(&header, buffer_front(frames) + offset, sizeof(header));
    return header;
}

void history_add(struct history *history, uint32_t type, const void *bytes, size_t size)
{
    struct buffer *frames = &history->frames;
    struct agent_header header = {type, (uint32_t)size};
    while (buffer_size(frames) > 0) {
        size_t oldest = sizeof(header) + header_at(frames, 0).size;
        if (buffer_size(frames) - oldest + size < AGENT_HISTORY_SIZE)
            break;
        buffer_consume(frames, oldest);
        history->is_cut = true;
    }
    if (!buffer_reserve(frames, sizeof(header) + size)) {
        history->is_cut = true;
        return;
    }
    buffer_append(frames, &header, sizeof(header));
    buffer_append(frames, bytes, size);
}

void history_replay(const struct history *history, struct session *session)
{
    const struct buffer *frames = &history->frames;
    for (size_t offset = 0; offset < buffer_size(frames);) {
        struct agent_header header = header_at(frames, offset);
        offset += sizeof(header);
        session_send(session, header.type, buffer_front(frames) + offset, header.size);
        offset += header.size;
    }
}
