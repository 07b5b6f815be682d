/* Follows what a guest sends on a connection. Reads guest-controlled bytes. */
#include "host/helpers/gateway/inspector.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "host/helpers/gateway/hello.h"
#include "host/helpers/gateway/request.h"

#define VERSION_MARK "HTTP/"
#define CRLF "\r\n"
#define HTTP2_PREFACE "PRI * HTTP/2.0" CRLF /* RFC 9113, section 3.4 */

void inspector_init(struct inspector *inspector, const struct policy *policy,
                    enum policy_verdict verdict, uint32_t address, uint16_t port)
{
    *inspector = (struct inspector){policy, address, port, verdict == POLICY_WEB_ONLY,
                                    verdict == POLICY_OPEN ? INSPECTOR_DONE : INSPECTOR_START};
}

static size_t refuse(struct inspector *inspector, const char *reason)
{
    inspector->refusal = reason;
    return 0;
}

static size_t wait_for_more(struct inspector *inspector, size_t held)
{
    return held < REQUEST_HEAD_MAX ? 0 : refuse(inspector, "malformed");
}

static size_t pass(struct inspector *inspector, size_t size, enum inspector_state next)
{
    inspector->state = next;
    return size;
}

static bool check_name(struct inspector *inspector, const char *bytes, size_t size)
{
    char name[NAME_SIZE];
    inspector->name_size = size < sizeof(inspector->name) ? size : sizeof(inspector->name);
    memcpy(inspector->name, bytes, inspector->name_size);
    if (!name_take(name, bytes, size) ||
        !policy_accepts_name(inspector->policy, name, inspector->address, inspector->port))
        refuse(inspector, size == 0 ? "no_name" : "wrong_name");
    return !inspector->refusal;
}

/* The size of the first line with its end, or 0. */
static size_t line_size(const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    return end ? (size_t)(end - bytes) + 1 : 0;
}

static bool has_crlf(const char *line, size_t size)
{
    return size >= strlen(CRLF) && memchr(line, '\r', size) == line + size - strlen(CRLF);
}

static size_t sniff(struct inspector *inspector, const char *bytes, size_t size)
{
    if (bytes[0] == HELLO_RECORD_TYPE && size == 1)
        return 0;
    if (bytes[0] == HELLO_RECORD_TYPE && bytes[1] == HELLO_MAJOR_VERSION)
        return pass(inspector, 0, INSPECTOR_HELLO);
    if (memcmp(bytes, HTTP2_PREFACE, MIN(size, strlen(HTTP2_PREFACE))) == 0) {
        if (size < strlen(HTTP2_PREFACE))
            return 0;
        return inspector->web_only ? refuse(inspector, "not_web")
                                   : pass(inspector, 0, INSPECTOR_DONE);
    }
    size_t line = line_size(bytes, size);
    bool is_text = !iscntrl((unsigned char)bytes[0]) || isspace((unsigned char)bytes[0]);
    if (line > 0 && is_text && memmem(bytes, line, VERSION_MARK, strlen(VERSION_MARK)))
        return pass(inspector, 0, INSPECTOR_HEAD);
    if (!inspector->web_only)
        return pass(inspector, 0, is_text ? INSPECTOR_FIRST_LINE : INSPECTOR_DONE);
    return line == 0 && isupper((unsigned char)bytes[0]) ? wait_for_more(inspector, size)
                                                         : refuse(inspector, "not_web");
}

/* It cannot be held back, since another protocol may never end it. So a late mark is refused. */
static size_t watch_first_line(struct inspector *inspector, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n' && inspector->has_words)
            return pass(inspector, size, INSPECTOR_DONE);
        inspector->has_words |= !isspace((unsigned char)bytes[i]);
        int letter = toupper((unsigned char)bytes[i]);
        inspector->matched = letter == VERSION_MARK[inspector->matched] ? inspector->matched + 1
                                                                        : letter == VERSION_MARK[0];
        if (inspector->matched == strlen(VERSION_MARK))
            return refuse(inspector, "malformed");
    }
    return size;
}

static size_t check_hello(struct inspector *inspector, const char *bytes, size_t size)
{
    const char *name;
    size_t name_size;
    enum hello_status status = hello_find_name((const uint8_t *)bytes, size, &name, &name_size);
    if (status == HELLO_INCOMPLETE)
        return wait_for_more(inspector, size);
    if (status == HELLO_MALFORMED)
        return refuse(inspector, "malformed");
    bool may_be_nameless = name_size == 0 && !inspector->web_only; /* as any other protocol is */
    return may_be_nameless || check_name(inspector, name, name_size)
               ? pass(inspector, size, INSPECTOR_DONE)
               : 0;
}

static enum inspector_state after_request(const struct inspector *inspector)
{
    return inspector->may_switch ? INSPECTOR_UPGRADE : INSPECTOR_HEAD;
}

static enum inspector_state start_of_body(const struct inspector *inspector)
{
    if (inspector->is_chunked)
        return INSPECTOR_CHUNK_SIZE;
    return inspector->remaining > 0 ? INSPECTOR_BODY : after_request(inspector);
}

static size_t take_request(struct inspector *inspector, char *head, size_t size)
{
    struct request request;
    if (!request_parse(head, size, &request))
        return refuse(inspector, "malformed");
    /* Whoever names a proxy's port in a rule leaves the rest to that proxy. */
    if (request.is_for_proxy && !inspector->web_only)
        return pass(inspector, size, INSPECTOR_DONE);
    if (request.is_tunnel)
        return refuse(inspector, "not_web");
    if (request.leaves_host)
        return refuse(inspector, "malformed");
    if (!check_name(inspector, request.host, request.host_size))
        return 0;

    /* Only the server's very first bytes are sure to be the start of an answer. */
    inspector->may_switch = request.upgrade && !inspector->has_request &&
                            (request.wants_websocket || !inspector->web_only);
    /* Otherwise the server is to go on in HTTP/1, which can be checked. */
    if (request.upgrade && !inspector->may_switch)
        head[request.upgrade - head] = 'X';
    inspector->has_request = true;
    inspector->remaining = request.length;
    inspector->is_chunked = request.chunked;
    if (!request.expects_continue || (!request.chunked && request.length == 0))
        return pass(inspector, size, start_of_body(inspector));
    inspector->answer_size = 0;
    return pass(inspector, size, INSPECTOR_EXPECTING);
}

