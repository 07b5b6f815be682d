/* The requests and responses of one connection. Reads guest-controlled bytes, and a server's. */
#include "host/helpers/proxy/exchange.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "host/helpers/proxy/writer.h"

/* The guest gets an answer that says why, unless part of another has gone out. */
static enum reader_decision refuse(struct exchange *exchange, enum proxy_refusal refusal)
{
    static const char *const answers[PROXY_REFUSALS][2] = {
        [PROXY_BAD_CERTIFICATE] = {"502 Bad Gateway", "the server's certificate is not trusted"},
        [PROXY_NO_TLS] = {"502 Bad Gateway", "the server broke off its TLS handshake"},
        [PROXY_WRONG_HOST] = {"421 Misdirected Request", "the Host is not that of the connection"},
        [PROXY_BAD_REQUEST] = {"400 Bad Request", "this is no plain HTTP/1 request"},
        [PROXY_BAD_RESPONSE] = {"502 Bad Gateway", "the response is malformed or compressed"},
    };
    if (exchange->state != EXCHANGE_OPEN)
        return READER_REFUSE;
    exchange->record.refusal = refusal;
    exchange->log(&exchange->record);
    const char *reason = answers[refusal][1];
    bool is_told = !exchange->is_answering &&
                   writer_print(&exchange->to_guest,
                                "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                                "Connection: close\r\n\r\njiffy: %s\n",
                                answers[refusal][0], strlen("jiffy: \n") + strlen(reason), reason);
    exchange->state = is_told ? EXCHANGE_OVER : EXCHANGE_CUT;
    return READER_REFUSE;
}

static bool has_right_host(const struct exchange *exchange)
{
    const struct proxy_handover *connection = &exchange->record.connection;
    const char *host;
    char name[NAME_SIZE];
    if (reader_find_field(&exchange->request, "Host", &host) != 1)
        return false;
    const char *colon = strchrnul(host, ':');
    unsigned port = connection->is_tls ? RULE_PORT_HTTPS : RULE_PORT_HTTP;
    return name_take(name, host, (size_t)(colon - host)) && strcmp(name, connection->name) == 0 &&
           (!*colon || rule_take_number(colon + 1, UINT16_MAX, &port)) && port == connection->port;
}

static bool write_value(struct exchange *exchange, const struct reader_field *field,
                        struct buffer *head)
{
    if (strcasecmp(field->name, "Host") == 0) /* as it was checked */
        return writer_print(head, "%s", field->value);
    if (strcasecmp(field->name, "Authorization") == 0)
        return secrets_insert_basic(&exchange->secrets, field->value, head);
    return secrets_insert(&exchange->secrets, field->value, head);
}

/* It asks for no compression, in which a secret would come back unseen. */
static bool write_request_head(struct exchange *exchange, struct buffer *head)
{
    const struct reader *request = &exchange->request;
    bool is_written = writer_print(head, "%s %s HTTP/1.%d\r\nAccept-Encoding: identity\r\n",
                                   llhttp_method_name(request->parser.method),
                                   buffer_front(&request->line), !exchange->is_old);
    for (struct reader_field field = {0}; is_written && reader_next_field(request, &field);) {
        if (writer_makes_field(field.name) || strcasecmp(field.name, "Accept-Encoding") == 0)
            continue;
        is_written = writer_print(head, "%s: ", field.name) &&
                     write_value(exchange, &field, head) && writer_print(head, "\r\n");
    }
    return is_written &&
           writer_end_head(head, request, exchange->request_is_chunked, exchange->is_last);
}

/* It answers an Expect itself, so that a body always follows its head. */
static bool forward_request_head(struct exchange *exchange)
{
    const char *expectation;
    struct buffer head = {0};
    bool is_forwarded =
        write_request_head(exchange, &head) &&
        buffer_append(&exchange->to_server, buffer_front(&head), buffer_size(&head)) &&
        (exchange->is_old || !reader_find_field(&exchange->request, "Expect", &expectation) ||
         writer_print(&exchange->to_guest, "HTTP/1.1 100 Continue\r\n\r\n"));
    buffer_free(&head);
    return is_forwarded;
}

