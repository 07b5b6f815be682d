/* What the user has given on the command line. */
#pragma once

#include "sdk/include/jiffy.h"

/* Ends with NULL. */
struct option_list {
    const char **items;
    size_t count;
};

struct options {
    bool help, json;
    const char *image, *snapshot, *kernel;
    uint64_t memory_size, disk_size;
    uint32_t cpus, unsafe_without;
    jiffy_restore restore;
    uint64_t start_timeout_ms, timeout_ms;
    struct option_list environment, environment_files, volumes;
    const char *folder, *user, *as_user, *entrypoint;
    uint64_t size;
    bool all, report;
    bool interactive, terminal;
    const char *setup, *warm;
    const char *initrd, *cmdline, *disk;
    bool read_only;
    const char *from, *name;
    uint64_t lifetime_ms, idle_timeout_ms;
    uint64_t memory_limit, disk_quota, output_quota, copy_limit;
    uint32_t cpu_limit, task_limit;
    struct option_list copies_in, copies_out;
    struct option_list excluded;
    uint64_t folder_quota;
    bool detach, remove, console, deletes, applies;

    bool net;
    struct option_list allowed, published, secrets;
    jiffy_network_options network; /* its lists are filled in from the above */

    struct option_list labels, filters, default_environment, unpublished;
    const char *default_folder, *default_user, *session;
    jiffy_at_limit on_lifetime, on_idle;
    bool no_net, follows;
    int signal;
    uint64_t offset;

    const char *tag, *dockerfile, *target;
    struct option_list build_arguments;
    bool no_cache, pulls;

    uint64_t groups_used;
    struct option_list operands;
};