static size_t check_head(struct inspector *inspector, char *bytes, size_t size)
{
    /* Some clients end a body with an empty line, which servers skip (RFC 9112, section 2.2). */
    if (size >= strlen(CRLF) && memcmp(bytes, CRLF, strlen(CRLF)) == 0)
        return strlen(CRLF);
    size_t head = 0;
    for (size_t line = 0; line != strlen(CRLF); head += line) {
        if ((line = line_size(bytes + head, size - head)) == 0)
            return wait_for_more(inspector, size);
        if (!has_crlf(bytes + head, line) ||
            (head == 0 && !request_has_valid_line(bytes, line - strlen(CRLF))))
            return refuse(inspector, "malformed");
    }
    return take_request(inspector, bytes, head);
}

/*
 * A client that gets a final answer in place of "100 Continue" may drop the body, and send its next
 * request. Some servers would take the start of that for the body, and then read a request hidden
 * further on. So where the Host matters, it goes to the server on a new connection.
 */
static size_t await_body(struct inspector *inspector, const char *bytes, size_t size)
{
    size_t line = line_size(bytes, size);
    bool was_declined = inspector->answer_size == sizeof(inspector->answer) &&
                        inspector->answer[strlen("HTTP/1.1 ")] != '1';
    if (!was_declined || !has_crlf(bytes, line) ||
        !request_has_valid_line(bytes, line - strlen(CRLF)))
        return pass(inspector, 0, start_of_body(inspector));
    return pass(inspector, 0, inspector->web_only ? INSPECTOR_MOVING : INSPECTOR_HEAD);
}

static size_t pass_content(struct inspector *inspector, size_t size, enum inspector_state next)
{
    size = size < inspector->remaining ? size : inspector->remaining;
    inspector->remaining -= size;
    return pass(inspector, size, inspector->remaining > 0 ? inspector->state : next);
}

/* The lines around chunks. Extensions are refused: parsers differ on where they end. */
static size_t check_framing(struct inspector *inspector, const char *bytes, size_t size)
{
    size_t line = line_size(bytes, size);
    if (line == 0)
        return wait_for_more(inspector, size);
    if (!has_crlf(bytes, line))
        return refuse(inspector, "malformed");

    size_t length = line - strlen(CRLF);
    if (inspector->state == INSPECTOR_CHUNK_SIZE &&
        request_take_size(bytes, length, 16, &inspector->remaining))
        return pass(inspector, line, inspector->remaining ? INSPECTOR_CHUNK : INSPECTOR_TRAILER);
    if (inspector->state == INSPECTOR_CHUNK_END && length == 0)
        return pass(inspector, line, INSPECTOR_CHUNK_SIZE);
    if (inspector->state == INSPECTOR_TRAILER && length == 0)
        return pass(inspector, line, after_request(inspector));
    if (inspector->state == INSPECTOR_TRAILER && request_has_valid_field(bytes, length))
        return line;
    return refuse(inspector, "malformed");
}

static size_t await_switch(struct inspector *inspector, size_t held)
{
    if (inspector->answer_size < sizeof(inspector->answer))
        return wait_for_more(inspector, held);
    bool switched = memcmp(inspector->answer, INSPECTOR_SWITCH, sizeof(inspector->answer)) == 0;
    return pass(inspector, 0, switched ? INSPECTOR_DONE : INSPECTOR_HEAD);
}

static size_t step(struct inspector *inspector, char *bytes, size_t size)
{
    switch (inspector->state) {
    case INSPECTOR_START:
        return sniff(inspector, bytes, size);
    case INSPECTOR_FIRST_LINE:
        return watch_first_line(inspector, bytes, size);
    case INSPECTOR_HELLO:
        return check_hello(inspector, bytes, size);
    case INSPECTOR_HEAD:
        return check_head(inspector, bytes, size);
    case INSPECTOR_EXPECTING:
        return await_body(inspector, bytes, size);
    case INSPECTOR_MOVING:
        return 0;
    case INSPECTOR_BODY:
        return pass_content(inspector, size, after_request(inspector));
    case INSPECTOR_CHUNK:
        return pass_content(inspector, size, INSPECTOR_CHUNK_END);
    case INSPECTOR_UPGRADE:
        return await_switch(inspector, size);
    case INSPECTOR_DONE:
        return size;
    default:
        return check_framing(inspector, bytes, size);
    }
}

size_t inspector_clear(struct inspector *inspector, char *bytes, size_t size)
{
    size_t cleared = 0;
    while (cleared < size && !inspector->refusal) {
        enum inspector_state before = inspector->state;
        size_t count = step(inspector, bytes + cleared, size - cleared);
        if (count == 0 && inspector->state == before)
            break;
        cleared += count;
    }
    return cleared;
}

void inspector_hear(struct inspector *inspector, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && inspector->answer_size < sizeof(inspector->answer); i++)
        inspector->answer[inspector->answer_size++] = bytes[i];
}

void inspector_start_over(struct inspector *inspector)
{
    inspector->state = INSPECTOR_HEAD;
    inspector->has_request = false;
    inspector->answer_size = 0;
}
