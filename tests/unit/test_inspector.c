/* Tests the checks of Host and SNI, on streams that arrive whole and byte by byte. */
#include <stdlib.h>

#include "host/helpers/gateway/inspector.h"
#include "host/helpers/gateway/question.h"
#include "tests/unit/egress.h"

#define GET "GET / HTTP/1.1\r\n"
#define GOOD "Host: good.test\r\n"
#define EVIL_REQUEST GET "Host: evil.test\r\n\r\n" /* 35 bytes */
#define CHUNKED "POST / HTTP/1.1\r\n" GOOD "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE GET GOOD "Upgrade: WebSocket\r\n\r\n"

#define EXPECTING "PUT / HTTP/1.1\r\n" GOOD "Expect: 100-continue\r\nContent-Length: 35\r\n\r\n"
#define TRUNCATED 2 /* in the third byte of a DNS message */

static struct inspector inspector;

static void begin(enum policy_verdict verdict)
{
    ALLOW("good.test");
    assert_true(policy_pin(&policy, "good.test", address_of("192.0.2.10")));
    inspector_init(&inspector, &policy, verdict, address_of("192.0.2.10"), 443);
}

/* Each step sees a copy of just the right size, so that the sanitizer finds any read past it. */
static size_t feed(const char *bytes, size_t size, size_t step)
{
    size_t cleared = 0;
    for (size_t end = 0; end < size && !inspector.refusal;) {
        end = end + step < size ? end + step : size;
        char *copy = memcpy(malloc(end - cleared), bytes + cleared, end - cleared);
        cleared += inspector_clear(&inspector, copy, end - cleared);
        free(copy);
    }
    return cleared;
}

static void expect(const char *bytes, size_t size, size_t passed, const char *refusal)
{
    for (int whole = 0; whole <= 1; whole++) {
        begin(POLICY_WEB_ONLY);
        size_t cleared = feed(bytes, size, whole ? size : 1);
        const char *found = inspector.refusal ? inspector.refusal : "none";
        if (cleared != passed || strcmp(found, refusal) != 0)
            fail_msg("%zu bytes passed, with the refusal %s, of: %.200s", cleared, found, bytes);
    }
}

#define EXPECT(good, bad, refusal) expect(good bad, sizeof(good bad) - 1, sizeof(good) - 1, refusal)

TEST(requests_for_the_allowed_name_pass)
{
    EXPECT(GET GOOD "\r\n" GET "hOST:\tGOOD.Test.:443 \r\nX: \xff\r\n\r\n", "", "none");
    EXPECT("OPTIONS * HTTP/1.0\r\n" GOOD "\r\n", "", "none");
    EXPECT("GET http://good.test/a HTTP/1.1\r\n" GOOD "\r\n", "", "none");
    EXPECT(GET GOOD "Content-Length: 35\r\n\r\n" EVIL_REQUEST GET GOOD "\r\n", "", "none");
    EXPECT(CHUNKED "23\r\n" EVIL_REQUEST "\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n" GET GOOD "\r\n", "",
           "none");
}

TEST(no_byte_of_a_request_for_another_name_passes)
{
    EXPECT("", EVIL_REQUEST, "wrong_name");
    EXPECT(GET GOOD "\r\n", EVIL_REQUEST, "wrong_name");
    EXPECT(GET GOOD "Content-Length: 2\r\n\r\nxx", EVIL_REQUEST, "wrong_name");
    EXPECT(CHUNKED "0\r\n\r\n", EVIL_REQUEST, "wrong_name");
    EXPECT("", GET "Host: good.test@evil.test\r\n\r\n", "wrong_name");
    EXPECT("", GET "Host: good.test, evil.test\r\n\r\n", "wrong_name");
    EXPECT("", "GET / HTTP/1.0\r\n\r\n", "no_name");
    EXPECT("", GET GOOD, "none");
}

