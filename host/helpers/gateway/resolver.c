/*
 * Answers the guest's DNS queries from the host's /etc/hosts and, through c-ares, its resolvers.
 *
 * No query is passed on. Only an allowed name goes out, in lower case and in a query of our own, so
 * the guest chooses no other bit of what leaves.
 *
 * Carries guest-controlled names.
 */
#include "host/helpers/gateway/resolver.h"

#include <sys/select.h>

#include <ares.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/wire/addresses.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/gateway/question.h"
#include "host/helpers/helper.h"

#define LOOKUPS_MAX 128
#define TIMEOUT_MS 2000
#define TRIES 2
#define HOSTS_LINE_MAX 4096

struct lookup {
    bool is_busy;
    struct net_message ends;
    struct question question;
};

static struct lookup lookups[LOOKUPS_MAX];
static ares_channel channel;
static FILE *hosts;
static ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
static short events[ARES_GETSOCK_MAXNUM];

void resolver_init(void)
{
    static char buffer[BUFSIZ];
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES, .timeout = TIMEOUT_MS, .tries = TRIES};
    errno = EINVAL;
    handshake_need(ares_init_options(&channel, &options,
                                     ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES) ==
                       ARES_SUCCESS,
                   "read /etc/resolv.conf");
    if ((hosts = fopen("/etc/hosts", "r")))
        setvbuf(hosts, buffer, _IOFBF, sizeof(buffer));
}

static const char *name_type(uint16_t type, char text[16])
{
    snprintf(text, 16, "TYPE%u", type); /* RFC 3597 */
    return type == ns_t_a ? "A" : type == ns_t_aaaa ? "AAAA" : text;
}

static void conclude(struct lookup *lookup, enum question_code code, struct journal_entry entry)
{
    static struct net_datagram datagram;
    const struct question *question = &lookup->question;
    uint32_t for_guest[QUESTION_ADDRESSES_MAX];
    for (size_t i = 0; i < entry.address_count; i++)
        for_guest[i] = entry.addresses[i] == NET_LOOPBACK ? ADDRESSES_GATEWAY : entry.addresses[i];

    char type[16];
    entry.event = "lookup";
    entry.name = question->name;
    entry.name_size = question->name_size;
    entry.type = name_type(question->type, type);
    journal_write(&entry);

    datagram.message = lookup->ends;
    size_t size = question_answer(question, code, for_guest,
                                  entry.refusal ? 0 : entry.address_count, datagram.payload);
    gateway_send(&datagram.message, size, -1);
    lookup->is_busy = false;
}

/* The guest learns only those that it may reach. If there are none, the log has the others. */
static void conclude_with(struct lookup *lookup, const uint32_t *found, size_t found_count)
{
    uint32_t open[QUESTION_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < found_count; i++)
        if (policy_pin(&gateway_policy, lookup->question.name, found[i]))
            open[count++] = found[i];
    bool is_closed = count == 0 && found_count > 0;
    conclude(lookup, is_closed ? QUESTION_NO_SUCH_NAME : QUESTION_ANSWERED,
             (struct journal_entry){.refusal = is_closed ? "closed_range" : NULL,
                                    .addresses = is_closed ? found : open,
                                    .address_count = is_closed ? found_count : count});
}

static void take_reply(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    struct ares_addrttl records[QUESTION_ADDRESSES_MAX];
    int count = QUESTION_ADDRESSES_MAX;
    (void)timeouts;
    if (status == ARES_SUCCESS)
        status = ares_parse_a_reply(reply, size, NULL, records, &count);
    if (status != ARES_SUCCESS && status != ARES_ENODATA) {
        bool is_absent = status == ARES_ENOTFOUND;
        conclude(context, is_absent ? QUESTION_NO_SUCH_NAME : QUESTION_SERVER_FAILED,
                 (struct journal_entry){.error = is_absent ? "NXDOMAIN" : "SERVFAIL"});
        return;
    }

    uint32_t found[QUESTION_ADDRESSES_MAX];
    size_t found_count = status == ARES_SUCCESS ? (size_t)count : 0;
    for (size_t i = 0; i < found_count; i++)
        found[i] = ntohl(records[i].ipaddr.s_addr);
    conclude_with(context, found, found_count);
}

