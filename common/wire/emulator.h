/*
 * What jiffy-emulate and the emulated host's init agree on. They are always of the same build.
 *
 * The command has a serial port to itself, which carries one ordinary agent session. The control
 * port carries these frames, in this order, or AGENT_FAILURE in place of any from init:
 *
 *   init: BOOTED   host: SETUP   init: READY, any number of AGENT_ERRORS, FINISHED
 *
 * A machine is saved after BOOTED, when it has yet to learn anything about the call or to mount
 * anything. One that resumes from there starts with SETUP.
 */
#pragma once

#include <stdint.h>

#include "common/wire/network.h"

enum control_frame_type {
    CONTROL_BOOTED = 128,
    CONTROL_SETUP = 129, /* struct control_setup */
    CONTROL_READY = 130,
    CONTROL_FINISHED = 131, /* every write that is to be kept has left the machine */
};

#define CONTROL_GROUPS_MAX 1024
#define CONTROL_KEPT_MAX 16

/* Followed by NUL-terminated strings: the working folder, then each kept folder. */
struct control_setup {
    int64_t seconds, nanoseconds;
    uint64_t state_allocated; /* bytes that the state disk takes up on the real host */
    uint64_t seed[4];
    char host_name[72];
    uint32_t uid, gid, umask;
    uint32_t separate_errors; /* standard error goes to the control port, past the terminal */
    uint32_t kept_count, group_count;
    uint32_t groups[CONTROL_GROUPS_MAX];
    uint32_t online, address_count;
    uint32_t addresses[NET_OWN_ADDRESSES_MAX]; /* the real host's */
};

/* The numbers of the serial ports, and the 9p tags. */
#define CONTROL_PORT "1"
#define CONTROL_SESSION_PORT "2"
#define CONTROL_FORWARDER_PORT "3"
#define CONTROL_ROOT_TAG "root"
#define CONTROL_KEPT_TAG "kept%u"

/* Paths on the emulated host. */
#define CONTROL_OWN_FOLDER "/emulated"
#define CONTROL_STATE_DISK CONTROL_OWN_FOLDER "/state"
#define CONTROL_STATE CONTROL_STATE_DISK "/jiffy"
#define CONTROL_SCRATCH CONTROL_OWN_FOLDER "/tmp"

/* Beside a guest's own link, in the same closed range. */
#define EMULATED_NETWORK "198.19.1.0/24"
#define EMULATED_NETMASK 0xffffff00u
#define EMULATED_GATEWAY 0xc6130102u /* QEMU's name for the real host's loopback address */
#define EMULATED_RESOLVER "198.19.1.3"
#define EMULATED_ADDRESS 0xc613010fu

#define EMULATED_ADDRESSES_FILE "/emulated/addresses" /* the real host's, as uint32_t */

/* A serial port, which one process at a time can open. Each request gets its copy back. */
#define EMULATED_FORWARDER "/emulated/forwarder"

struct emulated_forward {
    uint64_t token;
    uint32_t address;
    uint16_t port;       /* on the real host */
    uint16_t inner_port; /* at EMULATED_ADDRESS, or 0 to withdraw it */
    int64_t error_number;
};

/* Given a command as its arguments, init's own program runs it as the caller. */
#define CONTROL_LAUNCHER "/proc/1/exe"
