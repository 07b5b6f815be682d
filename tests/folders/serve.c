/*
 * Starts jiffy-folders as libjiffy does, with no VM, and holds it until its input ends.
 *
 *   serve SOCKET FOLDER:PATH[:MODE] QUOTA
 *
 * It prints the helper's process id once the guest is ready, and at the end how it failed, if it
 * did.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/library/vm/folders.h"
#include "host/library/vm/servers.h"

int main(int count, char **arguments)
{
    static struct folders folders;
    static struct server server;
    const struct folder *folder = &folders.slots[0];
    jiffy_error error;
    if (count != 4)
        errx(EXIT_FAILURE, "give a socket, a folder and a quota");
    if (!folders_parse(JIFFY_STRINGS(arguments[2]), 0, &(struct mounts){0}, &folders, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    struct server_plan plan = {
        .start = {folder->mount, folder->is_unguarded, jiffy_parse_size(arguments[3])},
        .folder = folders_open(folder, &error),
        .connection = (int)strtol(arguments[1], NULL, 10),
    };
    if (plan.folder < 0 ||
        !servers_start(&server, &plan, &(struct jail_process){.pidfd = -1}, -1, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    close(plan.connection);
    printf("%d\n", server.jailed.process.pid);
    fflush(stdout);

    while (getchar() != EOF)
        continue;
    if (servers_stop(&server, 1, &error))
        puts(error.message);
    return EXIT_SUCCESS;
}
