/* The steps of starting a jailed program. jailed.h puts their failures into words. */
#pragma once

#include "host/library/jail/child.h"
#include "host/library/jail/namespaces.h"
#include "sdk/include/jiffy.h"

struct jailed_program {
    const char *name;     /* of the installed file */
    jiffy_code code;      /* for a failure of its own */
    const char *packages; /* those of Debian's that hold its libraries, or NULL */
};

struct jailed_plan {
    const struct jailed_program *program;
    const void *start;
    size_t start_size;
    const int *files; /* any may be -1, and all stay the caller's */
    size_t file_count;
    const int *folder; /* optional: its root, in which it has the caller's rights over files */
    const int *cgroup; /* optional */
    uint32_t without;
    struct namespaces *namespaces; /* optional: where to borrow its network namespace */
};

struct jailed {
    const struct jailed_program *program;
    struct jail_process process;
    int socket;                /* to its standard streams */
    bool is_confined;          /* it has said so */
    struct namespaces *lender; /* of `namespace`, or NULL */
    int namespace;
};

#define JAILED_NONE ((struct jailed){.process.pidfd = -1, .socket = -1, .namespace = -1})

/*
 * Starts the program at `path`, and sends it its order. Returns 0, or the wall that failed, with
 * errno. Even then, end with spawner_release.
 */
uint32_t spawner_start(struct jailed *jailed, const char *path, const struct jailed_plan *plan);

/* Reaps it, if that is still to do, and closes its descriptors. */
void spawner_release(struct jailed *jailed);
