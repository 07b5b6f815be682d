/* Reads HTTP/1 messages. Reads guest-controlled bytes, and a server's. */
#include "host/helpers/proxy/reader.h"

#include <string.h>
#include <strings.h>

/* The fields are written out again, so none may hold what would end one. Trailers are dropped. */
static int collect(struct reader *reader, struct buffer *part, const char *bytes, size_t size)
{
    if (reader->is_in_body || size == 0)
        return HPE_OK;
    bool is_taken =
        buffer_size(&reader->line) + buffer_size(&reader->fields) + size <= READER_HEAD_MAX &&
        !memchr(bytes, '\0', size) && !memchr(bytes, '\r', size) && !memchr(bytes, '\n', size) &&
        buffer_append(part, bytes, size);
    return is_taken ? HPE_OK : -1;
}

static int collect_line(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reader *reader = parser->data;
    return collect(reader, &reader->line, bytes, size);
}

static int collect_field(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reader *reader = parser->data;
    return collect(reader, &reader->fields, bytes, size);
}

static int end_field(llhttp_t *parser)
{
    struct reader *reader = parser->data;
    struct buffer *fields = &reader->fields;
    if (reader->is_in_body)
        return HPE_OK;
    while (buffer_size(fields) > 0 &&
           (fields->data[fields->end - 1] == ' ' || fields->data[fields->end - 1] == '\t'))
        fields->end--;
    return buffer_append(fields, "", 1) ? HPE_OK : -1;
}

static int end_head(llhttp_t *parser)
{
    struct reader *reader = parser->data;
    reader->is_in_body = true;
    parser->upgrade = false; /* nothing but HTTP follows */
    return buffer_append(&reader->line, "", 1) ? reader->take_head(reader->context) : READER_REFUSE;
}

static int pass_body(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reader *reader = parser->data;
    return size == 0 || reader->take_body(reader->context, bytes, size) ? HPE_OK : -1;
}

static int end_message(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

void reader_init(struct reader *reader, llhttp_type_t type)
{
    static const llhttp_settings_t settings = {
        .on_url = collect_line,
        .on_status = collect_line,
        .on_header_field = collect_field,
        .on_header_field_complete = end_field,
        .on_header_value = collect_field,
        .on_header_value_complete = end_field,
        .on_headers_complete = end_head,
        .on_body = pass_body,
        .on_message_complete = end_message,
    };
    llhttp_init(&reader->parser, type, &settings);
    reader->parser.data = reader;
    reader->is_in_body = false;
    reader_release(reader);
}

enum reader_progress reader_take(struct reader *reader, struct buffer *input)
{
    const char *front = buffer_front(input);
    size_t size = buffer_size(input);
    llhttp_errno_t outcome = size > 0 ? llhttp_execute(&reader->parser, front, size) : HPE_OK;
    if (outcome != HPE_PAUSED) {
        buffer_consume(input, size);
        return outcome == HPE_OK ? READER_WAITING : READER_FAILED;
    }
    buffer_consume(input, (size_t)(llhttp_get_error_pos(&reader->parser) - front));
    reader_init(reader, reader->parser.type);
    return READER_ENDED;
}

bool reader_finish(struct reader *reader)
{
    return reader->is_in_body && llhttp_finish(&reader->parser) == HPE_PAUSED;
}

static const char *next_string(const struct reader *reader, const char *string)
{
    const struct buffer *fields = &reader->fields;
    const char *next = string ? strchr(string, '\0') + 1 : buffer_front(fields);
    if (!next)
        return NULL;
    return memchr(next, '\0', (size_t)(fields->data + fields->end - next)) ? next : NULL;
}

bool reader_next_field(const struct reader *reader, struct reader_field *field)
{
    return (field->name = next_string(reader, field->value)) &&
           (field->value = next_string(reader, field->name));
}

unsigned reader_find_field(const struct reader *reader, const char *name, const char **value)
{
    unsigned count = 0;
    for (struct reader_field field = {0}; reader_next_field(reader, &field);) {
        if (strcasecmp(field.name, name) == 0) {
            *value = field.value;
            count++;
        }
    }
    return count;
}

void reader_release(struct reader *reader)
{
    buffer_free(&reader->line);
    buffer_free(&reader->fields);
}
