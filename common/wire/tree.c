/* What the senders and the receivers of trees share: descriptions of files, and lists of mishaps.
 */
#include "common/wire/tree.h"

#include <errno.h>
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

void tree_note_vanished(struct tree_stream *stream, const char *name)
{
    char item[ITEM_SIZE];
    snprintf(item, sizeof(item), "'%.250s'", name);
    add_to_list(&stream->vanished, item);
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