TEST(what_servers_might_read_differently_is_refused)
{
    EXPECT("", GET GOOD "Host: evil.test\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "Host : evil.test\r\n\r\n", "malformed");
    EXPECT("", GET GOOD " evil.test\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "X: a\rHost: evil.test\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "X: a\nHost: evil.test\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "X: a\0\r\n\r\n", "malformed");
    EXPECT("", GET "Host: good.test:80@evil.test\r\n\r\n", "malformed");
    EXPECT("", "GET http://evil.test/ HTTP/1.1\r\n" GOOD "\r\n", "malformed");
    EXPECT("", "GET http://good.test@evil.test/ HTTP/1.1\r\n" GOOD "\r\n", "malformed");
    EXPECT("", "GET @evil.test/ HTTP/1.1\r\n" GOOD "\r\n", "malformed");
    EXPECT("", "CONNECT evil.test:443 HTTP/1.1\r\n" GOOD "\r\n", "not_web");
    EXPECT("", "GET  / HTTP/1.1\r\n", "malformed");
    EXPECT("", "PRI * HTTP/2.0\r\n", "not_web");
    EXPECT("", GET GOOD "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "Content-Length: +1\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "Content-Length: 18446744073709551617\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "malformed");
    EXPECT("", GET GOOD "Transfer-Encoding: gzip, chunked\r\n\r\n", "malformed");
    EXPECT("", "POST / HTTP/1.0\r\n" GOOD "Transfer-Encoding: chunked\r\n\r\n", "malformed");
    EXPECT(CHUNKED, "1;a\r\n", "malformed");
    EXPECT(CHUNKED, "0x1\r\n", "malformed");
    EXPECT(CHUNKED, "1\n", "malformed");
    EXPECT(CHUNKED "1\r\nx", "x\r\n", "malformed");
    EXPECT(CHUNKED "0\r\n", GET, "malformed");
    EXPECT("", "\r\n" EVIL_REQUEST, "not_web");
    EXPECT("", "SSH-2.0-x\r\n", "not_web");
    EXPECT("", "\0\0\0\x08", "not_web");
}

TEST(an_endless_head_is_refused_before_the_relay_is_full)
{
    static char endless[60 << 10] = GET "X: ";
    memset(endless + strlen(endless), 'x', sizeof(endless) - strlen(endless));
    begin(POLICY_WEB_ONLY);
    assert_int_equal(feed(endless, sizeof(endless), 4096), 0);
    assert_string_equal(inspector.refusal, "malformed");
}

TEST(a_websocket_passes_only_once_the_server_has_switched_on_the_first_request)
{
    static const struct {
        const char *requests, *answer;
        bool passes;
    } cases[] = {
        {UPGRADE, "HTTP/1.1 101 Switching", true},
        {UPGRADE, "HTTP/1.1 200 OK", false},
        {GET GOOD "\r\n" UPGRADE, "HTTP/1.1 101 Switching", false},
        {GET GOOD "Upgrade: h2c\r\n\r\n", "HTTP/1.1 101 Switching", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        begin(POLICY_WEB_ONLY);
        assert_int_equal(feed(cases[i].requests, strlen(cases[i].requests), 7),
                         strlen(cases[i].requests));
        assert_int_equal(feed("\x81x", 2, 2), 0);
        inspector_hear(&inspector, cases[i].answer, 5);
        inspector_hear(&inspector, cases[i].answer + 5, strlen(cases[i].answer) - 5);
        assert_int_equal(feed(EVIL_REQUEST, 35, 35), cases[i].passes ? 35 : 0);
    }
}

TEST(an_upgrade_that_cannot_be_followed_does_not_reach_the_server)
{
    char requests[] = GET GOOD "Upgrade: h2c\r\n\r\n" UPGRADE;
    begin(POLICY_WEB_ONLY);
    assert_int_equal(inspector_clear(&inspector, requests, strlen(requests)), strlen(requests));
    assert_null(strstr(requests, "Upgrade"));
}

TEST(a_named_port_takes_other_protocols_at_once_but_no_other_host)
{
    static const char *const others[] = {"SSH-2.0-x\r\nHTTP/", "PING", "GET key\r\n", "\x01HTTP/",
                                         "\x16\x01mongo"};
    static const char *const hidden[] = {EVIL_REQUEST, "\r\n" EVIL_REQUEST, "GET / http/1.1\r\n",
                                         "\x85" EVIL_REQUEST};
    for (size_t step = 1; step <= 100; step += 99) {
        for (size_t i = 0; i < COUNT(others); i++) {
            begin(POLICY_CHECK_WEB);
            assert_int_equal(feed(others[i], strlen(others[i]), step), strlen(others[i]));
        }
        for (size_t i = 0; i < COUNT(hidden); i++) {
            begin(POLICY_CHECK_WEB);
            assert_in_range(feed(hidden[i], strlen(hidden[i]), step), 0, strlen(GET));
            assert_non_null(inspector.refusal);
        }
    }
}

TEST(a_named_port_passes_plain_http_2_and_what_is_meant_for_a_proxy)
{
    static const char *const passed[] = {
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\1\2",
        "CONNECT other.test:443 HTTP/1.1\r\nHost: other.test:443\r\n\r\n\x16\x03",
        "CONNECT other.test:22 HTTP/1.0\r\n\r\nSSH-2.0-x\r\n",
        "GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT(passed); i++) {
        begin(POLICY_CHECK_WEB);
        assert_int_equal(feed(passed[i], strlen(passed[i]), 100), strlen(passed[i]));
    }
    static const char upgrade[] = GET GOOD "Upgrade: h2c\r\nContent-Length: 1\r\n\r\nx";
    begin(POLICY_CHECK_WEB);
    assert_int_equal(feed(upgrade, strlen(upgrade), 100), strlen(upgrade));
    inspector_hear(&inspector, INSPECTOR_SWITCH, strlen(INSPECTOR_SWITCH));
    assert_int_equal(feed(passed[0], strlen(passed[0]), 1), strlen(passed[0]));
}

TEST(empty_lines_between_requests_pass_and_hide_nothing)
{
    EXPECT(GET GOOD "Content-Length: 1\r\n\r\nx\r\n\r\n" GET GOOD "\r\n", "", "none");
    EXPECT(GET GOOD "Content-Length: 1\r\n\r\nx\r\n", EVIL_REQUEST, "wrong_name");
}

TEST(a_request_in_place_of_a_declined_body_is_checked_and_gets_a_new_connection)
{
    static const struct {
        enum policy_verdict verdict;
        const char *answer;
        bool is_body;
    } cases[] = {
        {POLICY_WEB_ONLY, "", true},
        {POLICY_WEB_ONLY, "HTTP/1.1 100 Continue", true},
        {POLICY_WEB_ONLY, "HTTP/1.1 401 Unauthorized", false},
        {POLICY_CHECK_WEB, "HTTP/1.1 401 Unauthorized", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        begin(cases[i].verdict);
        assert_int_equal(feed(EXPECTING, strlen(EXPECTING), 100), strlen(EXPECTING));
        inspector_hear(&inspector, cases[i].answer, strlen(cases[i].answer));
        assert_int_equal(feed(EVIL_REQUEST, 35, 35), cases[i].is_body ? 35 : 0);
        bool moves = !cases[i].is_body && cases[i].verdict == POLICY_WEB_ONLY;
        assert_int_equal(inspector.state == INSPECTOR_MOVING, moves);
        if (moves) {
            inspector_start_over(&inspector);
            assert_int_equal(feed(EVIL_REQUEST, 35, 35), 0);
        }
        assert_int_equal(inspector.refusal == NULL, cases[i].is_body);
    }
}

#define NAME(text) "\0\0\0\x0e\0\x0c\0\0\x09" text /* of 9 letters */
#define OTHER_EXTENSION "\0\x2b\0\x03\x02\x03\x04"

/* A ClientHello with these extensions, in records of at most `record_size`. */
static size_t make_hello(char *stream, const char *extensions, size_t size, size_t record_size)
{
    char message[256] = {1, 0, 0, (char)(43 + size), 3, 3, [40] = 2, 0x13, 1, 1, 0, 0, (char)size};
    memcpy(message + 47, extensions, size);
    char *end = stream;
    for (size_t done = 0, count; done < 47 + size; done += count) {
        count = 47 + size - done < record_size ? 47 + size - done : record_size;
        end = mempcpy(mempcpy(end, (char[]){22, 3, 1, 0, (char)count}, 5), message + done, count);
    }
    return (size_t)(end - stream);
}

static void expect_hello(const char *extensions, size_t size, const char *refusal)
{
    char stream[1024];
    for (size_t record_size = 1; record_size < 128; record_size += 42) {
        size_t total = make_hello(stream, extensions, size, record_size);
        expect(stream, total, strcmp(refusal, "none") == 0 ? total : 0, refusal);
    }
}

#define EXPECT_HELLO(extensions, refusal) expect_hello(extensions, sizeof(extensions) - 1, refusal)

TEST(a_hello_passes_only_with_one_allowed_name_however_it_is_cut)
{
    EXPECT_HELLO(OTHER_EXTENSION NAME("GOOD.test") OTHER_EXTENSION, "none");
    EXPECT_HELLO(NAME("evil.test"), "wrong_name");
    EXPECT_HELLO(NAME("good.tes\0"), "wrong_name");
    EXPECT_HELLO(OTHER_EXTENSION, "no_name");
    char nameless[128];
    size_t size = make_hello(nameless, OTHER_EXTENSION, sizeof(OTHER_EXTENSION) - 1, 100);
    begin(POLICY_CHECK_WEB);
    assert_int_equal(feed(nameless, size, size), size);
    EXPECT_HELLO(NAME("good.test") NAME("evil.test"), "malformed");
    EXPECT_HELLO("\0\0\0\x1a\0\x18\0\0\x09good.test\0\0\x09"
                 "evil.test",
                 "malformed");
    EXPECT_HELLO(NAME("good.test") "\0", "malformed");
    EXPECT_HELLO(NAME("good.tes"), "malformed");
    EXPECT("", "\x16\x03\x01\0\x01\x01\x17\x03\x01\0\x01x", "malformed");
    EXPECT("", "\x16\x03\x01\0\0", "malformed");
}

TEST(no_change_of_one_byte_in_a_hello_lets_another_name_pass)
{
    static const char extensions[] = OTHER_EXTENSION NAME("evil.test");
    char stream[256];
    size_t size = make_hello(stream, extensions, sizeof(extensions) - 1, 40);
    for (size_t i = 0; i < size; i++) {
        for (int value = 0; value < 256; value++) {
            stream[i]++;
            begin(POLICY_WEB_ONLY);
            assert_int_equal(feed(stream, size, size), 0);
        }
    }
}

TEST(a_query_is_read_within_its_bounds_and_its_answer_fits_a_datagram)
{
    uint8_t query[12 + 255 + 4] = {0x12, 0x34, 1, 0, 0, 1, [268] = 1, 0, 1}, answer[512];
    memset(query + 12, 'x', 254);
    query[12] = query[76] = query[140] = 63;
    query[204] = 61;
    struct question question;
    assert_true(question_parse(&question, query, sizeof(query)));
    assert_int_equal(strlen(question.name), 253);
    struct question_findings findings = {.addresses = (uint32_t[16]){0}, .address_count = 15};
    assert_int_equal(question_answer(&question, &findings, answer, question.datagram_max), 511);
    assert_false(answer[2] & TRUNCATED);
    findings.address_count++;
    assert_int_equal(question_answer(&question, &findings, answer, question.datagram_max), 511);
    assert_true(answer[2] & TRUNCATED);

    for (size_t size = 1; size < sizeof(query); size++) {
        uint8_t *copy = memcpy(malloc(size), query, size);
        assert_false(question_parse(&question, copy, size));
        free(copy);
    }
    query[204] = 62;
    assert_false(question_parse(&question, query, sizeof(query)));
    query[12] = 0xc0; /* a pointer */
    assert_false(question_parse(&question, query, sizeof(query)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(requests_for_the_allowed_name_pass),
        RIG_TEST(no_byte_of_a_request_for_another_name_passes),
        RIG_TEST(what_servers_might_read_differently_is_refused),
        RIG_TEST(an_endless_head_is_refused_before_the_relay_is_full),
        RIG_TEST(a_websocket_passes_only_once_the_server_has_switched_on_the_first_request),
        RIG_TEST(an_upgrade_that_cannot_be_followed_does_not_reach_the_server),
        RIG_TEST(a_named_port_takes_other_protocols_at_once_but_no_other_host),
        RIG_TEST(a_named_port_passes_plain_http_2_and_what_is_meant_for_a_proxy),
        RIG_TEST(empty_lines_between_requests_pass_and_hide_nothing),
        RIG_TEST(a_request_in_place_of_a_declined_body_is_checked_and_gets_a_new_connection),
        RIG_TEST(a_hello_passes_only_with_one_allowed_name_however_it_is_cut),
        RIG_TEST(no_change_of_one_byte_in_a_hello_lets_another_name_pass),
        RIG_TEST(a_query_is_read_within_its_bounds_and_its_answer_fits_a_datagram),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
