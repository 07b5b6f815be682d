/* The functions of host/library/untrusted that no other fuzzer reaches. The first byte chooses. */
#include <stdlib.h>
#include <string.h>

#include "common/wire/files/share.h"
#include "common/wire/network.h"
#include "common/wire/notes.h"
#include "host/library/untrusted/changes.h"
#include "host/library/untrusted/foreign_notes.h"
#include "host/library/untrusted/job_message.h"
#include "host/library/untrusted/journal.h"
#include "host/library/untrusted/mount_text.h"
#include "host/library/untrusted/processes.h"
#include "host/library/untrusted/superblock.h"
#include "host/library/untrusted/verdict.h"
#include "tests/fuzz/fuzz.h"

static void check_verdict(void)
{
    struct jailed_verdict verdict;
    fuzz_bytes(&verdict, sizeof(verdict));
    if (verdict_check(&verdict, sizeof(verdict) - fuzz_below(2)))
        EXPECT(memchr(verdict.action, '\0', sizeof(verdict.action)) && verdict.error_number >= 0);
}

static void check_job_message(void)
{
    struct job_message message;
    fuzz_bytes(&message, sizeof(message));
    if (!job_message_check(&message, sizeof(message) - fuzz_below(2)))
        return;
    EXPECT(message.kind < JOB_KINDS && memchr(message.text, '\0', sizeof(message.text)));
    EXPECT(message.code != JIFFY_OK && message.code != JIFFY_ERROR_JAIL);
    if (job_message_names_part(&message))
        EXPECT(message.text[0] != '/' && !strstr(message.text, "/."));
}

static void check_notes(void)
{
    struct buffer kept = {0};
    size_t size = fuzz_left();
    char *notes = fuzz_copy(size);
    EXPECT(foreign_notes_take(&kept, notes, size));
    for (const char *note; buffer_size(&kept) > 0; buffer_consume(&kept, strlen(note) + 1)) {
        note = buffer_front(&kept);
        EXPECT(memchr(note, '\0', buffer_size(&kept)));
        EXPECT(strncmp(note, NOTE_VOLUME, strlen(NOTE_VOLUME)) != 0);
        EXPECT(strncmp(note, NOTE_SHARE_SOURCE, strlen(NOTE_SHARE_SOURCE)) != 0);
    }
    buffer_free(&kept);
    free(notes);
}

static void check_mount(void)
{
    struct mount mount;
    char *note = fuzz_copy(fuzz_left() + 1);
    if (mount_text_parse_note(note, &mount))
        EXPECT(mount.is_read_only && mount.path[0] == '/' &&
               memchr(mount.path, '\0', sizeof(mount.path)) &&
               memchr(mount.name, '\0', sizeof(mount.name)));
    free(note);
}

static void check_superblock(void)
{
    uint64_t size;
    uint8_t *start = fuzz_copy(SUPERBLOCK_READ_SIZE);
    EXPECT(!superblock_measure(start, &size) || size % 1024 == 0 || size == UINT64_MAX);
    free(start);
}

static void check_journal(void)
{
    uint64_t added = fuzz_number(CHOOSE(3, 8));
    size_t size = fuzz_left();
    char *lines = fuzz_copy(size);
    size_t spoilt = journal_count_spoilt(lines, size, added);
    EXPECT(spoilt == 0 || spoilt == size || (spoilt < size && lines[spoilt - 1] == '\n'));
    free(lines);
}

static void check_share(void)
{
    unsigned slot, number;
    char *note = fuzz_copy(fuzz_left() + 1);
    const char *path = mount_text_parse_share(note, &slot, &number);
    EXPECT(!path || (*path == '/' && slot < SHARE_SLOTS));
    free(note);
}

static void check_changes(void)
{
    jiffy_error error;
    size_t size = fuzz_left();
    char *list = fuzz_copy(size);
    jiffy_change **changes = changes_parse(list, size, &error);
    if (!changes)
        fuzz_check_error(&error);
    for (jiffy_change **change = changes; change && *change; change++)
        EXPECT((*change)->kind >= JIFFY_CHANGE_ADDED && (*change)->kind <= JIFFY_CHANGE_DELETED &&
               *(*change)->path != '/' && !strstr((*change)->path, "/../"));
    free(changes);
    free(list);
}

static void check_watch(void)
{
    jiffy_error error;
    jiffy_watch_event event;
    size_t size = fuzz_left();
    char *bytes = fuzz_copy(size);
    ssize_t taken = changes_take_event(bytes, size, &event, &error);
    if (taken < 0)
        fuzz_check_error(&error);
    if (taken > 0)
        EXPECT((size_t)taken <= size && event.kind <= JIFFY_WATCH_CHANGED &&
               (event.kind == JIFFY_WATCH_NONE ||
                (*event.path != '/' && !strstr(event.path, "/../"))));
    free(bytes);
}

static void check_processes(void)
{
    jiffy_error error;
    size_t size = fuzz_left(), text_size = 0;
    char *list = fuzz_copy(size);
    jiffy_process_info **processes = processes_parse(list, size, &error);
    if (!processes)
        fuzz_check_error(&error);
    for (jiffy_process_info **process = processes; process && *process; process++)
        for (const char *const *argument = (*process)->arguments; *argument; argument++)
            text_size += strlen(*argument);
    EXPECT(text_size <= size);
    free(processes);
    free(list);
}

void fuzz_one(void)
{
    static void (*const parts[])(void) = {
        check_verdict, check_job_message, check_notes,   check_mount, check_superblock,
        check_journal, check_share,       check_changes, check_watch, check_processes};
    parts[fuzz_below(COUNT(parts))]();
}
