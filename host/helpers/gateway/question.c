/* A guest's DNS query, and the answer to it. Reads guest-controlled bytes, and a server's. */
#include "host/helpers/gateway/question.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <string.h>
#include <sys/param.h>

#define POINTER 0xc000 /* with an offset, it stands for the name that is there */
#define POINTER_OFFSET_MAX 0x3fff
#define DATAGRAM_MAX 4096

/* Short, since a fork has a gateway of its own, which must see a name looked up again. */
#define LIFETIME_S 1

/* What follows a record's name, in network order. */
struct __attribute__((packed)) record_head {
    uint16_t type, class;
    uint32_t lifetime;
    uint16_t size;
};

/* A record for the root, whose class is a size. */
#define OPTIONS_SIZE (1 + sizeof(struct record_head))

static void take_options(struct question *question, const uint8_t *bytes, size_t size)
{
    struct record_head head = {0};
    if (size >= OPTIONS_SIZE && bytes[0] == 0)
        memcpy(&head, bytes + 1, sizeof(head));
    question->has_options = head.type == htons(ns_t_opt);
    size_t wanted = question->has_options ? ntohs(head.class) : 0;
    question->datagram_max = MAX(NS_PACKETSZ, MIN(wanted, DATAGRAM_MAX));
}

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
    take_options(question, bytes + question->asked_size, size - question->asked_size);
    return type_and_class[1] == htons(ns_c_in);
}

struct writer {
    uint8_t *bytes;
    size_t size, capacity;
    uint16_t record_count;
    size_t last_name; /* the offset of the name that the aliases lead to */
    bool is_cut;
};

static bool has_room(struct writer *writer, size_t size)
{
    writer->is_cut |= size > writer->capacity - writer->size;
    return !writer->is_cut;
}

static void put(struct writer *writer, const void *bytes, size_t size)
{
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}

/* The offset after the name, which may be past the end. */
static size_t skip_name(const uint8_t *bytes, size_t size, size_t offset)
{
    while (offset < size && bytes[offset] != 0 && bytes[offset] <= NS_MAXLABEL)
        offset += 1 + bytes[offset];
    return offset + (offset < size && bytes[offset] == 0 ? 1 : 2);
}

/*
 * Names in a reply point back to earlier ones by their offsets. So each record is copied to the
 * offset that it has there, and the first that is not wanted is the end.
 */
static void copy_records(struct writer *writer, uint16_t wanted, const uint8_t *reply, size_t size)
{
    HEADER header;
    if (size < sizeof(header) ||
        skip_name(reply, size, sizeof(header)) + NS_QFIXEDSZ != writer->size)
        return;
    memcpy(&header, reply, sizeof(header));
    for (struct record_head head; writer->record_count < ntohs(header.ancount);) {
        size_t start = writer->size, name_end = skip_name(reply, size, start);
        size_t data = name_end + sizeof(head);
        if (data > size)
            return;
        memcpy(&head, reply + name_end, sizeof(head));
        uint16_t type = ntohs(head.type);
        size_t end = data + ntohs(head.size);
        bool is_passed =
            type == ns_t_cname || type == ns_t_dname || (type == wanted && type != ns_t_a);
        if (end > size || !is_passed || !has_room(writer, end - start))
            return;
        head.lifetime = htonl(LIFETIME_S);
        put(writer, reply + start, end - start);
        memcpy(writer->bytes + name_end, &head, sizeof(head));
        writer->record_count++;
        if (type == ns_t_cname && data <= POINTER_OFFSET_MAX)
            writer->last_name = data;
    }
}

static void put_address(struct writer *writer, uint32_t address)
{
    uint16_t name = htons((uint16_t)(POINTER | writer->last_name));
    struct record_head head = {htons(ns_t_a), htons(ns_c_in), htonl(LIFETIME_S),
                               htons(sizeof(address))};
    if (!has_room(writer, sizeof(name) + sizeof(head) + sizeof(address)))
        return;
    put(writer, &name, sizeof(name));
    put(writer, &head, sizeof(head));
    put(writer, &(uint32_t){htonl(address)}, sizeof(address));
    writer->record_count++;
}

size_t question_answer(const struct question *question, const struct question_findings *findings,
                       uint8_t *answer, size_t capacity)
{
    struct writer writer = {answer, .capacity = capacity - question->has_options * OPTIONS_SIZE,
                            .last_name = sizeof(HEADER)};
    put(&writer, question->asked, question->asked_size);
    copy_records(&writer, question->type, findings->reply, findings->reply_size);
    for (size_t i = 0; i < findings->address_count; i++)
        put_address(&writer, findings->addresses[i]);
    if (question->has_options) {
        put(&writer, "", 1);
        put(&writer, &(struct record_head){htons(ns_t_opt), htons(QUESTION_SIZE_MAX)},
            sizeof(struct record_head));
    }

    HEADER asked;
    memcpy(&asked, question->asked, sizeof(asked));
    HEADER header = {.id = asked.id,
                     .qr = 1,
                     .tc = writer.is_cut,
                     .rd = asked.rd,
                     .ra = 1,
                     .rcode = findings->code,
                     .qdcount = htons(1),
                     .ancount = htons(writer.record_count),
                     .arcount = htons(question->has_options)};
    memcpy(answer, &header, sizeof(header));
    return writer.size;
}
