/* Loads further modules when the kernel asks for them. They stay in the initial RAM disk. */
#include "guest/agent/modprobe.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/module.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER "/on-demand"
#define INDEX "index" /* in each line: an alias, and the files to load for it, in order */
#define OWN_NAME "modprobe"
#define IMAGE_MODPROBE "/sbin/modprobe"

#ifndef MODULE_INIT_COMPRESSED_FILE
#define MODULE_INIT_COMPRESSED_FILE 4
#endif

static int folder;

void modprobe_keep(void)
{
    folder = link("/init", FOLDER "/" OWN_NAME) == 0 ? open(FOLDER, O_PATH | O_CLOEXEC) : -1;
}

void modprobe_register(void)
{
    int setting = folder >= 0 ? open("/proc/sys/kernel/modprobe", O_WRONLY | O_CLOEXEC) : -1;
    if (setting < 0)
        return;
    dprintf(setting, "/proc/1/fd/%d/" OWN_NAME, folder);
    close(setting);
}

static bool load_all(char *files)
{
    for (const char *name; (name = strsep(&files, " \n")) && *name;) {
        int fd = open(name, O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, fd, "", MODULE_INIT_COMPRESSED_FILE) < 0 && errno != EEXIST)
            return false;
    }
    return true;
}

int modprobe_main(int count, char **arguments)
{
    char line[1024];
    FILE *index = chdir(dirname(arguments[0])) == 0 ? fopen(INDEX, "re") : NULL;
    bool loaded = false;
    while (index && !loaded && fgets(line, sizeof(line), index)) {
        char *files = line;
        loaded = strcmp(strsep(&files, " "), arguments[count - 1]) == 0 && load_all(files);
    }
    if (index)
        fclose(index);
    if (loaded)
        return EXIT_SUCCESS;
    arguments[0] = IMAGE_MODPROBE; /* it may have modules of its own */
    execv(IMAGE_MODPROBE, arguments);
    return EXIT_FAILURE;
}
