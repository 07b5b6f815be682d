/* A volume and its place, as a user types them or an imported checkpoint notes them. */
#include "host/library/untrusted/mount_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/files/share.h"

bool mount_text_parse(const char *text, struct mount *mount)
{
    const char *colon = strchr(text, ':');
    if (!colon || colon[1] != '/')
        return false;
    const char *path = colon + 1, *mode = strchrnul(path, ':');
    size_t length = (size_t)(mode - path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    if (length == 0 || length >= sizeof(mount->path))
        return false;

    *mount = (struct mount){.is_read_only = strcmp(mode, ":ro") == 0};
    snprintf(mount->name, sizeof(mount->name), "%.*s", (int)(colon - text), text);
    memcpy(mount->path, path, length);
    return !*mode || mount->is_read_only || strcmp(mode, ":rw") == 0;
}

bool mount_text_parse_note(const char *note, struct mount *mount)
{
    char *rest;
    uint64_t stamp = strtoull(note, &rest, 16);
    if (*rest != ':' || !mount_text_parse(rest + 1, mount))
        return false;
    mount->is_read_only = true;
    mount->stamp = stamp;
    return true;
}

static bool take_digit(const char *text, unsigned *number)
{
    *number = (unsigned)(text[0] - '0');
    return *number <= 9 && text[1] == ':';
}

const char *mount_text_parse_share(const char *note, unsigned *slot, unsigned *number)
{
    bool is_valid = take_digit(note, slot) && take_digit(note + 2, number) && note[4] == '/';
    return is_valid && *slot < SHARE_SLOTS ? note + 4 : NULL;
}
