/* What libjiffy and jiffy-spawn say to each other: one request, and one answer. */
#pragma once

#include <stdint.h>

#define SPAWN_PROGRAM "jiffy-spawn"
#define SPAWN_VERSION 1

/* Comes with the socket that is to be the program's standard streams. */
struct spawn_request {
    uint32_t version;
    uint32_t without; /* walls of the jail */
    char name[32];    /* of a jailed program in jiffy-spawn's own folder */
};

/* Comes with a pidfd if a process was born, even one that then failed. */
struct spawn_answer {
    uint32_t failed_wall;
    int32_t error_number;
    int32_t pid;
};
