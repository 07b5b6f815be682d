/* The egress filter: frames, DNS queries, TLS and HTTP, and rules. The first byte chooses which. */
#include <stdlib.h>
#include <string.h>

#include "host/helpers/gateway/inspector.h"
#include "host/helpers/gateway/question.h"
#include "host/helpers/stack/connections.h"
#include "tests/fuzz/fuzz.h"

#define SERVER 0xc0000201u /* 192.0.2.1 */
#define ALLOWED "ok.test"

static struct policy policy;

static bool is_own(uint32_t address)
{
    return address == SERVER + 1;
}

static void reset_policy(void)
{
    static const char *const rules[] = {ALLOWED, ALLOWED ":22", "*.sub.test:443", "203.0.113.0/24"};
    char problem[RULE_PROBLEM_SIZE];
    for (; policy.rule_count < COUNT(rules); policy.rule_count++)
        EXPECT(rule_parse(rules[policy.rule_count], &policy.rules[policy.rule_count], problem));
    policy.is_own = is_own;
    policy.pin_count = 0;
    EXPECT(policy_pin(&policy, ALLOWED, SERVER));
}

static void judge(uint32_t address, uint16_t port, bool is_udp)
{
    const char *name;
    bool passes = !policy_reason(policy_judge(&policy, is_udp, address, port, &name));
    EXPECT(!passes || (address == SERVER && (!is_udp || port == 22)) ||
           address >> 8 == 0xcb0071 /* 203.0.113 */);
}

/* It passes through the connection's bookkeeping, and comes back as if libslirp had sent it. */
static void check_frame(const uint8_t *frame, size_t size)
{
    EXPECT(frame && size <= PACKET_FRAME_MAX);
}

/* As if the guest had sent the segment, and libslirp had answered with the same. */
static void follow_window(uint8_t *frame, size_t size, struct packet_segment segment)
{
    struct window window = {0};
    struct packet_segment heard = segment, owed;
    window_open(&window, &segment);
    window_hear(&window, &heard);
    segment.sequence = window.promised;
    check_frame(frame, window_pass(&window, frame, size, &segment, segment.acknowledged));
    EXPECT(window_acknowledge(&window, &owed) == (buffer_size(&window.copies) > 0));
    window_probe(&window, &heard, &owed);
    window_trim(&window, &heard);
    EXPECT(heard.size <= segment.size);
    window.deadline = 0;
    window_resend(&window, check_frame);
    window_release(&window);
}

static void follow_segment(uint8_t *frame, size_t size, struct packet_segment segment)
{
    static uint8_t wrapped[PACKET_FRAME_MAX];
    struct connection *connection = connections_add(0);
    *connection = (struct connection){1, segment.ends, .has_end = frame[0] & 1,
                                      .has_shut_down = frame[0] & 2, .acknowledged = frame[1]};
    connections_admit(&segment);
    size_t normal = packet_normalize(frame, &segment);
    EXPECT(PACKET_LINK_HEADER + normal <= size);
    EXPECT(packet_examine(frame, PACKET_LINK_HEADER + normal).segment.size == segment.size);
    size_t wrapped_size =
        packet_wrap_segment(wrapped, frame + PACKET_LINK_HEADER, normal, &segment);
    EXPECT(wrapped_size > 0);
    follow_window(wrapped, wrapped_size, segment);
    connections_observe(&segment);
    connections_conclude(&segment);
    connections_remove(0);
}

static void take_frame(uint8_t *frame, size_t size)
{
    static uint8_t answer[PACKET_FRAME_MAX];
    static struct net_datagram datagram;
    struct packet packet = packet_examine(frame, size);
    if (packet.kind == PACKET_TCP) {
        judge(packet.segment.ends.address, packet.segment.ends.port, false);
        follow_segment(frame, size, packet.segment);
    } else if (packet.kind == PACKET_UDP) {
        judge(packet.message.address, packet.message.port, true);
        datagram.message = packet.message;
        memcpy(datagram.payload, packet.bytes, packet.size);
        for (size_t done = 0; packet_wrap_datagram(answer, &datagram, packet.size, &done) > 0;)
            continue;
        packet_reject_datagram(answer, &packet.message);
    } else if (packet.kind == PACKET_ARP) {
        packet_answer_arp(answer);
    } else if (packet.kind == PACKET_DROPPED && packet.bytes) {
        packet_reject(answer, &packet);
    }
}

