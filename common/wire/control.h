/*
 * The protocol between libjiffy and the monitor, over a sequenced-packet socket. Both come from one
 * build, so it is never stored and need not stay compatible.
 *
 * It starts as in jailed.h, with a control_start. Each later message is a control_request. The
 * monitor answers with control_reports, and ends when the socket closes.
 */
#pragma once

#include <stdint.h>

#include "common/wire/jailed.h"

#define CONTROL_CPUS_MAX 32
#define CONTROL_VOLUMES_MAX 4
#define CONTROL_LAYERS_MAX 16
#define CONTROL_MEMORY_MIN (64ULL << 20)
#define CONTROL_MEMORY_MAX (512ULL << 30)
#define CONTROL_MEMORY_STEP (1ULL << 20)
#define CONTROL_CMDLINE_SIZE 2048
#define CONTROL_ACPI_SIZE 2048
#define CONTROL_TEXT_SIZE 8192

enum control_file {
    CONTROL_FILE_KVM, /* without it, the monitor ends once it is in its jail */
    CONTROL_FILE_USERFAULTFD,
    CONTROL_FILE_KERNEL, /* with it the machine boots, and without it is restored */
    CONTROL_FILE_INITRD,
    CONTROL_FILE_CONSOLE,
    CONTROL_FILE_LINK,     /* of the network device */
    CONTROL_FILE_DISK,     /* with a manifest, the private overlay */
    CONTROL_FILE_HOT,      /* optional: the chunks that hold the working set, in huge pages */
    CONTROL_FILE_MANIFEST, /* of the snapshot to restore, or of the image to boot from */
    CONTROL_FILE_VOLUMES,
    CONTROL_FILE_LAYERS = CONTROL_FILE_VOLUMES + CONTROL_VOLUMES_MAX,
    CONTROL_FILE_COUNT = CONTROL_FILE_LAYERS + CONTROL_LAYERS_MAX
};

#define CONTROL_START_RECORD 1u    /* note each page that is touched */
#define CONTROL_START_READ_ONLY 2u /* the disk */
#define CONTROL_START_LOG 4u /* have KVM log writes from the start, at the cost of huge pages */

/*
 * Random words without which a running monitor's seccomp filter refuses some ioctls. The monitor
 * builds them into that filter and forgets them, and gets each back only with a request that needs
 * it. So one that a guest has taken over has no more of KVM than its caller has asked it to use.
 */
enum control_key {
    CONTROL_KEY_LOG,   /* for switching KVM's log of writes on, after a save or for a reset */
    CONTROL_KEY_STATE, /* for setting the machine's state, in a reset */
    CONTROL_KEYS
};

/* Builds the machine and leaves it paused. There is no answer. */
struct control_start {
    uint32_t flags;
    uint32_t restore_mode;
    uint32_t cpu_count;
    uint32_t keys[CONTROL_KEYS];
    uint64_t memory_size, disk_size, disk_quota;
    struct {
        uint64_t size, is_read_only;
    } volumes[CONTROL_VOLUMES_MAX];
    /* For a machine that boots. */
    char cmdline[CONTROL_CMDLINE_SIZE];
    uint8_t acpi[CONTROL_ACPI_SIZE];
};

enum control_request_type {
    /* These take a socket for one vsock connection, and have no answer. */
    CONTROL_CONNECT,
    CONTROL_LISTEN,
    CONTROL_LINK, /* takes the network device's new link, or none; it has no answer either */

    CONTROL_RESUME,
    CONTROL_PAUSE,
    CONTROL_STATUS,
    /* These pause the machine and take a socket, down which they send stream_records. */
    CONTROL_SAVE,
    CONTROL_WORKING_SET,
};

#define CONTROL_RESUME_RESEED 1u /* start a new generation; the first resume always does */
#define CONTROL_RESUME_GATED 2u  /* no frame, connection or answer until it is acknowledged */
#define CONTROL_RESUME_SAVED 4u  /* the last save was kept, so the next can build on it */
#define CONTROL_RESUME_RESET 8u  /* first put the machine back as it was restored */

struct control_request {
    uint32_t type;
    uint32_t argument; /* a vsock port, or CONTROL_RESUME_ flags */
    uint8_t seed[32], vmgenid[16];
    uint32_t keys[CONTROL_KEYS];
};

enum control_outcome {
    CONTROL_DONE, /* the answer to a request; any other outcome is the monitor's last word */

    /* The guest ended, and the text is the last of its console. */
    CONTROL_POWER_OFF,
    CONTROL_REBOOT,
    CONTROL_PANIC,
    CONTROL_TRIPLE_FAULT,

    /* The text says what is wrong. */
    CONTROL_FAILED,
    CONTROL_KVM_STUCK, /* KVM cannot go on with the guest's code */
    CONTROL_BAD_KERNEL,
    CONTROL_DAMAGED,
    CONTROL_INCOMPATIBLE,
    CONTROL_LINK_LOST,
    CONTROL_OUTCOMES
};

struct control_status {
    uint64_t jailed_us, resumed_us; /* on the monotonic clock */
    uint64_t pages_mapped, pages_served, pages_dirtied;
    uint64_t disk_written, disk_quota_hit;
};

/* Sent without the unused part of `text`. */
struct control_report {
    uint32_t outcome;
    int32_t error_number; /* with CONTROL_DONE too, if a save failed */
    struct control_status status;
    char text[CONTROL_TEXT_SIZE];
};
