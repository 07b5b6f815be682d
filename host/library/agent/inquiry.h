/*
 * A question to the owner of a command's machine. The answer may take as long as a monitor or a
 * keeper does, so it is fetched by a thread of its own while the caller's event loop goes on.
 */
#pragma once

#include "sdk/include/jiffy.h"

/* The machine at the other end. Only `release` may be NULL. */
struct process_owner {
    void *context;
    /* The stream broke off: says why. */
    void (*explain)(void *context, jiffy_error *error);
    /* The guest missed a deadline and cannot be relied on to stop the command: ends it. False if it
     * has an excuse, and gets more time. */
    bool (*abandon)(void *context);
    void (*release)(void *context);
    /* How long the agent may take to start the command. 0 for no limit. */
    uint64_t patience_ms;
    const char *id;    /* for the result */
    const int *end_fd; /* readable once the machine has ended, which `explain` is put off for */
};

enum inquiry_question {
    INQUIRY_EXPLAIN,
    INQUIRY_ABANDON
};

struct inquiry_answer {
    jiffy_error explanation;
    bool is_abandoned;
};

/* Returns NULL with errno if it cannot even ask. */
struct inquiry *inquiry_begin(const struct process_owner *owner, enum inquiry_question question);

/* Readable once there is an answer. */
int inquiry_fd(const struct inquiry *inquiry);

/* If there is an answer, this takes it and frees the inquiry. */
bool inquiry_end(struct inquiry *inquiry, struct inquiry_answer *answer);

/* In place of that. The inquiry takes the owner over, and releases it once it has answered. */
void inquiry_leave(struct inquiry *inquiry);
