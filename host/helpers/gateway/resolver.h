/* Answers the guest's DNS queries. */
#pragma once

#include "common/wire/network.h"
#include "host/helpers/gateway/question.h"

/* Where an answer is to go. */
struct resolver_client {
    void (*answer)(const struct resolver_client *client, const struct question *question,
                   const struct question_findings *findings);
    struct net_message ends; /* of a datagram */
    void *connection;        /* or else */
};

/* Before the jail. */
void resolver_init(void);

/* Has the client answered once, now or later. False, with no answer, for a malformed query. */
bool resolver_ask(const struct resolver_client *client, const uint8_t *query, size_t size);

/* The same for one that came over UDP. */
void resolver_take(const struct net_datagram *datagram, size_t payload_size);

void resolver_watch(void);
void resolver_serve(void);
void resolver_end(void);