static enum reader_decision take_request_head(void *context)
{
    struct exchange *exchange = context;
    struct proxy_record *record = &exchange->record;
    const llhttp_t *parser = &exchange->request.parser;
    const char *target = buffer_front(&exchange->request.line);
    snprintf(record->method, sizeof(record->method), "%s", llhttp_method_name(parser->method));
    snprintf(record->path, sizeof(record->path), "%.*s", (int)strcspn(target, "?#"), target);
    if (exchange->obstacle)
        return refuse(exchange, exchange->obstacle);
    if (*target != '/' || parser->http_major != 1 || parser->method == HTTP_CONNECT ||
        !writer_can_frame(&exchange->request) ||
        reader_find_field(&exchange->request, "Authorization", &(const char *){NULL}) > 1)
        return refuse(exchange, PROXY_BAD_REQUEST);
    if (!has_right_host(exchange))
        return refuse(exchange, PROXY_WRONG_HOST);

    exchange->is_head = parser->method == HTTP_HEAD;
    exchange->is_old = parser->http_minor == 0;
    exchange->is_last = exchange->is_old || !llhttp_should_keep_alive(parser);
    exchange->request_is_chunked = parser->flags & F_CHUNKED;
    secrets_begin_request(&exchange->secrets);
    if (!forward_request_head(exchange))
        return refuse(exchange, PROXY_BAD_REQUEST);
    secrets_name_used(&exchange->secrets, record->secrets, sizeof(record->secrets));
    exchange->log(record);
    exchange->is_sending = exchange->is_awaiting = true;
    return READER_GO_ON;
}

static bool take_request_body(void *context, const char *bytes, size_t size)
{
    struct exchange *exchange = context;
    return writer_add_body(&exchange->to_server, bytes, size, exchange->request_is_chunked);
}

static bool may_take_request(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_OPEN && (exchange->is_sending || !exchange->is_awaiting);
}

/* Between two requests. A server that has answered early may still be reading. */
static void settle(struct exchange *exchange)
{
    if (exchange->state != EXCHANGE_OPEN || exchange->is_awaiting || exchange->is_sending)
        return;
    if (exchange->is_last)
        exchange->state = EXCHANGE_OVER;
    else
        exchange->record = (struct proxy_record){exchange->record.connection};
}

void exchange_take_requests(struct exchange *exchange)
{
    while (may_take_request(exchange) && buffer_size(&exchange->from_guest) > 0) {
        enum reader_progress progress = reader_take(&exchange->request, &exchange->from_guest);
        if (progress == READER_FAILED ||
            (progress == READER_ENDED &&
             !writer_end_body(&exchange->to_server, exchange->request_is_chunked)))
            refuse(exchange, PROXY_BAD_REQUEST);
        if (progress == READER_ENDED) {
            exchange->is_sending = false;
            settle(exchange);
        }
    }
}

static bool is_compressed(const struct reader *response)
{
    const char *coding = "identity";
    return reader_find_field(response, "Content-Encoding", &coding) > 1 ||
           (*coding && strcasecmp(coding, "identity") != 0) || !writer_can_frame(response);
}

static bool forward_response_head(struct exchange *exchange)
{
    struct reader *response = &exchange->response;
    struct buffer *head = &exchange->to_guest;
    if (!secrets_blot(&exchange->secrets, &response->line) ||
        !secrets_blot(&exchange->secrets, &response->fields))
        return false;
    bool is_written = writer_print(head, "HTTP/1.1 %03u %s\r\n", response->parser.status_code,
                                   buffer_front(&response->line));
    for (struct reader_field field = {0}; is_written && reader_next_field(response, &field);)
        is_written = writer_makes_field(field.name) ||
                     writer_print(head, "%s: %s\r\n", field.name, field.value);
    return is_written &&
           writer_end_head(head, response, exchange->response_is_chunked, exchange->is_last);
}

