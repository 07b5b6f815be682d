/*
 * How every jailed program starts, over the sequenced-packet socket that is its standard streams.
 *
 *   caller: a jailed_order and the program's own start, as one message with its descriptors
 *   program: a jailed_verdict, before it has read a byte from a guest or a stranger
 *
 * So the verdict can be believed, and only it can say that a wall of the jail failed. What follows
 * is each program's own protocol. All of them come from one build with their caller.
 */
#pragma once

#include <stdint.h>

#include "common/message.h"

#define JAILED_SOCKET 0

/* Unlike any text, which the dynamic loader may send instead. */
#define JAILED_VERSION 0x4a414901u

/* The last place is the folder's. */
#define JAILED_FILES_MAX (MESSAGE_DESCRIPTORS_MAX - 1)
#define JAILED_FOLDER JAILED_FILES_MAX

struct jailed_order {
    uint32_t version;
    uint32_t without;      /* the walls that the user chose to do without */
    uint32_t uid;          /* for it to take, or 0 */
    uint32_t capabilities; /* a bit for each that it keeps, over the files in its folder */
    uint64_t files;        /* a bit for each place that a descriptor comes for, in that order */
};

/* With neither a wall nor a text, the program is in its jail. Any other is its last word. */
struct jailed_verdict {
    uint32_t version;
    uint32_t failed_wall;
    int32_t error_number;
    char action[116]; /* completes "cannot ..." */
};
