/* One end of a connection, with or without TLS. Nothing here waits. */
#pragma once

#include <openssl/ssl.h>

#include "common/buffer.h"

#define SIDE_BACKLOG (64 << 10) /* with that much queued, no more is taken in */

struct side {
    int fd;
    SSL *tls;     /* or NULL */
    short wanted; /* the poll events that its last calls have stopped for */
    bool is_established, has_ended, has_failed, is_deaf, is_shut;
};

/* Each is true if it has got any further. Reading also carries the handshake on. */
bool side_read(struct side *side, struct buffer *input);
bool side_write(struct side *side, struct buffer *output); /* which is dropped if it `is_deaf` */

/* Once all is written. Only an end that `is_orderly` is announced in TLS. */
void side_shut(struct side *side, bool is_orderly);

/* After that: discards its bytes, since closing over them would reset it. True at their end. */
bool side_drain(struct side *side);

void side_close(struct side *side);
