/*
 * The wire protocol between libjiffy and the agent.
 *
 * Agents live on inside snapshots, so nothing here may change its meaning. An addition raises
 * AGENT_VERSION, and the host uses it only if the snapshot's agent announced that version.
 *
 * A connection carries one request. A frame is a header and a payload, little-endian.
 *
 *   at boot   agent: HELLO or FAILURE
 *   command   host: EXECUTE, then INPUT, SIGNAL and RESIZE in any order
 *             agent: STARTED, then OUTPUT, ERRORS and CREDIT in any order, then EXITED
 *   freeze    host: FREEZE; agent: FROZEN. The guest thaws when the connection ends.
 *   share     host: SHARE; agent: STARTED, once a relay listens as in files/share.h
 *
 * Under another monitor, which has no reseed device, the host sends SEED: in answer to HELLO, and
 * ahead of the first request after a freeze. Until then the guest stays frozen.
 *
 * The agent may end any request with FAILURE. A command outlives its connection.
 */
#pragma once

#include <stdint.h>

#define AGENT_VERSION 4
#define AGENT_VERSION_NETWORK 2 /* the first that sets up a network */
#define AGENT_VERSION_VOLUMES 2 /* and mounts volumes */
#define AGENT_VERSION_FOLDERS 3 /* shares the host's folders, and takes secrets */
#define AGENT_VERSION_JOBS 4    /* remembers commands, takes overrides, and seals as it freezes */

/* The agent listens on this vsock port, and says HELLO to the same port of the host. */
#define AGENT_PORT 1024

#define AGENT_REQUEST_MAX (2 << 20) /* the payload of EXECUTE */
#define AGENT_DATA_MAX (64 << 10)   /* any other payload */

/*
 * The host may be this far ahead of the command with standard input. The agent therefore always
 * reads on, and a signal never waits behind input that nobody consumes.
 */
#define AGENT_INPUT_WINDOW (256 << 10)

enum agent_frame_type {
    AGENT_EXECUTE = 1, /* struct agent_execute */
    AGENT_INPUT = 2,   /* bytes; none for the end of input */
    AGENT_SIGNAL = 3,  /* uint32_t; SIGKILL reaches every descendant */
    AGENT_RESIZE = 4,  /* struct agent_window */
    AGENT_FREEZE = 5,  /* uint32_t of AGENT_FREEZE_ flags */
    AGENT_SEED = 6,    /* struct agent_seed; from version 2 */
    AGENT_SHARE = 7,   /* uint32_t slot; from version 3 */

    AGENT_HELLO = 64,   /* uint32_t version */
    AGENT_FAILURE = 65, /* uint32_t errno, then text */
    AGENT_STARTED = 66, /* uint32_t process id */
    AGENT_OUTPUT = 67,  /* bytes */
    AGENT_ERRORS = 68,  /* bytes */
    AGENT_CREDIT = 69,  /* uint32_t count of input bytes that the command took */
    AGENT_EXITED = 70,  /* struct agent_exited */
    AGENT_FROZEN = 71,
};

struct agent_header {
    uint32_t type;
    uint32_t size;
};

struct agent_window {
    uint16_t rows;
    uint16_t columns;
};

#define AGENT_EXECUTE_INPUT 1u       /* INPUT frames follow; otherwise standard input is empty */
#define AGENT_EXECUTE_TERMINAL 2u    /* all three streams are one pseudo-terminal */
#define AGENT_EXECUTE_MAKE_FOLDER 4u /* create the working folder if it is missing */
#define AGENT_EXECUTE_DETACH 16u     /* report status 0 as soon as it runs, and log its output */
#define AGENT_EXECUTE_DEFAULTS 32u   /* from version 2: keep folder, user and environment as such */
#define AGENT_EXECUTE_VARIABLES 64u  /* from version 3: keep the environment, over the image's */
/* From version 4. */
#define AGENT_EXECUTE_OVERRIDES 128u  /* add folder, user and environment to the defaults */
#define AGENT_EXECUTE_HOLD_INPUT 256u /* the end of the connection does not end the input */
#define AGENT_EXECUTE_ALONE 512u      /* kill all that is left of it when its first process ends */
#define AGENT_EXECUTE_LISTED 1024u    /* even after this connection has had its status */

