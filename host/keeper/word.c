/* What a keeper leaves in its folder for whoever finds it gone. */
#include "host/keeper/word.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"

static int room = -1;

/* Returns the file, open, or -1. */
static int make_file(int folder, const char *name, const void *bytes, size_t size)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && !io_write_at(fd, bytes, size, 0))
        io_close(&fd);
    return fd;
}

static bool warn(int folder, const struct mounts *mounts)
{
    char warning[MONITOR_AT_STAKE_SIZE];
    mounts_warn_of_loss(mounts, warning);
    if (!*warning)
        return true;
    int fd = make_file(folder, KEEPER_AT_STAKE, warning, strlen(warning));
    return fd >= 0 && close(fd) == 0;
}

bool word_prepare(int folder, const struct bed_record *record, jiffy_error *error)
{
    if (room < 0)
        room = make_file(folder, KEEPER_ROOM, &(jiffy_error){0}, sizeof(jiffy_error));
    return (room >= 0 && warn(folder, &record->start.mounts)) ||
           error_system(error, "cannot write to the folder of the sandbox '%s'",
                        record->start.name);
}

void word_withdraw(int folder)
{
    unlinkat(folder, KEEPER_AT_STAKE, 0);
}

void word_leave(int folder, struct local *local, const jiffy_error *why)
{
    if (!monitor_has_anything_at_stake(&local->monitor))
        word_withdraw(folder);
    if (io_write_at(room, why, sizeof(*why), 0))
        renameat(folder, KEEPER_ROOM, folder, KEEPER_ENDING);
}
