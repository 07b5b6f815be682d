/*
 * A snapshot's export: what jiffy-unpack reads, and what libjiffy reads of that helper. The first
 * byte chooses between a packed file, its contents, and the helper's stream.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zstd.h>

#include "common/wire/notes.h"
#include "host/helpers/unpack/unpack.h"
#include "host/library/store/unpacker.h"
#include "snapshot/checksum.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/helper.h"

#define SIZE_LIMIT (16 * SNAPSHOT_PAGE_SIZE) /* which a socket can hold */
#define PADDING (2 * SNAPSHOT_PAGE_SIZE)

static int source, stream[2];

void helper_clean_up(void)
{
}

static void work(void)
{
    unpack(source, stream[1], SIZE_LIMIT);
}

/* Gives the manifest its right checksum, and two pages more than the input has room for. */
static int pack_input(void)
{
    size_t size = fuzz_left() + PADDING, room = ZSTD_compressBound(size);
    struct export_header *header = fuzz_copy(size);
    struct snapshot_preamble *preamble = (struct snapshot_preamble *)(header + 1);
    size_t checked = header->manifest_size - sizeof(*preamble);
    if (checked < size - PADDING && checked % CHECKSUM_STRIPE == 0)
        preamble->checksum = checksum_of(preamble + 1, checked, 0);
    void *packed = malloc(room);
    int fd = fuzz_file(packed, ZSTD_compress(packed, room, header, size, 1));
    free(packed);
    free(header);
    return fd;
}

/* What is accepted makes a snapshot that is whole, within the limit, and mounts nothing. */
static bool take_stream(void)
{
    jiffy_error error = {0};
    struct draft draft;
    EXPECT(draft_begin(&draft, STORE_SNAPSHOT, "fuzz", NULL, NULL));
    struct intake intake = {.records.pages_left = SIZE_LIMIT / SNAPSHOT_PAGE_SIZE, .draft = &draft};
    bool is_taken = unpacker_take_stream(&intake, stream[0], &error);
    if (is_taken) {
        jiffy_snapshot *snapshot = draft_write_manifest(&draft, NULL);
        EXPECT(snapshot && jiffy_snapshot_verify(snapshot, NULL));
        EXPECT(!*stored_find_note(snapshot, NOTE_VOLUME) &&
               !*stored_find_note(snapshot, NOTE_KERNEL));
        jiffy_snapshot_close(snapshot);
    } else if (!intake.is_broken) {
        fuzz_check_error(&error);
    }
    draft_discard(&draft);
    return is_taken;
}

void fuzz_one(void)
{
    unsigned choice = fuzz_below(3);
    size_t size = fuzz_left();
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, stream) == 0);
    bool is_unpacked = false;
    void *bytes = choice == 1 ? NULL : fuzz_copy(size);
    if (choice == 2) {
        EXPECT(write(stream[1], bytes, size) == (ssize_t)size);
    } else {
        source = choice == 1 ? pack_input() : fuzz_file(bytes, size);
        lseek(source, 0, SEEK_SET);
        is_unpacked = helper_run(work);
        close(source);
    }
    free(bytes);
    close(stream[1]);
    if (choice == 2 || is_unpacked)
        EXPECT(take_stream() || !is_unpacked);
    close(stream[0]);
}