/* libc and c-ares would open the file by name, which the jail has none of. */
static size_t find_in_hosts(const char *name, uint32_t found[QUESTION_ADDRESSES_MAX])
{
    static const char blanks[] = " \t\r\n";
    char line[HOSTS_LINE_MAX], *rest;
    size_t count = 0;
    if (!hosts)
        return 0;
    for (rewind(hosts); count < QUESTION_ADDRESSES_MAX && fgets(line, sizeof(line), hosts);) {
        line[strcspn(line, "#")] = '\0';
        const char *word = strtok_r(line, blanks, &rest);
        if (!word || !rule_take_address(word, &found[count]))
            continue;
        while ((word = strtok_r(NULL, blanks, &rest)) && strcasecmp(word, name) != 0)
            continue;
        count += word != NULL;
    }
    return count;
}

static void look_up(struct lookup *lookup)
{
    const char *name = lookup->question.name;
    uint32_t found[QUESTION_ADDRESSES_MAX] = {NET_LOOPBACK};
    size_t count = strcmp(name, RULE_HOST_NAME) == 0 ? 1 : find_in_hosts(name, found);
    if (count > 0)
        conclude_with(lookup, found, count);
    else
        ares_query(channel, name, ns_c_in, ns_t_a, take_reply, lookup);
}

void resolver_take(const struct net_datagram *datagram, size_t payload_size)
{
    struct lookup taken = {true, datagram->message}, *place = lookups;
    const struct question *question = &taken.question;
    if (!question_parse(&taken.question, datagram->payload, payload_size)) {
        journal_write(&(struct journal_entry){"lookup", .refusal = "malformed"});
        return;
    }
    while (place < lookups + LOOKUPS_MAX && place->is_busy)
        place++;

    /* A refusal reads as "no such name", the only code that every resolver takes for final. */
    if (!question->has_plain_name || !policy_may_look_up(&gateway_policy, question->name)) {
        conclude(&taken, QUESTION_NO_SUCH_NAME, (struct journal_entry){.refusal = "not_allowed"});
        return;
    }
    /* Other records could show a private network's names, and addresses that nothing has judged. */
    const char *refusal = place == lookups + LOOKUPS_MAX ? "too_frequent" : journal_admit();
    if (refusal || question->type != ns_t_a) {
        conclude(&taken, refusal ? QUESTION_SERVER_FAILED : QUESTION_ANSWERED,
                 (struct journal_entry){.refusal = refusal});
        return;
    }
    *place = taken;
    look_up(place);
}

void resolver_watch(void)
{
    unsigned wanted = (unsigned)ares_getsock(channel, sockets, ARES_GETSOCK_MAXNUM);
    for (int i = 0; i < ARES_GETSOCK_MAXNUM; i++)
        gateway_watch(sockets[i],
                      (wanted >> i & 1 ? POLLIN : 0) |
                          (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1 ? POLLOUT : 0),
                      &events[i]);
    struct timeval left;
    if (ares_timeout(channel, NULL, &left))
        gateway_wake_at(clock_now() + (uint64_t)(left.tv_sec * 1000000 + left.tv_usec));
}

void resolver_serve(void)
{
    for (int i = 0; i < ARES_GETSOCK_MAXNUM; i++)
        if (events[i])
            ares_process_fd(channel, events[i] & ~POLLOUT ? sockets[i] : ARES_SOCKET_BAD,
                            events[i] & POLLOUT ? sockets[i] : ARES_SOCKET_BAD);
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD); /* the time-outs */
}

/* Those under way have left already, so they belong in the log. */
void resolver_end(void)
{
    ares_cancel(channel);
}
