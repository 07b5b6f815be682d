/*
 * An archive, as the importer reads it: a root folder or a container image, into ext4. Checksums
 * and digests are waved through, since no mutation would get them right.
 */
#include <ext2fs/ext2fs.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/helpers/import/convert.h"
#include "host/helpers/import/digest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/helper.h"

#define SIZE_LIMIT (1 << 20)
#define TAR_BLOCK 512
#define TAR_CHECKSUM 148 /* offsets in a header */
#define TAR_MAGIC 257

static int source;

__typeof__(digest_end) __wrap_digest_end;
void __wrap_digest_end(struct digest *digest, const char *part)
{
    EXPECT(digest->hash && *part);
}

__typeof__(digest_check) __wrap_digest_check;
void __wrap_digest_check(struct span span, const char *expected, const char *part)
{
    (void)span, (void)part;
    digest_begin(expected);
}

/* The catalog's database, which only the end of the importer would close. */
static sqlite3 *database;

__typeof__(sqlite3_open) __real_sqlite3_open, __wrap_sqlite3_open;
int __wrap_sqlite3_open(const char *name, sqlite3 **opened)
{
    int status = __real_sqlite3_open(name, opened);
    database = *opened;
    return status;
}

void helper_clean_up(void)
{
    sqlite3_progress_handler(database, 0, NULL, NULL);
    for (sqlite3_stmt *statement; (statement = sqlite3_next_stmt(database, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(database);
}

static void mend_checksums(char *bytes, size_t size)
{
    for (char *block = bytes; block + TAR_BLOCK <= bytes + size; block += TAR_BLOCK) {
        if (memcmp(block + TAR_MAGIC, "ustar", strlen("ustar")) != 0)
            continue;
        unsigned sum = 0;
        memset(block + TAR_CHECKSUM, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)block[i];
        snprintf(block + TAR_CHECKSUM, 8, "%06o", sum);
    }
}

static void work(void)
{
    convert(&(struct import_start){IMPORT_ARCHIVE, .size_limit = SIZE_LIMIT}, dup(source));
}

void fuzz_one(void)
{
    size_t size = fuzz_left();
    char *bytes = fuzz_copy(size);
    mend_checksums(bytes, size);
    source = fuzz_file(bytes, size);
    lseek(source, 0, SEEK_SET);
    free(bytes);

    /* What these two set up for good must not count as a run's. */
    sqlite3_initialize();
    initialize_ext2_error_table();
    if (helper_run(work)) {
        ext2_filsys system;
        EXPECT(ext2fs_open(IMPORT_DISK, EXT2_FLAG_64BITS, 0, 0, unix_io_manager, &system) == 0);
        ext2fs_close_free(&system);
    }
    unlink(IMPORT_DISK);
    unlink(IMPORT_NOTES);
    close(source);
}
