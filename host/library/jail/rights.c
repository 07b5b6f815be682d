/* The rights of a jailed program over the files in its folder. */
#include "host/library/jail/rights.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "host/library/system/confinement.h"
#include "jailer/jail.h"

#define MAP_SIZE 4096 /* the most that the kernel takes */

/* A capability reaches only files whose owner has a number in its namespace: user_namespaces(7). */
static bool map_own_ids(pid_t program, const char *name)
{
    char path[64], own[MAP_SIZE], map[MAP_SIZE] = "", *rest = own;
    snprintf(path, sizeof(path), "/proc/self/%s", name);
    io_read_text(AT_FDCWD, path, own, sizeof(own));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        unsigned long first = strtoul(line, &line, 10);
        strtoul(line, &line, 10); /* the same id outside our own namespace */
        size_t used = strlen(map);
        snprintf(map + used, sizeof(map) - used, "%lu %lu %lu\n", first, first,
                 strtoul(line, NULL, 10));
    }

    snprintf(path, sizeof(path), "/proc/%d/%s", program, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_mapped = fd >= 0 && write(fd, map, strlen(map)) > 0;
    io_close(&fd);
    return is_mapped;
}

uint32_t rights_share(pid_t program, uint32_t without)
{
    uint32_t held = 0;
    if (confinement_has_capability(CAP_DAC_OVERRIDE))
        held |= CAP_TO_MASK(CAP_DAC_OVERRIDE);
    if (confinement_has_capability(CAP_FOWNER))
        held |= CAP_TO_MASK(CAP_FOWNER);
    if (held == 0 || (without & JAIL_USER))
        return held;
    /* Where the ids cannot be mapped, it has only an owner's rights. */
    return map_own_ids(program, "uid_map") && map_own_ids(program, "gid_map") ? held : 0;
}
