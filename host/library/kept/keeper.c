/* What both ends of the keeper's protocol use. */
#include "host/library/kept/keeper.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"

jiffy_snapshot *keeper_adopt_files(const char *name, int files[KEEPER_SNAPSHOT_FILES],
                                   jiffy_error *error)
{
    jiffy_snapshot *snapshot = stored_adopt(STORE_SNAPSHOT, name, files[0], &files[1], error);
    for (size_t i = 0; i < KEEPER_SNAPSHOT_FILES; i++)
        io_close(&files[i]);
    return snapshot;
}

int keeper_open_socket(int folder, bool listening)
{
    struct sockaddr_un address = {AF_UNIX};
    io_path(address.sun_path, folder, KEEPER_SOCKET); /* its real path may be too long for this */
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const struct sockaddr *name = (const struct sockaddr *)&address;
    if (fd >= 0 && (listening ? bind(fd, name, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
                              : connect(fd, name, sizeof(address)) < 0))
        io_close(&fd);
    return fd;
}

void keeper_remove_folder(const char *name)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, NULL);
    if (parent >= 0 && TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0 &&
        paths_format(path, NULL, "%s/%s", parent_path, name))
        store_remove_folder(path);
    io_unlock(&parent);
}
