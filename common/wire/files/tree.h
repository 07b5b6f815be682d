/*
 * Trees of files as a stream, in either direction. The agent and libjiffy share this code.
 *
 * The stream is one entry; a folder's entry is followed by its contents and a TREE_END. An entry
 * holds one name and never a path, so that the receiver can create it through an open folder.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define TREE_DEPTH_MAX 128
#define TREE_TEXT_SIZE 640
#define TREE_ENTRY_COST 4096 /* what each entry counts against a size limit, beside its bytes */

enum tree_type {
    TREE_FILE = 1,
    TREE_FOLDER = 2,
    TREE_SYMLINK = 3,
    TREE_HARD_LINK = 4, /* to an earlier entry, by its path below the top folder */
    TREE_END = 5,
    TREE_OTHER = 6,   /* a device, a pipe or a socket: listed, but never copied */
    TREE_REMOVED = 7, /* only among an overlay's changes */
};

#define TREE_WHOLE 1 /* as the mode of a TREE_END: no entry of that folder has failed */

/* Followed by the name, and by `size` bytes of contents or of a link's target. */
struct tree_entry {
    uint64_t size;
    int64_t modified;
    uint32_t modified_ns;
    uint32_t uid, gid;
    uint16_t mode;
    uint8_t type, name_size;
};

/* A line for the user, which names the first few of something and counts the rest. */
struct tree_list {
    unsigned unlisted;
    char text[TREE_TEXT_SIZE];
};

/*
 * What a copy leaves out, as for fnmatch. One with a slash is matched against the path below the
 * top folder, and any other against each name. Each ends with a NUL, and so does the list.
 */
struct tree_patterns {
    char text[4096];
};

/*
 * An entry that cannot be read or written does not stop the rest. So a function below that returns
 * true has got to the end of its tree, which is whole only if `failures` is empty.
 */
struct tree_stream {
    /* Moves exactly `size` bytes in or out. */
    bool (*move)(void *context, void *bytes, size_t size);
    void *context;
    int error_number;                     /* of the first failure */
    struct tree_list failures;            /* other than those of `move` */
    struct tree_list vanished;            /* names that a sender found listed, and then gone */
    struct tree_list guarded;             /* those that a receiver found to be settings of git's */
    const struct tree_patterns *excluded; /* for a sender; may be NULL */
};

struct tree_rules {
    uint64_t size_max;
    mode_t mode_mask;
    uid_t uid; /* the owner of what is created, or -1 */
    gid_t gid;
    bool enters_links;   /* those to a folder, where the tree has a folder. Never on the host */
    bool mirrors;        /* removes what a whole folder of the tree does not have */
    bool takes_removals; /* TREE_REMOVED */
    enum tree_guarding {
        TREE_UNGUARDED,
        TREE_WARNS, /* of what guard.h names */
        TREE_SKIPS,
    } guarding;
    char repository[256]; /* if the top folder is in a .git, its path from there on, and a slash */
    struct tree_patterns excluded; /* neither written nor removed */
    char only[PATH_MAX]; /* unless empty, nor is anything outside this path below the top folder */
    bool keeps_owners;   /* the entries' own, in place of `uid` and `gid` */
    mode_t mode;         /* unless 0, in place of the entries' own */
};

/* False if they do not fit. Empty ones are passed over. */
bool tree_patterns_take(struct tree_patterns *patterns, const char *const *texts);
bool tree_patterns_match(const struct tree_patterns *patterns, const char *path);

struct tree_entry tree_describe(const struct stat *file, const char *name);

/* If `source` itself is a symbolic link, this sends what it points to. */
bool tree_send(struct tree_stream *stream, const char *source);

/* Sends one file or link, as an entry of the folder that the stream is in. */
bool tree_send_leaf(struct tree_stream *stream, int parent, const char *name, const char *path);

/* Creates a folder's contents, from the stream up to and with that folder's TREE_END. */
typedef bool tree_filler(struct tree_stream *stream, int folder, const struct tree_rules *rules);

/* Does that in this process. libjiffy has jiffy-receive call it in a jail instead. */
tree_filler tree_fill;

/*
 * As with cp -r, the tree goes into `destination` if that is a folder, under the last name in
 * `source`, and else becomes it. A source that ends with /. stands for its contents.
 */
bool tree_receive(struct tree_stream *stream, const char *source, const char *destination,
                  const struct tree_rules *rules, tree_filler *fill);

/* Records what could not be done, with errno. Returns false. */
bool tree_fail(struct tree_stream *stream, const char *action, const char *name);

void tree_note(struct tree_list *list, const char *name);

/* Whether `path` is `folder` or below it. Both are relative, and the top is empty. */
bool tree_path_is_within(const char *path, const char *folder);

/* Whether it is one name that is neither . nor .. and holds no slash or NUL. */
bool tree_name_is_plain(const char *name, size_t size);
