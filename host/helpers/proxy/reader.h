/* Reads HTTP/1 messages, one at a time, with llhttp. */
#pragma once

#include <llhttp.h>

#include "common/buffer.h"

#define READER_HEAD_MAX (48 << 10)

enum reader_decision {
    READER_REFUSE = -1, /* the numbers are llhttp's */
    READER_GO_ON = 0,
    READER_HAS_NO_BODY = 1,
};

enum reader_progress {
    READER_WAITING,
    READER_ENDED, /* one message; the next call starts another */
    READER_FAILED,
};

struct reader {
    llhttp_t parser;
    enum reader_decision (*take_head)(void *context);
    bool (*take_body)(void *context, const char *bytes, size_t size);
    void *context;
    struct buffer line;   /* the target or the reason, with a NUL once the head is whole */
    struct buffer fields; /* names and values in turn, each with a NUL */
    bool is_in_body;
};

/* Once the functions and their context are set. */
void reader_init(struct reader *reader, llhttp_type_t type);

/* Consumes the input, up to the end of a message. */
enum reader_progress reader_take(struct reader *reader, struct buffer *input);

/* At the end of the input. True if that completes a message. */
bool reader_finish(struct reader *reader);

struct reader_field {
    const char *name, *value;
};

/* Starts from zeros. False after the last. */
bool reader_next_field(const struct reader *reader, struct reader_field *field);

/* How many fields have this name. Sets `value` to that of the last, if there is any. */
unsigned reader_find_field(const struct reader *reader, const char *name, const char **value);

void reader_release(struct reader *reader);
