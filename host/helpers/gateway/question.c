/* A guest's DNS query, and the answer to it. Reads guest-controlled bytes. */
#include "host/helpers/gateway/question.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <string.h>

#define TO_QUESTION 0xc00c /* a name that points to the one after the header */

/* Short, since a fork has a gateway of its own, which must see a name looked up again. */
#define LIFETIME_S 1

bool question_parse(struct question *question, const uint8_t *bytes, size_t size)
{
    HEADER header;
    if (size < sizeof(header))
        return false;
    memcpy(&header, bytes, sizeof(header));
    if (header.qr || header.opcode != ns_o_query || header.qdcount != htons(1))
        return false;

    char dotted[sizeof(question->name)];
    size_t position = sizeof(header), used = 0;
    bool has_inner_dot = false;
    while (position < size && bytes[position] != 0) {
        size_t length = bytes[position++];
        if (length > NS_MAXLABEL || length > size - position || used + length >= NAME_SIZE)
            return false;
        has_inner_dot |= memchr(bytes + position, '.', length) != NULL;
        memcpy(dotted + used, bytes + position, length);
        position += length;
        used += length;
        dotted[used++] = '.';
    }
    uint16_t type_and_class[2];
    if (size - position < 1 + sizeof(type_and_class))
        return false;
    memcpy(type_and_class, bytes + position + 1, sizeof(type_and_class));

    question->type = ntohs(type_and_class[0]);
    question->name_size = used - (used > 0);
    question->has_plain_name = !has_inner_dot && name_take(question->name, dotted, used);
    if (!question->has_plain_name)
        memcpy(question->name, dotted, used);
    question->asked_size = position + 1 + sizeof(type_and_class);
    memcpy(question->asked, bytes, question->asked_size);
    return type_and_class[1] == htons(ns_c_in);
}

size_t question_answer(const struct question *question, enum question_code code,
                       const uint32_t *addresses, size_t count, uint8_t *answer)
{
    HEADER asked;
    memcpy(&asked, question->asked, sizeof(asked));
    HEADER header = {.id = asked.id,
                     .qr = 1,
                     .rd = asked.rd,
                     .ra = 1,
                     .rcode = code,
                     .qdcount = htons(1),
                     .ancount = htons((uint16_t)count)};
    uint8_t *end = mempcpy(answer, question->asked, question->asked_size);
    memcpy(answer, &header, sizeof(header));

    for (size_t i = 0; i < count; i++) {
        uint16_t record[] = {htons(TO_QUESTION), htons(ns_t_a),          htons(ns_c_in), 0,
                             htons(LIFETIME_S),  htons(sizeof(uint32_t))};
        end = mempcpy(end, record, sizeof(record));
        end = mempcpy(end, &(uint32_t){htonl(addresses[i])}, sizeof(uint32_t));
    }
    return (size_t)(end - answer);
}
