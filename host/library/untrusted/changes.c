/* The agent's lists of what has changed. Reads guest-controlled bytes. */
#include "host/library/untrusted/changes.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/wire/agent.h"
#include "common/wire/files/tree.h"

#define RECORD_SIZE_MIN sizeof("Ax")

static bool is_plain_path(const char *path)
{
    for (size_t size; tree_name_is_plain(path, size = strcspn(path, "/")); path += size + 1)
        if (!path[size])
            return true;
    return false;
}

/* Each record is a letter, a path and a NUL. After the pointers come the changes and the paths. */
jiffy_change **changes_parse(const char *list, size_t size, jiffy_error *error)
{
    static const char letters[] = "ACD"; /* in the order of jiffy_change_kind */
    size_t most = size / RECORD_SIZE_MIN, count = 0;
    jiffy_change **pointers =
        calloc(1, (most + 1) * (sizeof(void *) + sizeof(**pointers)) + size + 1);
    if (!pointers) {
        error_memory(error);
        return NULL;
    }
    jiffy_change *changes = (jiffy_change *)(pointers + most + 1);
    const char *record = memcpy(changes + most, list, size), *end = record + size;
    for (; record < end; record += strlen(record) + 1, count++) {
        const char *letter = *record ? strchr(letters, *record) : NULL;
        if (!letter || !memchr(record, '\0', (size_t)(end - record)) ||
            !is_plain_path(record + 1)) {
            free(pointers);
            error_set(error, JIFFY_ERROR_GUEST,
                      "the guest's agent garbled a list of changes; discard this sandbox");
            return NULL;
        }
        changes[count] =
            (jiffy_change){record + 1, JIFFY_CHANGE_ADDED + (unsigned)(letter - letters)};
        pointers[count] = &changes[count];
    }
    return pointers;
}

ssize_t changes_take_event(const char *bytes, size_t size, jiffy_watch_event *event,
                           jiffy_error *error)
{
    /* In the order of jiffy_watch_kind. */
    static const char letters[] = {AGENT_WATCH_BEGUN,   AGENT_WATCH_CREATED, AGENT_WATCH_WRITTEN,
                                   AGENT_WATCH_REMOVED, AGENT_WATCH_RENAMED, AGENT_WATCH_CHANGED};
    const char *end = size > 0 ? memchr(bytes, '\0', size) : NULL;
    if (!end && size <= PATH_MAX)
        return 0;
    const char *letter = end ? memchr(letters, *bytes, sizeof(letters)) : NULL;
    if (!letter || (letter == letters ? bytes[1] != '\0' : !is_plain_path(bytes + 1))) {
        error_set(error, JIFFY_ERROR_GUEST,
                  "the guest's agent garbled a change to a file; discard this sandbox");
        return -1;
    }
    *event = (jiffy_watch_event){(jiffy_watch_kind)(letter - letters), bytes + 1};
    return end + 1 - bytes;
}
