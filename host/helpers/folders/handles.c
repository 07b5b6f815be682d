/* The files that the guest has open. Reads guest-controlled values: their handles. */
#include "host/helpers/folders/handles.h"

#include <errno.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/tree.h"
#include "host/helpers/folders/quota.h"

static struct handle {
    bool is_open;
    int fd;
    dev_t device;
    ino_t inode;
} handles[HANDLES_MAX]; /* a handle's number is its index plus 1 */
static uint32_t count;  /* none is open from here on */

uint32_t handles_add(int fd)
{
    struct stat file;
    uint32_t index = 0;
    while (index < count && handles[index].is_open)
        index++;
    errno = EMFILE;
    if (index == HANDLES_MAX || fstat(fd, &file) < 0) {
        io_close(&fd);
        return 0;
    }
    handles[index] = (struct handle){true, fd, file.st_dev, file.st_ino};
    count += index == count;
    return index + 1;
}

int handles_find(uint32_t handle)
{
    errno = EBADF;
    return handle > 0 && handle <= count && handles[handle - 1].is_open ? handles[handle - 1].fd
                                                                        : -1;
}

static void credit_unless_open(const struct stat *file)
{
    for (const struct handle *handle = handles; handle < handles + count; handle++)
        if (handle->is_open && handle->device == file->st_dev && handle->inode == file->st_ino)
            return;
    quota_count(-quota_size_of(file));
}

bool handles_close(uint32_t handle)
{
    struct stat file;
    int fd = handles_find(handle);
    if (fd < 0)
        return false;
    handles[handle - 1].is_open = false;
    while (count > 0 && !handles[count - 1].is_open)
        count--;
    if (fstat(fd, &file) == 0 && file.st_nlink == 0)
        credit_unless_open(&file);
    return close(fd) == 0;
}

void handles_close_all(void)
{
    while (count > 0)
        handles_close(count);
}

void handles_note_removal(const struct stat *before)
{
    quota_count(-TREE_ENTRY_COST);
    if (before->st_nlink == 1)
        credit_unless_open(before);
}
