/* Small findings that are slow to work out. No failure here is an error. */
#include "host/library/store/memo.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/io.h"
#include "common/paths.h"
#include "host/library/store/store.h"
#include "snapshot/checksum.h"

#define FOLDER "memos"

struct memo {
    uint64_t circumstances, finding;
};

static int open_memo(const char *subject, int flags)
{
    char padded[PATH_MAX] = {0}, relative[32], path[PATH_MAX];
    snprintf(padded, sizeof(padded), "%s", subject);
    snprintf(relative, sizeof(relative), FOLDER "/%016" PRIx64,
             checksum_of(padded, sizeof(padded), 0));
    return paths_state(path, relative, NULL) ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

bool memo_recall(const char *subject, uint64_t circumstances, uint64_t *finding)
{
    struct memo memo;
    int fd = open_memo(subject, O_RDONLY);
    bool holds =
        fd >= 0 && io_read_at(fd, &memo, sizeof(memo), 0) && memo.circumstances == circumstances;
    if (holds)
        *finding = memo.finding;
    io_close(&fd);
    return holds;
}

void memo_keep(const char *subject, uint64_t circumstances, uint64_t finding)
{
    char folder[PATH_MAX];
    if (!paths_state(folder, FOLDER, NULL) || !paths_make_folder(folder, NULL))
        return;
    int fd = open_memo(subject, O_WRONLY | O_CREAT);
    if (fd >= 0)
        io_write_at(fd, &(struct memo){circumstances, finding}, sizeof(struct memo), 0);
    io_close(&fd);
}

void memo_forget_all(void)
{
    char folder[PATH_MAX];
    if (paths_state(folder, FOLDER, NULL))
        store_remove_folder(folder);
}
