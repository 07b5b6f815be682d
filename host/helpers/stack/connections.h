/*
 * What the stack knows of each of libslirp's connections, by its descriptor. libslirp was not made
 * for a hostile guest or a slow peer, and this is what it takes to make up for that.
 */
#pragma once

#include "host/helpers/stack/window.h"

/* For those that the gateway has yet to answer, or is done with while the guest is not. */
#define CONNECTIONS_SPARE 512
#define CONNECTIONS_MAX (NET_CONNECTIONS_MAX + CONNECTIONS_SPARE)

struct connection {
    uint32_t token; /* by which the gateway knows it; 0 for an unused entry or a listener */
    struct packet_ends ends;
    short events;
    bool is_placeholder;
    bool is_answered;   /* the guest has sent its SYN */
    bool is_flushing;   /* libslirp holds bytes from the guest that the stream has yet to take */
    bool has_end;       /* the stream has nothing more to read */
    bool was_reset;     /* says the gateway */
    bool has_sent_end;  /* libslirp's FIN has gone to the guest */
    bool has_shut_down; /* and the guest's to the stream */
    bool owes_end;      /* but the gateway has yet to be told */
    uint32_t end_sequence, acknowledged;
    /* Segments that came ahead of what was acknowledged, and where the furthest starts. */
    uint32_t ahead_count, ahead_sequence;
    struct window window;
};

/* A fresh entry for the descriptor, and the one that is there. */
struct connection *connections_add(int fd);
struct connection *connections_at(int fd);
void connections_remove(int fd);

/* Clears what libslirp says anew in each turn, and calls the function for each that owes its end.
 */
void connections_begin_turn(void (*pass_end_on)(int fd));

/* No descriptor from this one on has an entry in use. */
int connections_count(void);
int connections_fd(const struct connection *connection);

/* Or NULL. */
struct connection *connections_find(const struct packet_ends *ends);

/* The descriptor, or -1. */
int connections_find_token(uint32_t token);

/* Whether libslirp may have a segment from the guest. May take away its FIN. */
bool connections_admit(struct packet_segment *segment);

/* Takes note of one that libslirp sends. */
void connections_observe(const struct packet_segment *segment);

/* After libslirp has had the segment. If the connection is over, makes it a reset for libslirp. */
bool connections_conclude(struct packet_segment *segment);
