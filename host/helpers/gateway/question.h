/* A guest's DNS query, and the answer to it (RFC 1035, section 4). */
#pragma once

#include "common/wire/rule.h"

#define QUESTION_ADDRESSES_MAX 15 /* with the longest name, 512 bytes take no more */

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
    size_t asked_size;
    uint8_t asked[12 + NAME_SIZE + 1 + 4]; /* the header and the question, as they came */
};

/* False unless it is a query with one question of the Internet class. The rest is ignored. */
bool question_parse(struct question *question, const uint8_t *bytes, size_t size);

/* Returns the answer's size. */
size_t question_answer(const struct question *question, enum question_code code,
                       const uint32_t *addresses, size_t count, uint8_t *answer);