/*
 * The arguments name one of the agent's own operations instead of a program. It runs as root, and
 * gives the folders and trees that it creates to the user. Entries and trees are as in tree.h.
 *
 *   read PATH, write PATH OCTAL_MODE    contents on standard output, or from standard input
 *   stat PATH, list PATH                a tree_entry and a name for each file, with no contents
 *   remove PATH                         with all that is in it
 *   send SOURCE, receive SOURCE PATH    a tree on standard output, or from standard input
 *   log                                 the last AGENT_LOG_SIZE bytes that no connection took
 *
 * From version 2, for the volumes, which are numbered from 0:
 *
 *   mount VOLUME PATH ro|rw, unmount VOLUME PATH
 *   sync, seal                          write all of them out; after the second, writers block
 *
 * From version 3, send lists on standard error the files that vanished, and AGENT_AS_USER before an
 * operation runs it with the user's own permissions. An earlier agent fails that with ENOSYS, and
 * these too, whose PATTERNs are what to leave out:
 *
 *   send SOURCE PATTERN...              with TREE_WHOLE where that holds; the first may be empty
 *   receive SOURCE PATH PATTERN...
 *   mirror SOURCE PATH PATTERN...       as receive, but removes what the tree does not have
 *   changes SLOT PLACE BELOW PATTERN... what differs from the host's folder in an overlay, each as
 *                                       A, C or D, a path and a NUL
 *   send-changes SLOT PLACE BELOW PATTERN...  the same as a tree, with TREE_REMOVED
 *   trust PATH                          writes the image's certificates there, and then its input
 *
 * From version 4:
 *
 *   read PATH OFFSET LENGTH, append PATH OCTAL_MODE, mkdir PATH OCTAL_MODE, rename PATH PATH
 *   resolve PATH                        prints it with no link in it
 *   place OCTAL_MODE keep|give PATH PATTERN...  as receive, with one mode, or the tree's own owners
 *   watch PATH tree|top                 an AGENT_WATCH_ letter, a path and a NUL for each change
 *   connect PORT                        joins its streams to a server on the loopback address
 *   log follow                          the log, and all that is added to it
 *   defaults                            does nothing, but no earlier agent takes it
 *   program PROGRAM ARGUMENT...         runs it, for flags that an earlier agent would ignore
 *   shell SESSION LINE                  runs as a program would, in the state of that session
 *   processes                           an agent_process and its arguments for each listed command
 *   attach ID replay|new                goes on as that command's own connection would
 *   signal ID NUMBER
 *
 * A command is listed until the connection that started it has had its status.
 */
#define AGENT_EXECUTE_BUILTIN 8u
#define AGENT_AS_USER "as-user"
#define AGENT_PROGRAM "program"
#define AGENT_SHELL "shell"
#define AGENT_LOG_SIZE (256 << 10)
#define AGENT_HISTORY_SIZE (64 << 10) /* kept of each listed command's output, at least */
#define AGENT_ENDED_MAX 64            /* listed commands that have ended */
#define AGENT_ARGUMENTS_SHOWN 4096

#define AGENT_WATCH_BEGUN 'B' /* the first record, with no path */
#define AGENT_WATCH_CREATED 'C'
#define AGENT_WATCH_WRITTEN 'W'
#define AGENT_WATCH_REMOVED 'D'
#define AGENT_WATCH_RENAMED 'R'
#define AGENT_WATCH_CHANGED 'M'

/* Followed by NUL-terminated strings: the folder, the user, the arguments, the environment. */
struct agent_execute {
    uint64_t timeout_ms; /* 0 for none */
    uint32_t flags;
    struct agent_window window;
    uint32_t argument_count;
    uint32_t environment_count;
};

#define AGENT_FREEZE_SYNC 1u    /* write dirty pages to the disk first, so that no clone has to */
#define AGENT_FREEZE_OFFLINE 2u /* take the network down, likewise */
#define AGENT_FREEZE_SEAL 4u    /* from version 4: seal the volumes until it thaws */

/* As in the reseed device's registers. */
struct agent_seed {
    uint64_t time_ns, seed[4], link;
};

#define AGENT_EXITED_TIMED_OUT 1u
#define AGENT_EXITED_OOM_KILLED 2u
#define AGENT_EXITED_CUT 4u /* it had written more before this connection attached */

struct agent_exited {
    uint32_t code;   /* 0 to 255; meaningless if there is a signal */
    uint32_t signal; /* 0 to 64 */
    uint32_t flags;
};

#define AGENT_PROCESS_RUNNING 1u
#define AGENT_PROCESS_INPUT 2u /* is open */
#define AGENT_PROCESS_TERMINAL 4u

/* Followed by its arguments, each with a NUL, which may be cut off anywhere. */
struct agent_process {
    uint64_t started; /* seconds since 1970 */
    uint32_t id, flags;
    struct agent_exited exited;
    uint32_t arguments_size;
};