static bool is_allowed(const char *name)
{
    const char *parent = strrchr(name, '.');
    return strcmp(name, ALLOWED) == 0 ||
           (parent && parent - name > 4 && strcmp(parent - 4, ".sub.test") == 0);
}

static void take_query(uint8_t *bytes, size_t size)
{
    static const uint32_t addresses[QUESTION_ADDRESSES_MAX];
    struct question question;
    if (!question_parse(&question, bytes, size))
        return;
    EXPECT(question.name_size < sizeof(question.name) &&
           question.asked_size <= sizeof(question.asked));
    EXPECT(!question.has_plain_name ||
           policy_may_look_up(&policy, question.name) == is_allowed(question.name));
    /* A server's reply starts as the query does, so the same bytes serve as one. */
    struct question_findings findings = {QUESTION_ANSWERED, bytes, size, addresses,
                                         CHOOSE(0, 1, COUNT(addresses))};
    uint8_t *answer = malloc(question.datagram_max);
    EXPECT(question_answer(&question, &findings, answer, question.datagram_max) <=
           question.datagram_max);
    free(answer);
}

static bool has_allowed_ending(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i + strlen(".test") <= size; i++)
        if (strncasecmp((const char *)bytes + i, ".test", strlen(".test")) == 0)
            return true;
    return false;
}

/* Nothing reaches a web server before a name has been checked, however the bytes are cut up. */
static void take_stream(uint8_t *bytes, size_t size)
{
    struct inspector inspector;
    bool web_only = fuzz_below(2);
    inspector_init(&inspector, &policy, web_only ? POLICY_WEB_ONLY : POLICY_CHECK_WEB, SERVER,
                   web_only ? 443 : 22);
    size_t step = CHOOSE(4096, 1, 7, 60), cleared = 0, held = 0;
    bool switches = fuzz_below(2), was_named = false;
    while (held < size && !inspector.refusal) {
        held = step < size - held ? held + step : size;
        cleared += inspector_clear(&inspector, (char *)bytes + cleared, held - cleared);
        /* TLS may split a name between records, and a later request may replace `name`. */
        was_named = was_named || (memchr(bytes, '.', cleared) && inspector.name_size > 0) ||
                    has_allowed_ending(bytes, cleared);
        EXPECT(cleared <= held && (!web_only || cleared == 0 || was_named));
        if (inspector.state == INSPECTOR_MOVING)
            inspector_start_over(&inspector);
        if (inspector.state == INSPECTOR_UPGRADE || inspector.state == INSPECTOR_EXPECTING)
            inspector_hear(&inspector, switches ? INSPECTOR_SWITCH : "HTTP/1.1 200",
                           strlen(INSPECTOR_SWITCH));
    }
    char name[NAME_SIZE];
    EXPECT(inspector.refusal || inspector.name_size == 0 ||
           (name_take(name, inspector.name, inspector.name_size) && is_allowed(name)));
}

/* The gateway reads the spelling that libjiffy writes. */
static void take_rule(uint8_t *bytes, size_t size)
{
    char *text = strndup((char *)bytes, size), problem[RULE_PROBLEM_SIZE];
    char first[RULE_TEXT_SIZE], second[RULE_TEXT_SIZE];
    struct rule rule;
    if (rule_parse(text, &rule, problem)) {
        rule_format(&rule, first);
        EXPECT(rule_parse(first, &rule, problem));
        rule_format(&rule, second);
        EXPECT(strcmp(first, second) == 0);
    }
    free(text);
}

/* The last three bytes are further choices. */
void fuzz_one(void)
{
    static void (*const parts[])(uint8_t *, size_t) = {take_frame, take_query, take_stream,
                                                       take_rule};
    unsigned part = fuzz_below(COUNT(parts));
    size_t size = fuzz_left() > 3 ? fuzz_left() - 3 : 0;
    uint8_t *bytes = fuzz_copy(size);
    reset_policy();
    parts[part](bytes, size);
    free(bytes);
}
