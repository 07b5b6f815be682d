/* The requests and responses of one connection, in the clear. It makes no system call. */
#pragma once

#include "host/helpers/proxy/reader.h"
#include "host/helpers/proxy/secrets.h"

enum exchange_state {
    EXCHANGE_OPEN,
    EXCHANGE_OVER, /* the guest is to get what is queued for it, and then an orderly end */
    EXCHANGE_CUT,  /* likewise, but in the middle of a response */
};

/* Starts out as zeros. */
struct exchange {
    struct buffer from_guest, to_server, from_server, to_guest;
    enum exchange_state state;
    enum proxy_refusal obstacle; /* if it is set, the next request gets that for an answer */

    struct proxy_record record; /* of the current request */
    void (*log)(const struct proxy_record *record);
    struct secrets secrets;
    struct reader request, response;

    /* One request at a time, whose response may begin or even end before it has. */
    bool is_sending, is_awaiting, is_answering;
    bool is_head, is_old; /* the method is HEAD; the guest speaks HTTP/1.0 */
    bool is_last, is_interim, request_is_chunked, response_is_chunked;
};

void exchange_init(struct exchange *exchange, const struct proxy_handover *connection,
                   void (*log)(const struct proxy_record *record));

/* Each consumes what it can of one side's bytes. */
void exchange_take_requests(struct exchange *exchange);
void exchange_take_responses(struct exchange *exchange);

/* Once all of that side's bytes are consumed. A server's end may be what ends a response. */
void exchange_take_end_of_guest(struct exchange *exchange);
void exchange_take_end_of_server(struct exchange *exchange, bool is_orderly);

void exchange_release(struct exchange *exchange);
