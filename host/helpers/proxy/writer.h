/* Writes HTTP/1 messages. Framing is always its own, so no peer can read one differently. */
#pragma once

#include "host/helpers/proxy/reader.h"

/* Each appends to `output`, and is false without memory. */
__attribute__((format(printf, 2, 3))) bool writer_print(struct buffer *output, const char *format,
                                                        ...);

/* Whether a field is about the connection or the framing, and so is not to be passed on. */
bool writer_makes_field(const char *name);

/* Whether the message's body is as it is, or else only in chunks. */
bool writer_can_frame(const struct reader *source);

/* The fields for the framing of a message like `source`, and the empty line. */
bool writer_end_head(struct buffer *output, const struct reader *source, bool is_chunked,
                     bool is_last);

bool writer_add_body(struct buffer *output, const char *bytes, size_t size, bool is_chunked);
bool writer_end_body(struct buffer *output, bool is_chunked);