/* A body that ends with its connection goes on in chunks, so that the guest can tell a cut. */
static enum reader_decision take_response_head(void *context)
{
    struct exchange *exchange = context;
    const llhttp_t *parser = &exchange->response.parser;
    unsigned status = parser->status_code;
    exchange->is_interim = status < HTTP_STATUS_OK;
    bool has_body = !exchange->is_interim && !exchange->is_head &&
                    status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS ||
        (has_body && is_compressed(&exchange->response)))
        return refuse(exchange, PROXY_BAD_RESPONSE);
    if (exchange->is_interim)
        return READER_HAS_NO_BODY;

    exchange->response_is_chunked =
        has_body && !(parser->flags & F_CONTENT_LENGTH) && !exchange->is_old;
    bool closes = parser->http_minor == 0 ? !(parser->flags & F_CONNECTION_KEEP_ALIVE)
                                          : (parser->flags & F_CONNECTION_CLOSE) != 0;
    exchange->is_last |= closes || (has_body && !llhttp_should_keep_alive(parser));
    exchange->is_answering = true;
    if (!forward_response_head(exchange))
        return refuse(exchange, PROXY_BAD_RESPONSE);
    return has_body ? READER_GO_ON : READER_HAS_NO_BODY;
}

static bool pass_held(struct exchange *exchange, size_t size)
{
    struct buffer *held = &exchange->secrets.held;
    bool is_passed = writer_add_body(&exchange->to_guest, buffer_front(held), size,
                                     exchange->response_is_chunked);
    buffer_consume(held, size);
    return is_passed;
}

static bool take_response_body(void *context, const char *bytes, size_t size)
{
    struct exchange *exchange = context;
    ptrdiff_t cleared = secrets_blot_stream(&exchange->secrets, bytes, size);
    return cleared >= 0 && pass_held(exchange, (size_t)cleared);
}

static void end_response(struct exchange *exchange)
{
    if (!pass_held(exchange, buffer_size(&exchange->secrets.held)) ||
        !writer_end_body(&exchange->to_guest, exchange->response_is_chunked))
        refuse(exchange, PROXY_BAD_RESPONSE);
    exchange->is_awaiting = exchange->is_answering = false;
    settle(exchange);
}

void exchange_take_responses(struct exchange *exchange)
{
    while (exchange->state == EXCHANGE_OPEN && buffer_size(&exchange->from_server) > 0) {
        if (!exchange->is_awaiting) { /* such as a 408 before it closes */
            exchange->state = EXCHANGE_OVER;
            return;
        }
        enum reader_progress progress = reader_take(&exchange->response, &exchange->from_server);
        if (progress == READER_FAILED)
            refuse(exchange, PROXY_BAD_RESPONSE);
        else if (progress == READER_ENDED && !exchange->is_interim)
            end_response(exchange);
    }
}

/* One that has sent all of its request may still want the answer. */
void exchange_take_end_of_guest(struct exchange *exchange)
{
    if (exchange->state == EXCHANGE_OPEN && (exchange->is_sending || !exchange->is_awaiting))
        exchange->state = exchange->is_answering ? EXCHANGE_CUT : EXCHANGE_OVER;
}

/* Before an answer, the guest gets just the end, and so may try again as it would with the server.
 */
void exchange_take_end_of_server(struct exchange *exchange, bool is_orderly)
{
    if (exchange->state == EXCHANGE_OPEN && is_orderly && reader_finish(&exchange->response))
        end_response(exchange);
    if (exchange->state == EXCHANGE_OPEN)
        exchange->state = exchange->is_answering ? EXCHANGE_CUT : EXCHANGE_OVER;
}

void exchange_init(struct exchange *exchange, const struct proxy_handover *connection,
                   void (*log)(const struct proxy_record *record))
{
    exchange->record.connection = *connection;
    exchange->log = log;
    secrets_choose(&exchange->secrets, connection);
    exchange->request =
        (struct reader){.take_head = take_request_head, take_request_body, exchange};
    exchange->response =
        (struct reader){.take_head = take_response_head, take_response_body, exchange};
    reader_init(&exchange->request, HTTP_REQUEST);
    reader_init(&exchange->response, HTTP_RESPONSE);
}

void exchange_release(struct exchange *exchange)
{
    buffer_free(&exchange->from_guest);
    buffer_free(&exchange->to_server);
    buffer_free(&exchange->from_server);
    buffer_free(&exchange->to_guest);
    secrets_release(&exchange->secrets);
    reader_release(&exchange->request);
    reader_release(&exchange->response);
}
