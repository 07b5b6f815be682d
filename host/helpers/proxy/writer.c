/* Writes HTTP/1 messages, as in RFC 9112. */
#include "host/helpers/proxy/writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

bool writer_print(struct buffer *output, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return false;
    bool is_added = buffer_append(output, text, (size_t)size);
    free(text);
    return is_added;
}

bool writer_makes_field(const char *name)
{
    static const char *const names[] = {
        "Connection", "Content-Length", "Keep-Alive", "Proxy-Connection",  "TE",
        "Trailer",    "Upgrade",        "Expect",     "Transfer-Encoding", "HTTP2-Settings",
    };
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

bool writer_can_frame(const struct reader *source)
{
    const char *coding = "chunked";
    return reader_find_field(source, "Transfer-Encoding", &coding) <= 1 &&
           strcasecmp(coding, "chunked") == 0;
}

bool writer_end_head(struct buffer *output, const struct reader *source, bool is_chunked,
                     bool is_last)
{
    bool has_length = source->parser.flags & F_CONTENT_LENGTH;
    return (!has_length || writer_print(output, "Content-Length: %" PRIu64 "\r\n",
                                        source->parser.content_length)) &&
           writer_print(output, "%s%s\r\n", is_chunked ? "Transfer-Encoding: chunked\r\n" : "",
                        is_last ? "Connection: close\r\n" : "");
}

bool writer_add_body(struct buffer *output, const char *bytes, size_t size, bool is_chunked)
{
    return size == 0 ||
           ((!is_chunked || writer_print(output, "%zx\r\n", size)) &&
            buffer_append(output, bytes, size) && (!is_chunked || writer_print(output, "\r\n")));
}

bool writer_end_body(struct buffer *output, bool is_chunked)
{
    return !is_chunked || writer_print(output, "0\r\n\r\n");
}
