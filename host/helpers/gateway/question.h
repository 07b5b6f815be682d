/* A guest's DNS query, and the answer to it (RFC 1035, section 4). */
#pragma once

#include "common/wire/rule.h"

#define QUESTION_SIZE_MAX 1232    /* of a query; with no fragments, UDP takes little more */
#define QUESTION_ANSWER_MAX 65535 /* over TCP */
#define QUESTION_ADDRESSES_MAX 256

enum question_code {
    QUESTION_ANSWERED = 0,
    QUESTION_SERVER_FAILED = 2,
    QUESTION_NO_SUCH_NAME = 3,
};

struct question {
    uint16_t type;
    bool has_plain_name;
    size_t name_size;
    char name[NAME_SIZE + 1]; /* in lower case if it is plain, and else any bytes */
    size_t datagram_max;      /* the largest answer that the guest takes over UDP */
    bool has_options;         /* EDNS (RFC 6891) */
    size_t asked_size;
    uint8_t asked[12 + NAME_SIZE + 1 + 4]; /* the header and the question, as they came */
};

struct question_findings {
    enum question_code code;
    /*
     * Optional: a server's reply to the same question. Its aliases are passed on, and so are its
     * records of the type that was asked for, unless they are addresses.
     */
    const uint8_t *reply;
    size_t reply_size;
    const uint32_t *addresses;
    size_t address_count;
};

/* False unless it is a query with one question of the Internet class. */
bool question_parse(struct question *question, const uint8_t *bytes, size_t size);

/* Returns the answer's size. One that would exceed `capacity`, at least 512, is marked as cut. */
size_t question_answer(const struct question *question, const struct question_findings *findings,
                       uint8_t *answer, size_t capacity);
