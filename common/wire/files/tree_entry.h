/* The steps of receiving one entry of a tree, which all who read one share. */
#pragma once

#include <limits.h>

#include "common/wire/agent.h"
#include "common/wire/files/tree.h"

#define TREE_FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define TREE_EXISTING_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define TREE_FILE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

struct tree_receiver {
    struct tree_stream *stream;
    struct tree_rules rules; /* its size_max is what is left */
    char temporary[32];      /* a file appears whole, by a rename from this name */
    char name[NAME_MAX + 1]; /* of the current entry */
    char folder[PATH_MAX];   /* the path to it, below the top folder and with a final slash */
    bool is_broken;          /* the stream has ended early or been refused, so nothing goes on */
    /* After tree_take_if_same: the old file has the bytes before `equal`, and `data` the next. */
    int old;
    uint64_t equal;
    char data[AGENT_DATA_MAX], old_data[AGENT_DATA_MAX];
};

/* Returns one for the caller to free, or NULL. */
struct tree_receiver *tree_make_receiver(struct tree_stream *stream,
                                         const struct tree_rules *rules);

/* These record a failure over the current entry, and return false. The last is final. */
bool tree_fail_to_write(struct tree_receiver *receiver);
bool tree_fail_to_remove(struct tree_receiver *receiver);
bool tree_refuse(struct tree_receiver *receiver, int error_number);

bool tree_take(struct tree_receiver *receiver, void *bytes, size_t size);

/* With its name, which is not checked. Counts it against the limit, and applies the rules to
 * its owner and mode. */
bool tree_take_entry(struct tree_receiver *receiver, struct tree_entry *entry);

/* Of a link. It goes into `data`, with a NUL. */
bool tree_take_target(struct tree_receiver *receiver, uint64_t size);

void tree_times_of(const struct tree_entry *entry, struct timespec times[2]);
bool tree_set_attributes(const struct tree_receiver *receiver, int fd,
                         const struct tree_entry *entry);

bool tree_skip_contents(struct tree_receiver *receiver, uint64_t size);

/*
 * Takes a file's contents for as long as they equal those of the file that has its name, if that
 * has its size, mode and time too. Returns true if all are equal, so that nothing need be written.
 * Otherwise one of the next two must follow.
 */
bool tree_take_if_same(struct tree_receiver *receiver, int parent, const struct tree_entry *entry);

/* Both take the contents from the stream even if they cannot write them. */
bool tree_write_file(struct tree_receiver *receiver, int fd, const struct tree_entry *entry);
/* Under the temporary name. */
bool tree_make_file(struct tree_receiver *receiver, int parent, const struct tree_entry *entry);

/* Gives what has the temporary name the current entry's if it `is_made`, and else removes it. */
bool tree_settle(struct tree_receiver *receiver, int parent, bool is_made);

/* With which to open a folder that is already there. */
int tree_folder_flags(const struct tree_receiver *receiver);

/*
 * Creates the current entry as a folder, unless it is one. Returns a descriptor, or -1. As with
 * cp -r, only one that `is_new` is to get the entry's owner and mode.
 */
int tree_open_folder(struct tree_receiver *receiver, int parent, bool *is_new);
