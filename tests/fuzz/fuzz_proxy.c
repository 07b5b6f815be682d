/*
 * What a guest and a server send through jiffy-proxy, in the clear and in pieces of any size. No
 * secret may reach the guest, and none may reach a host that it is not for.
 */
#include <string.h>

#include "host/helpers/proxy/exchange.h"
#include "tests/fuzz/fuzz.h"

#define VALUE "the-real-value"
#define OTHER_VALUE "for-another-host"

static bool holds(const struct buffer *buffer, const char *text)
{
    return buffer_size(buffer) > 0 &&
           memmem(buffer_front(buffer), buffer_size(buffer), text, strlen(text));
}

static void check_record(const struct proxy_record *record)
{
    EXPECT(record->refusal < PROXY_REFUSALS && memchr(record->path, '\0', sizeof(record->path)) &&
           !strstr(record->secrets, "OTHER"));
}

void fuzz_one(void)
{
    static const struct proxy_start start = {
        2, 2, .secrets = {{"TOKEN", VALUE}, {"OTHER", OTHER_VALUE}},
        .hosts = {{0, "good.test:443"}, {1, "other.test:443"}}};
    struct buffer from_guest = {0};
    struct exchange exchange = {0};
    EXPECT(secrets_init(&start));
    exchange_init(&exchange, &(struct proxy_handover){1, 443, true, "good.test"}, check_record);
    while (fuzz_left() > 0) {
        char piece[128];
        unsigned choice = fuzz_below(256), size = choice / 2;
        fuzz_bytes(piece, size);
        EXPECT(
            buffer_append(choice % 2 ? &exchange.from_server : &exchange.from_guest, piece, size) &&
            (choice % 2 || buffer_append(&from_guest, piece, size)));
        exchange_take_responses(&exchange);
        exchange_take_requests(&exchange);
    }
    exchange_take_end_of_server(&exchange, true);
    exchange_take_end_of_guest(&exchange);

    EXPECT(exchange.state != EXCHANGE_OPEN && !holds(&exchange.to_guest, VALUE));
    EXPECT(!holds(&exchange.to_server, OTHER_VALUE) || holds(&from_guest, OTHER_VALUE));
    exchange_release(&exchange);
    buffer_free(&from_guest);
}
