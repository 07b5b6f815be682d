/* What the senders and the receivers of trees share: descriptions of files, and lists of mishaps.
 */
#include "common/wire/files/tree.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define ITEM_SIZE 384
#define ROOM_FOR_COUNT sizeof("; and 4294967295 more")

static void add_to_list(struct tree_list *list, const char *item)
{
    char *end = list->unlisted ? strrchr(list->text, ';') : strchr(list->text, '\0');
    size_t room = (size_t)(list->text + sizeof(list->text) - end);
    if (!list->unlisted && strlen("; ") + strlen(item) + ROOM_FOR_COUNT <= room)
        snprintf(end, room, "%s%s", *list->text ? "; " : "", item);
    else
        snprintf(end, room, "; and %u more", ++list->unlisted);
}

bool tree_fail(struct tree_stream *stream, const char *action, const char *name)
{
    char item[ITEM_SIZE];
    if (!*stream->failures.text)
        stream->error_number = errno;
    snprintf(item, sizeof(item), "cannot %s '%.250s': %m", action, name);
    add_to_list(&stream->failures, item);
    return false;
}

void tree_note(struct tree_list *list, const char *name)
{
    char item[ITEM_SIZE];
    snprintf(item, sizeof(item), "'%.250s'", name);
    add_to_list(list, item);
}

bool tree_patterns_take(struct tree_patterns *patterns, const char *const *texts)
{
    *patterns = (struct tree_patterns){0};
    for (size_t used = 0; texts && *texts; texts++) {
        size_t length = strlen(*texts);
        while (length > 0 && (*texts)[length - 1] == '/')
            length--;
        if (length + 2 > sizeof(patterns->text) - used)
            return false;
        memcpy(patterns->text + used, *texts, length);
        used += length > 0 ? length + 1 : 0;
    }
    return true;
}

bool tree_patterns_match(const struct tree_patterns *patterns, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (const char *next = patterns ? patterns->text : ""; *next; next += strlen(next) + 1) {
        const char *pattern = next + (strncmp(next, "./", 2) == 0 ? 2 : *next == '/');
        if (fnmatch(pattern, strchr(next, '/') ? path : name, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

struct tree_entry tree_describe(const struct stat *file, const char *name)
{
    return (struct tree_entry){
        .size = (uint64_t)file->st_size,
        .modified = file->st_mtim.tv_sec,
        .modified_ns = (uint32_t)file->st_mtim.tv_nsec,
        .uid = file->st_uid,
        .gid = file->st_gid,
        .mode = file->st_mode & ALLPERMS,
        .type = S_ISREG(file->st_mode)   ? TREE_FILE
                : S_ISDIR(file->st_mode) ? TREE_FOLDER
                : S_ISLNK(file->st_mode) ? TREE_SYMLINK
                                         : TREE_OTHER,
        .name_size = (uint8_t)strlen(name),
    };
}

bool tree_path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length == 0 ||
           (strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/'));
}
