/*
 * libjiffy runs commands in jailed, reseeded clones of a virtual machine snapshot.
 *
 * A function that can fail returns false or NULL and fills in its last argument, which may be NULL.
 * Each function that releases something accepts NULL.
 *
 * An option struct starts with its own size, so that later releases can add fields. Make one with
 * JIFFY_OPTIONS; a field left at zero, or a NULL struct, takes the default. Structs that the
 * library returns may grow at their end too: never allocate or copy one.
 */
#ifndef JIFFY_H
#define JIFFY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JIFFY_OPTIONS(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})
#ifndef __cplusplus /* where the array would end with its expression */
#define JIFFY_STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#endif

const char *jiffy_version(void);

/* For bytes, descriptions and lists that the library returns, unless they have their own. */
void jiffy_free(void *memory);

/* Bytes, from text such as "512M"; and bytes per second, from "10M/s" or "100mbit". Or else 0. */
uint64_t jiffy_parse_size(const char *text);
uint64_t jiffy_parse_rate(const char *text);

/* Errors */

typedef enum jiffy_code {
    JIFFY_OK = 0,
    JIFFY_ERROR_INVALID = 1,      /* an argument, or a file that the caller named */
    JIFFY_ERROR_NOT_FOUND = 2,    /* no such image, snapshot or file */
    JIFFY_ERROR_EXISTS = 3,       /* the name is taken */
    JIFFY_ERROR_HOST = 4,         /* this host or this installation lacks something */
    JIFFY_ERROR_JAIL = 5,         /* a wall of the jail cannot be set up */
    JIFFY_ERROR_DAMAGED = 6,      /* stored data is truncated, foreign or corrupt */
    JIFFY_ERROR_INCOMPATIBLE = 7, /* made on another kind of CPU, or by a later release */
    JIFFY_ERROR_SYSTEM = 8,       /* a system call failed: a full disk, no memory */
    JIFFY_ERROR_GUEST = 9,        /* the guest ended, broke the protocol or did not answer */
    JIFFY_ERROR_MONITOR = 10,     /* the monitor ended unexpectedly */
    JIFFY_ERROR_SETUP = 11,       /* a snapshot's set-up command failed */
    JIFFY_ERROR_NO_KVM = 12,      /* this host has no KVM that the caller can run Linux on */
    JIFFY_ERROR_LIMIT = 13,       /* a limit was reached: of a pool, a copy or a sandbox's life */
    JIFFY_ERROR_STATE = 14,       /* the sandbox is paused or stopped, or a volume is in use */
    JIFFY_ERROR_NETWORK = 15,     /* the sandbox's network failed, which ends it */
    JIFFY_ERROR_CANCELLED = 16,   /* see jiffy_cancel_on */
} jiffy_code;

/* The message is one line of UTF-8 without control characters: what failed, and what to do. */
typedef struct jiffy_error {
    jiffy_code code;
    char message[1016];
    int error_number; /* if a file or a system call is the cause, its errno; or else 0 */
} jiffy_error;

/* A stable lower-case name, such as "not_found". */
const char *jiffy_code_name(jiffy_code code);

/*
 * From now on, this thread's calls give up with JIFFY_ERROR_CANCELLED while `fd` is readable; -1
 * ends that. It holds for booting, starting, forking, importing, copying and waiting for a command.
 * What was being made is discarded, and a sandbox that was being forked goes on. Stopping and
 * closing are never cut short. Returns the descriptor that was set before.
 */
int jiffy_cancel_on(int fd);

/* Commands and their results */

#define JIFFY_COMMAND_INPUT 1u       /* keep standard input open for jiffy_process_write */
#define JIFFY_COMMAND_TERMINAL 2u    /* run on a terminal; all output arrives as standard output */
#define JIFFY_COMMAND_MAKE_FOLDER 4u /* create `folder` if it is missing */
#define JIFFY_COMMAND_DETACH 8u      /* end with status 0 once it runs, and log its output */
#define JIFFY_COMMAND_LISTED 16u /* jiffy_sandbox_processes lists it even after its end is seen */
#define JIFFY_COMMAND_HOLD_INPUT 32u /* its input stays open for whoever attaches to it later */
#define JIFFY_COMMAND_ALONE 64u      /* when it ends, kill what it has left in the background */

#define JIFFY_FOREVER UINT64_MAX /* a time-out that never comes */

typedef struct jiffy_command {
    size_t size;
    const char *const *arguments;   /* ends with NULL; the first is looked up in PATH */
    const char *const *environment; /* NAME=VALUE, over the image's; ends with NULL */
    const char *folder;             /* default: the image's, or / */
    const char *user;    /* USER[:GROUP], by name or number; default: the image's, or root */
    uint64_t timeout_ms; /* default: none, but 60 s in jiffy_pool_run */
    uint32_t flags;
    uint16_t rows, columns; /* of the terminal */

    /* For calls that run a command to its end. */
    const void *input;
    size_t input_size;
    size_t output_limit; /* bytes kept of each stream; default: 16 MiB */

    uint64_t output_quota; /* the command is killed if it writes more in all; default: none */

    /*
     * The name of a shell session, which keeps its folder and variables from one command to the
     * next. The arguments are then joined with spaces, as one line for bash or else /bin/sh.
     */
    const char *session;
} jiffy_command;

typedef struct jiffy_result {
    int exit_code; /* the command's own, 128 + `signal`, or 124 after a time-out */
    int signal;    /* what killed it, or 0 */
    bool timed_out;
    bool oom_killed; /* the guest ran out of memory and killed one of its processes */
    bool truncated;  /* output is missing, because of `output_limit` or `output_quota` */
    /* Bytes, followed by a NUL that the size does not count. Empty for a jiffy_process. */
    const char *output, *errors;
    size_t output_size, errors_size;
    uint64_t start_us; /* from the request until the guest had started the process */
    uint64_t run_us;   /* from then until the exit status arrived */
    bool output_quota_hit;
    char id[128]; /* of the sandbox, as in its network's log */
    uint32_t process_id;
} jiffy_result;

void jiffy_result_free(jiffy_result *result);

/* A command that is under way. Any thread may write to it or signal it; one may take its events. */
typedef struct jiffy_process jiffy_process;

typedef enum jiffy_event_type {
    JIFFY_EVENT_NONE = 0,     /* nothing happened in time */
    JIFFY_EVENT_OUTPUT = 1,   /* bytes of standard output */
    JIFFY_EVENT_ERRORS = 2,   /* bytes of standard error */
    JIFFY_EVENT_WRITABLE = 3, /* jiffy_process_write has more room */
    JIFFY_EVENT_EXIT = 4,     /* the last event */
    JIFFY_EVENT_STARTED = 5,  /* the first event */
} jiffy_event_type;

typedef struct jiffy_event {
    jiffy_event_type type;
    const char *data;
    size_t size;
    const jiffy_result *result; /* with JIFFY_EVENT_EXIT */
} jiffy_event;

/*
 * Waits for `timeout_ms` at most, or without limit for -1; neither a guest nor its monitor can make
 * it wait longer. The event lasts until the next call.
 */
const jiffy_event *jiffy_process_next(jiffy_process *process, int timeout_ms, jiffy_error *error);

/* Its process id in the guest, by which others find it. 0 before JIFFY_EVENT_STARTED. */
uint32_t jiffy_process_id(jiffy_process *process);

/* For an event loop: when it is readable, take events with no time-out until JIFFY_EVENT_NONE. */
int jiffy_process_fd(const jiffy_process *process);

/* Never blocks. Returns how many of the bytes it took: at most jiffy_process_input_room. */
size_t jiffy_process_write(jiffy_process *process, const void *data, size_t size);
size_t jiffy_process_input_room(jiffy_process *process);
void jiffy_process_close_input(jiffy_process *process);

/* Signals the command's process group. SIGKILL reaches all its descendants. */
void jiffy_process_signal(jiffy_process *process, int signal);
void jiffy_process_resize(jiffy_process *process, uint16_t rows, uint16_t columns);

/* Takes all remaining events, and collects the output up to the command's `output_limit`. */
jiffy_result *jiffy_process_wait(jiffy_process *process, jiffy_error *error);

/* A command that still runs goes on, with its input ended and its output in the log. */
void jiffy_process_close(jiffy_process *process);

/* Images: root disks, stored by name */

typedef struct jiffy_import_options {
    size_t size;
    /* Of all that it unpacks to, where each file counts 4 KiB more; default: 32 GiB. */
    uint64_t size_limit;
    void (*on_progress)(void *context, const char *step); /* optional; on the caller's thread */
    void *context;
    uint32_t unsafe_without; /* JIFFY_LAYER_ flags, for the jail in which the source is read */
} jiffy_import_options;

/*
 * The source is a reference such as "docker://debian:12", or the path of an OCI layout or archive,
 * the output of docker save, a root folder, a tar file of one, or a raw ext4 file. ":TAG" after a
 * path chooses one of several images, and "-" is standard input. It replaces an image of that name;
 * named snapshots are unaffected.
 */
bool jiffy_image_import(const char *name, const char *source, jiffy_error *error);
bool jiffy_image_import_with(const char *name, const char *source,
                             const jiffy_import_options *options, jiffy_error *error);
bool jiffy_image_remove(const char *name, jiffy_error *error);

/* Sorted names, ending with NULL. */
char **jiffy_image_list(jiffy_error *error);
void jiffy_names_free(char **names);

/*
 * Volumes: further disks, stored by name. Each has one writer or any number of readers at a time.
 */

#define JIFFY_VOLUMES_MAX 4 /* in one sandbox */

typedef struct jiffy_volume_options {
    size_t size;
    uint64_t volume_size; /* it is sparse; default: 16 GiB */
    const char *source;   /* a folder or a tar file to fill it from; default: none */
    void (*on_progress)(void *context, const char *step);
    void *context;
    uint32_t unsafe_without; /* as for an image */
} jiffy_volume_options;

/* The caller sets `size`. */
typedef struct jiffy_volume_info {
    size_t size;
    uint64_t volume_size, stored_size;
    uint64_t created; /* seconds since 1970 */
    bool has_writer, has_readers;
} jiffy_volume_info;

bool jiffy_volume_create(const char *name, const jiffy_volume_options *options, jiffy_error *error);
bool jiffy_volume_describe(const char *name, jiffy_volume_info *info, jiffy_error *error);

/* Fails while it is in use. */
bool jiffy_volume_remove(const char *name, jiffy_error *error);
char **jiffy_volume_list(jiffy_error *error);

/* Networks. Without a jiffy_network_options, a sandbox has none. */

/*
 * The guest's variable of this name holds a placeholder. In the headers of HTTPS requests to these
 * hosts, the value takes its place, outside the guest.
 */
typedef struct jiffy_secret {
    size_t size;
    const char *name, *value;
    /* Each is NAME[:PORT], *.NAME[:PORT] or localhost:PORT, and is allowed too; ends with NULL. */
    const char *const *hosts;
} jiffy_secret;

typedef struct jiffy_network_options {
    size_t size;
    /*
     * What the guest may reach; ends with NULL. Each is a name, "*." and a name, an address, a
     * range such as "192.0.2.0/24", or "*" for all that is public, and may end with ":PORT". The
     * host and private ranges open only by address. Default: nothing.
     */
    const char *const *allow;
    const char *const *publish; /* [[ADDRESS:][HOST_PORT]:]GUEST_PORT; ends with NULL */
    const char *log;            /* a file to append the JSON lines to */
    uint64_t rate;              /* bytes per second, each way; default: no limit */
    uint32_t connection_limit;  /* default: 256 */
    const char *tap;            /* in place of all the above: a TAP device of the caller's */
    const jiffy_secret *const *secrets; /* ends with NULL */
} jiffy_network_options;

#define JIFFY_PORTS_MAX 16

typedef struct jiffy_port {
    char address[16];
    uint16_t host, guest;
} jiffy_port;

/* Snapshots: machines at rest, stored by name */

typedef struct jiffy_snapshot jiffy_snapshot;
typedef struct jiffy_sandbox jiffy_sandbox;

/* The walls of the jail. Set one in `unsafe_without` only if the host cannot provide it. */
#define JIFFY_LAYER_USER 0x001u
#define JIFFY_LAYER_MOUNT 0x002u
#define JIFFY_LAYER_PID 0x004u
#define JIFFY_LAYER_NETWORK 0x008u
#define JIFFY_LAYER_IPC 0x010u
#define JIFFY_LAYER_UTS 0x020u
#define JIFFY_LAYER_ROOT 0x040u
#define JIFFY_LAYER_UID 0x080u
#define JIFFY_LAYER_LIMITS 0x100u
#define JIFFY_LAYER_CAPABILITIES 0x200u
#define JIFFY_LAYER_SECCOMP 0x400u

/* The name of one wall, such as "network", or NULL. */
const char *jiffy_layer_name(uint32_t layer);

typedef struct jiffy_snapshot_options {
    size_t size;
    const char *image;    /* default: "default" */
    const char *kernel;   /* a file; default: the one installed with Jiffy */
    uint64_t memory_size; /* default: 512 MiB */
    uint64_t disk_size;   /* default: 8 GiB, or the image's size if that is more */
    uint32_t cpus;        /* default: 1 */
    uint32_t unsafe_without;

    /* For jiffy_snapshot_create. */
    const jiffy_command *setup; /* runs before the snapshot; what it leaves running is in it */
    const jiffy_command *warm;  /* a typical call: runs before the snapshot and in trial clones */

    /* Both are optional, and are called on the caller's thread. */
    void (*on_progress)(void *context, const char *step);
    void (*on_output)(void *context, const jiffy_event *event); /* of `setup` and `warm` */
    void *context;

    const jiffy_network_options *network; /* for `setup` and `warm` only; clones get their own */
    const char *const *volumes;           /* likewise */

    /*
     * Optional, for a set-up of the caller's own. It is called before `setup`, and lends the
     * machine until it returns. That cannot be closed or saved. After false, no snapshot is made.
     */
    bool (*on_boot)(void *context, jiffy_sandbox *sandbox);

    /* For jiffy_snapshot_create: the name of a snapshot to go on from, in place of an image. */
    const char *base;
} jiffy_snapshot_options;

/* The snapshot of an image at this machine size. The first call boots it and keeps the result. */
jiffy_snapshot *jiffy_snapshot_of_image(const jiffy_snapshot_options *options, jiffy_error *error);

jiffy_snapshot *jiffy_snapshot_create(const char *name, const jiffy_snapshot_options *options,
                                      jiffy_error *error);
jiffy_snapshot *jiffy_snapshot_open(const char *name, jiffy_error *error);

/* Once its clones are closed too, this waits until the last of their monitors has gone. */
void jiffy_snapshot_close(jiffy_snapshot *snapshot);

/*
 * Makes later clones start sooner, by copying what they need into huge pages: some tens of MiB, 256
 * at most, for as long as the handle lasts. Its 17th clone does this unasked. False if the host has
 * no such pages or the copy would be larger, which does no harm.
 */
bool jiffy_snapshot_preload(jiffy_snapshot *snapshot);

typedef struct jiffy_snapshot_info {
    const char *name;
    const char *image;
    uint32_t format_version, agent_version;
    uint32_t cpus, layers;
    uint64_t created; /* seconds since 1970 */
    uint64_t memory_size, disk_size;
    uint64_t stored_size; /* on the host's disk, with what it shares with its image */
    uint64_t memory_pages, working_set_pages;
    uint64_t memory_extents, mapped_extents;

    /*
     * The image's ENTRYPOINT and CMD, which jiffy_sandbox_run does not apply. Both end with NULL.
     */
    const char *const *entrypoint, *const *command;

    /* Its ENV, which ends with NULL, and its WORKDIR and USER, which may be empty. */
    const char *const *environment;
    const char *folder, *user;
    uint64_t checksum; /* tells it from any other snapshot, of this name too */
} jiffy_snapshot_info;

/* Lasts as long as the handle. */
const jiffy_snapshot_info *jiffy_snapshot_describe(const jiffy_snapshot *snapshot);

/*
 * A clone has its snapshot's machine. If `wanted` asks for another, this names the first field that
 * does: "kernel", "cpus", "memory_size" or "disk_size". Otherwise it returns NULL.
 */
const char *jiffy_snapshot_conflict(const jiffy_snapshot *snapshot,
                                    const jiffy_snapshot_options *wanted);

/* Checks every stored byte. */
bool jiffy_snapshot_verify(const jiffy_snapshot *snapshot, jiffy_error *error);

/* One zstd-compressed file with all that the snapshot needs. Both check every byte. */
bool jiffy_snapshot_export(const jiffy_snapshot *snapshot, const char *path, jiffy_error *error);
jiffy_snapshot *jiffy_snapshot_import(const char *name, const char *path, jiffy_error *error);

/* An imported checkpoint gets only those volumes that its clones' own options name. */
jiffy_snapshot *jiffy_snapshot_import_with(const char *name, const char *path,
                                           const jiffy_import_options *options, jiffy_error *error);

/* Open handles, running clones and snapshots made from them keep working. */
bool jiffy_snapshot_remove(const char *name, jiffy_error *error);
char **jiffy_snapshot_list(jiffy_error *error);

#define JIFFY_PRUNE_ALL 1u /* also the snapshots of images that are up to date */

/*
 * Removes the snapshots of images that have gone or changed, sandboxes that have ended, and what
 * killed commands left behind. `report` may be NULL; `kind` is "snapshot", "sandbox" or "leftover".
 */
bool jiffy_prune(uint32_t flags,
                 void (*report)(void *context, const char *kind, const char *name, uint64_t freed),
                 void *context, jiffy_error *error);

/* Sandboxes: running clones */

typedef enum jiffy_restore {
    JIFFY_RESTORE_AUTO = 0,
    JIFFY_RESTORE_UFFD = 1,
    JIFFY_RESTORE_MMAP = 2,
} jiffy_restore;

const char *jiffy_restore_name(jiffy_restore restore);

/* What becomes of a sandbox at a limit of time. Only a kept one can hibernate. */
typedef enum jiffy_at_limit {
    JIFFY_AT_LIMIT_DEFAULT = 0, /* stop; in an update, no change */
    JIFFY_AT_LIMIT_STOP = 1,
    JIFFY_AT_LIMIT_HIBERNATE = 2,
} jiffy_at_limit;

typedef struct jiffy_sandbox_options {
    size_t size;
    jiffy_restore restore;
    uint32_t unsafe_without;
    uint64_t start_timeout_ms; /* for the restore and the reseed; default: 30 s */

    /* The sandbox ends after this long, or this long with no call under way. Default: never. */
    uint64_t lifetime_ms, idle_timeout_ms;

    /* On the host; by default there are none. The first three need a delegated cgroup. */
    uint64_t memory_limit; /* bytes for the monitor and the guest together */
    uint32_t cpu_limit;    /* thousandths of one processor */
    uint32_t task_limit;   /* the monitor's threads */
    uint64_t disk_quota;   /* bytes of its disk that the guest may write to */

    const jiffy_network_options *network;
    /*
     * NAME:PATH, or NAME:PATH:ro for a reader; ends with NULL. With a slash in it, NAME is a folder
     * of the host. That also takes :overlay, which keeps the guest's writes on its own disk, and
     * :unguarded, which lets it write git's hooks and configuration.
     */
    const char *const *volumes;
    uint64_t folder_quota; /* bytes that the guest may add to each such folder; default: 8 GiB */

    jiffy_at_limit on_lifetime, on_idle;
    const char *const *labels; /* KEY=VALUE, for jiffy_vm_list; 2 KiB in all; ends with NULL */

    /* Over the image's, for every command that names none of its own; 60 KiB in all. */
    const char *const *environment;
    const char *folder, *user;
} jiffy_sandbox_options;

/* Finds the mistakes in `network` and `volumes` that it takes no snapshot to find. */
bool jiffy_sandbox_check_options(const jiffy_sandbox_options *options, jiffy_error *error);

/* Returns once the clone has acknowledged its reseed. The snapshot may be closed afterwards. */
jiffy_sandbox *jiffy_sandbox_start(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                                   jiffy_error *error);

/* Runs a command to its end. A command that fails or times out is a result, not an error. */
jiffy_result *jiffy_sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                                jiffy_error *error);

/* Waits neither for the guest nor for a fork that is under way. A kept sandbox asks its keeper. */
jiffy_process *jiffy_sandbox_spawn(jiffy_sandbox *sandbox, const jiffy_command *command,
                                   jiffy_error *error);

/*
 * A command that is running, or one of the last 64 that have ended. It is not listed once whoever
 * started it has had its exit status, unless it has JIFFY_COMMAND_LISTED.
 */
typedef struct jiffy_process_info {
    uint32_t id;
    const char *const *arguments; /* bytes from the guest: the first 4 KiB; ends with NULL */
    uint64_t started;             /* seconds since 1970 */
    bool is_running, has_input, has_terminal;
    int exit_code, signal; /* as in a result, once it has ended */
    bool timed_out, oom_killed;
} jiffy_process_info;

/* The oldest is first, and the list ends with NULL. */
jiffy_process_info **jiffy_sandbox_processes(jiffy_sandbox *sandbox, jiffy_error *error);

#define JIFFY_ATTACH_INPUT 1u    /* for jiffy_process_write */
#define JIFFY_ATTACH_ONLY_NEW 2u /* leave out what it has written so far */

/*
 * Another handle of a listed command, from any program. Its events begin with the last 64 KiB of
 * its output, or more. The command goes at the pace of its slowest handle, and closing this one
 * changes nothing for it. An unknown id is the error of the first event.
 */
jiffy_process *jiffy_sandbox_attach(jiffy_sandbox *sandbox, uint32_t process_id, uint32_t flags,
                                    jiffy_error *error);

/* Attaches until it ends. After `timeout_ms`, unless that is -1, fails with JIFFY_ERROR_LIMIT. */
jiffy_result *jiffy_sandbox_wait(jiffy_sandbox *sandbox, uint32_t process_id, int timeout_ms,
                                 jiffy_error *error);

/* As jiffy_process_signal. */
bool jiffy_sandbox_signal(jiffy_sandbox *sandbox, uint32_t process_id, int signal,
                          jiffy_error *error);

/*
 * A connection to a TCP port on the guest's 127.0.0.1 or ::1, as the input and output of a process.
 * It needs no network, and opens nothing on the host.
 */
jiffy_process *jiffy_sandbox_connect(jiffy_sandbox *sandbox, uint16_t port, jiffy_error *error);

const char *jiffy_sandbox_id(const jiffy_sandbox *sandbox);

/* The caller sets `size`. Pages are 4 KiB. */
typedef struct jiffy_statistics {
    size_t size;
    jiffy_restore restore; /* the mode in use */
    int monitor_pid;
    uint64_t pages_mapped, pages_served;
    uint64_t pages_dirtied;                  /* since it started, or since its last checkpoint */
    uint64_t jail_us, restore_us, reseed_us; /* the phases of jiffy_sandbox_start */
    uint64_t disk_written;                   /* bytes, as `disk_quota` counts them */
    uint64_t checkpoint_pause_us;            /* how long the last checkpoint or fork held it up */
    uint64_t started;                        /* seconds since 1970 */
    uint64_t memory_size;
    uint32_t cpus;
    bool paused, disk_quota_hit;
    char snapshot[128];                      /* the name of the one that it comes from */
    uint64_t network_sent, network_received; /* bytes of payload; not counted on a TAP device */
    uint64_t network_refused;                /* look-ups, connections and packets */
    uint32_t port_count;
    jiffy_port ports[JIFFY_PORTS_MAX]; /* those that are published */
    bool hibernated;
    uint64_t lifetime_left_ms; /* or JIFFY_FOREVER */
} jiffy_statistics;

/* If the VM has ended, gives the last figures that this handle's own process knows. */
bool jiffy_sandbox_statistics(jiffy_sandbox *sandbox, jiffy_statistics *statistics,
                              jiffy_error *error);

/* While it is paused, a sandbox uses no processor and starts no command. Its clocks go on. */
bool jiffy_sandbox_pause(jiffy_sandbox *sandbox, jiffy_error *error);
bool jiffy_sandbox_resume(jiffy_sandbox *sandbox, jiffy_error *error);

/*
 * Takes it back to its snapshot in the same monitor, reseeded and running. Its commands and
 * connections are cut off; its id, ports, volumes and limits stay. A monitor that a guest has taken
 * over stays so: reset between calls that may see each other's data. If it fails, the VM has ended,
 * unless the error is JIFFY_ERROR_HOST or JIFFY_ERROR_INCOMPATIBLE.
 */
bool jiffy_sandbox_reset(jiffy_sandbox *sandbox, jiffy_error *error);

/*
 * Puts a kept sandbox on the disk, and ends its VM. It keeps its name, processes, settings and
 * volumes, and its lifetime stands still. Connections are cut off, and so are the handles of its
 * commands, which can be attached to again. If this fails, it goes on running. Any call wakes it,
 * except for its statistics, its options, jiffy_sandbox_check and stopping it.
 */
bool jiffy_sandbox_hibernate(jiffy_sandbox *sandbox, jiffy_error *error);

/*
 * Secrets are never stored, so a sandbox that has any needs them again, unless this is the handle
 * that it was started or last woken with. `secrets` ends with NULL, or is NULL.
 */
bool jiffy_sandbox_wake(jiffy_sandbox *sandbox, const jiffy_secret *const *secrets,
                        jiffy_error *error);

/* A field that is left at zero changes nothing. Each list ends with NULL. */
typedef struct jiffy_update {
    size_t size;
    /*
     * The new allow-list, to which the hosts of its secrets are added. An empty one allows nothing,
     * and ends the use of those too. Connections that it does not allow are cut off.
     */
    const char *const *allow;
    const char *const *publish;            /* further ports */
    const char *const *unpublish;          /* the guest's ports, whose connections are cut off */
    uint64_t lifetime_ms, idle_timeout_ms; /* from now, or JIFFY_FOREVER */
    jiffy_at_limit on_lifetime, on_idle;
    const char *const *labels;      /* further ones; "KEY=" removes one */
    const char *const *environment; /* further ones */
    const char *folder, *user;
} jiffy_update;

/* A sandbox that has no network gets one if need be. The changes outlast a reset. */
bool jiffy_sandbox_update(jiffy_sandbox *sandbox, const jiffy_update *update, jiffy_error *error);

/*
 * For an event loop: becomes readable when the VM has ended, or hibernated. jiffy_sandbox_check
 * tells which, and why.
 */
int jiffy_sandbox_fd(const jiffy_sandbox *sandbox);
bool jiffy_sandbox_check(jiffy_sandbox *sandbox, jiffy_error *error);

typedef enum jiffy_log {
    JIFFY_LOG_OUTPUT = 0,  /* the last 256 KiB that background and detached processes wrote */
    JIFFY_LOG_CONSOLE = 1, /* the last 8 KiB of the kernel's console */
    JIFFY_LOG_NETWORK = 2, /* the last MiB of its network's log: one JSON object in each line */
} jiffy_log;

/* The bytes are followed by a NUL that `size` does not count. */
char *jiffy_sandbox_log(jiffy_sandbox *sandbox, jiffy_log log, size_t *size, jiffy_error *error);

/* JIFFY_LOG_OUTPUT and all that is added to it, as the output of a process that never ends. */
jiffy_process *jiffy_sandbox_follow_log(jiffy_sandbox *sandbox, jiffy_error *error);

/*
 * Saves memory, processes and disk, storing only what has changed, and lets the sandbox go on.
 * Without a name, the snapshot lasts only as long as its handle and its clones. Those get its
 * read-only volumes, which must not have changed. It fails with a writable one. They get its
 * folders too, but a writable one only if their own options name it. jiffy_prune removes one
 * whose name starts with "cache@".
 */
jiffy_snapshot *jiffy_sandbox_checkpoint(jiffy_sandbox *sandbox, const char *name,
                                         jiffy_error *error);

/* A field that is NULL stays as in the sandbox's image. Each list ends with NULL. */
typedef struct jiffy_image_settings {
    size_t size;
    const char *const *environment, *const *entrypoint, *const *command;
    const char *folder, *user;
} jiffy_image_settings;

/* Stores its root disk as an image, in place of any of that name, and lets the sandbox go on. */
bool jiffy_sandbox_save_image(jiffy_sandbox *sandbox, const char *name,
                              const jiffy_image_settings *settings, jiffy_error *error);

/* A checkpoint and one clone of it. With NULL, the child gets its parent's options. */
jiffy_sandbox *jiffy_sandbox_fork(jiffy_sandbox *sandbox, const jiffy_sandbox_options *options,
                                  jiffy_error *error);

/*
 * The caller sets `size`. `network` lasts as long as the handle, and has no ports and no TAP. That
 * of a kept sandbox has no secrets either, since a keeper never gives those out. Labels and
 * defaults are left out; a fork has the latter in its memory.
 */
bool jiffy_sandbox_get_options(jiffy_sandbox *sandbox, jiffy_sandbox_options *options,
                               jiffy_error *error);

/* Writes its volumes out. Stopping it does so too, but cannot tell of a failure. */
bool jiffy_sandbox_sync(jiffy_sandbox *sandbox, jiffy_error *error);

/* Ends the VM and discards all that it wrote outside volumes. Calls under way elsewhere fail. */
void jiffy_sandbox_stop(jiffy_sandbox *sandbox);

/*
 * Releases the handle, and stops the sandbox unless it is a kept one. No other thread may be in a
 * call on the handle; its processes may be closed before or after. Unlike jiffy_sandbox_stop, it
 * may return while the killed monitor is still on its way out.
 */
void jiffy_sandbox_close(jiffy_sandbox *sandbox);

/* Kept sandboxes: each is held by a process of its own, and outlives its caller */

/* The name may be NULL. It becomes the sandbox's id. */
jiffy_sandbox *jiffy_kept_start(const char *name, jiffy_snapshot *snapshot,
                                const jiffy_sandbox_options *options, jiffy_error *error);

/* jiffy_sandbox_fork, with a kept sandbox as the child. */
jiffy_sandbox *jiffy_kept_fork(const char *name, jiffy_sandbox *sandbox,
                               const jiffy_sandbox_options *options, jiffy_error *error);

/* It wakes none. For one that has ended of itself, the error says why. */
jiffy_sandbox *jiffy_kept_attach(const char *name, jiffy_error *error);

/* Stops it, or forgets one that has ended. */
bool jiffy_kept_remove(const char *name, jiffy_error *error);
char **jiffy_kept_list(jiffy_error *error);

/* Every VM of this JIFFY_HOME, whichever program holds it */

typedef enum jiffy_vm_kind {
    JIFFY_VM_PLAIN = 1,
    JIFFY_VM_KEPT = 2,
    JIFFY_VM_POOLED = 3,
    JIFFY_VM_SETUP = 4, /* on its way to a snapshot */
    JIFFY_VM_BARE = 5,
    JIFFY_VM_HIBERNATED = 6, /* only files, with no owner */
} jiffy_vm_kind;

typedef struct jiffy_vm_info {
    const char *id, *snapshot;
    jiffy_vm_kind kind;
    const char *const *labels; /* ends with NULL */
    const char *owner;         /* the name of the program that holds it */
    int owner_pid, monitor_pid;
    uint32_t cpus;
    uint64_t memory_size, started;

    /* What it takes of the host. These are 0 if its owner's /proc is out of the caller's sight. */
    uint64_t cpu_us;
    uint64_t memory_used, memory_shared; /* bytes of its own, and those it shares with clones */
    uint64_t disk_used;                  /* bytes that would be freed with it */
    uint64_t network_sent, network_received;
} jiffy_vm_info;

/* The oldest is first, and the list ends with NULL. It waits for none of their owners. */
jiffy_vm_info **jiffy_vm_list(jiffy_error *error);

/*
 * Files in a sandbox. These act as root, give new files to the image's user, and need no program.
 */

typedef enum jiffy_file_type {
    JIFFY_FILE_REGULAR = 1,
    JIFFY_FILE_FOLDER = 2,
    JIFFY_FILE_SYMLINK = 3,
    JIFFY_FILE_OTHER = 4,
} jiffy_file_type;

typedef struct jiffy_file_info {
    const char *name; /* bytes from the guest, but never ".", ".." or a path; empty from stat */
    jiffy_file_type type;
    uint32_t mode, uid, gid;
    uint64_t size;
    int64_t modified; /* seconds since 1970 */
    uint32_t modified_ns;
} jiffy_file_info;

/* Fails for a file over `limit` bytes, by default 1 GiB. A NUL follows, which `size` leaves out. */
char *jiffy_file_read(jiffy_sandbox *sandbox, const char *path, size_t limit, size_t *size,
                      jiffy_error *error);

/* Creates missing folders. With a mode of 0, a new file gets 0644 and an old one keeps its own. */
bool jiffy_file_write(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                      uint32_t mode, jiffy_error *error);

/* Describes a symbolic link itself. */
jiffy_file_info *jiffy_file_stat(jiffy_sandbox *sandbox, const char *path, jiffy_error *error);

/* Sorted by name, and ending with NULL. */
jiffy_file_info **jiffy_file_list(jiffy_sandbox *sandbox, const char *path, jiffy_error *error);

/* A folder goes with all that is in it. */
bool jiffy_file_remove(jiffy_sandbox *sandbox, const char *path, jiffy_error *error);

typedef struct jiffy_file_options {
    size_t size;
    /* Act with the permissions of this USER[:GROUP], or with "" of the image's. Default: root's. */
    const char *as_user;
} jiffy_file_options;

/* The five above, with options. */
char *jiffy_file_read_with(jiffy_sandbox *sandbox, const char *path, size_t limit, size_t *size,
                           const jiffy_file_options *options, jiffy_error *error);
bool jiffy_file_write_with(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                           uint32_t mode, const jiffy_file_options *options, jiffy_error *error);
jiffy_file_info *jiffy_file_stat_with(jiffy_sandbox *sandbox, const char *path,
                                      const jiffy_file_options *options, jiffy_error *error);
jiffy_file_info **jiffy_file_list_with(jiffy_sandbox *sandbox, const char *path,
                                       const jiffy_file_options *options, jiffy_error *error);
bool jiffy_file_remove_with(jiffy_sandbox *sandbox, const char *path,
                            const jiffy_file_options *options, jiffy_error *error);

/* Up to `length` bytes from `offset` on, and a NUL. There are fewer only at the file's end. */
char *jiffy_file_read_range(jiffy_sandbox *sandbox, const char *path, uint64_t offset,
                            size_t length, size_t *size, const jiffy_file_options *options,
                            jiffy_error *error);

/* As jiffy_file_write, but after what the file holds. */
bool jiffy_file_append(jiffy_sandbox *sandbox, const char *path, const void *data, size_t size,
                       const jiffy_file_options *options, jiffy_error *error);

/* These create missing parents. A mode of 0 is 0755. The first fails if the path exists. */
bool jiffy_file_make_folder(jiffy_sandbox *sandbox, const char *path, uint32_t mode,
                            const jiffy_file_options *options, jiffy_error *error);
bool jiffy_file_rename(jiffy_sandbox *sandbox, const char *path, const char *new_path,
                       const jiffy_file_options *options, jiffy_error *error);

/* The absolute path, with no symbolic link in it. It is bytes from the guest. */
char *jiffy_file_resolve(jiffy_sandbox *sandbox, const char *path,
                         const jiffy_file_options *options, jiffy_error *error);

typedef struct jiffy_watch jiffy_watch;

typedef enum jiffy_watch_kind {
    JIFFY_WATCH_NONE = 0,    /* nothing happened in time */
    JIFFY_WATCH_CREATED = 1, /* or moved here */
    JIFFY_WATCH_WRITTEN = 2,
    JIFFY_WATCH_REMOVED = 3,
    JIFFY_WATCH_RENAMED = 4, /* away from this path */
    JIFFY_WATCH_CHANGED = 5, /* its mode, owner or times */
} jiffy_watch_kind;

typedef struct jiffy_watch_event {
    jiffy_watch_kind kind;
    const char *path; /* below the folder: bytes from the guest, with no "." or ".." */
} jiffy_watch_event;

#define JIFFY_WATCH_TREE 1u /* the folders below it too */

/* Returns once the guest is watching the folder. */
jiffy_watch *jiffy_file_watch(jiffy_sandbox *sandbox, const char *path, uint32_t flags,
                              const jiffy_file_options *options, jiffy_error *error);

/* As for a process. It fails if the folder goes, or if the guest has had to drop an event. */
const jiffy_watch_event *jiffy_watch_next(jiffy_watch *watch, int timeout_ms, jiffy_error *error);
int jiffy_watch_fd(const jiffy_watch *watch);
void jiffy_watch_close(jiffy_watch *watch);

#define JIFFY_COPY_DELETE 1u /* remove from the destination what the source does not have */
/* For a tar stream: keep its owners going in, and set-id bits going out. */
#define JIFFY_COPY_EXACT 2u

typedef struct jiffy_copy_options {
    size_t size;
    const char *folder;  /* in the guest, for a relative path; default: the image's, or / */
    const char *user;    /* who owns what is copied in; default: the image's user, or root */
    uint64_t size_limit; /* of a copy out, where each entry counts 4 KiB more; default: 1 GiB */
    uint64_t timeout_ms; /* default: 10 minutes */
    const char *as_user; /* as for a file, in place of `user` */

    /* Optional. Gets a line, on the caller's thread, of files that vanished or that git would run.
     */
    void (*on_note)(void *context, const char *note);
    void *context;

    /* Patterns of names, or with a slash of paths below the top, to leave alone; ends with NULL. */
    const char *const *exclude;
    uint64_t flags;
    uint64_t mode; /* for all that a tar stream brings in; default: its own */
} jiffy_copy_options;

/*
 * A file or a whole tree, with modes, times and links. The paths work as with cp -r. An entry that
 * cannot be read or written does not stop the rest; the call then fails, and names it. A file that
 * is the same at the destination is not written.
 */
bool jiffy_copy_in(jiffy_sandbox *sandbox, const char *source, const char *destination,
                   const jiffy_copy_options *options, jiffy_error *error);

/* Whatever the guest sends, this writes nothing outside the destination and no set-id bit. */
bool jiffy_copy_out(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *options, jiffy_error *error);

/*
 * The same, from a tar stream into a folder, and from a file or a tree to a tar stream. The
 * descriptor must be a blocking one, and stays the caller's.
 */
bool jiffy_copy_in_tar(jiffy_sandbox *sandbox, int fd, const char *destination,
                       const jiffy_copy_options *options, jiffy_error *error);
bool jiffy_copy_out_tar(jiffy_sandbox *sandbox, const char *source, int fd,
                        const jiffy_copy_options *options, jiffy_error *error);

/* What a guest has changed in a folder of the host that it has as an :overlay */

typedef enum jiffy_change_kind {
    JIFFY_CHANGE_ADDED = 1,
    JIFFY_CHANGE_CHANGED = 2,
    JIFFY_CHANGE_DELETED = 3, /* a folder with all that is in it */
} jiffy_change_kind;

typedef struct jiffy_change {
    const char *path; /* below the overlay's top: bytes from the guest, with no "." or ".." */
    jiffy_change_kind kind;
} jiffy_change;

/* At or below `path`, which is the guest's. The list ends with NULL. */
jiffy_change **jiffy_sandbox_diff(jiffy_sandbox *sandbox, const char *path,
                                  const jiffy_copy_options *options, jiffy_error *error);

/* Makes those changes to the host's folder, as a copy out would, but for what git would run. */
bool jiffy_sandbox_apply(jiffy_sandbox *sandbox, const char *path,
                         const jiffy_copy_options *options, jiffy_error *error);

/* Images from a Dockerfile */

#define JIFFY_BUILD_NO_CACHE 1u /* run every step */
#define JIFFY_BUILD_PULL 2u     /* fetch a registry's images again */

typedef struct jiffy_build_options {
    size_t size;
    const char *dockerfile;             /* default: the context's Dockerfile or Containerfile */
    const char *const *build_arguments; /* NAME=VALUE, for ARG; ends with NULL */
    const char *target;                 /* the stage; default: the last */
    uint32_t flags;
    uint32_t unsafe_without;
    uint32_t cpus; /* these three are of each step's VM, as for a snapshot */
    uint64_t memory_size, disk_size;
    const char *kernel;
    const jiffy_network_options *network; /* for RUN: its `allow`, `secrets` and `log` */
    uint64_t timeout_ms;                  /* of each RUN; default: none */

    /* Both are optional, and are called on the caller's thread. */
    void (*on_progress)(void *context, const char *step);
    void (*on_output)(void *context, const jiffy_event *event);
    void *context;
} jiffy_build_options;

/*
 * Runs each step in a VM, unless it is cached, and stores the result in place of any image of that
 * name. It takes the program jiffy-build, which comes with the Python package's extra "build".
 */
bool jiffy_image_build(const char *name, const char *context_folder,
                       const jiffy_build_options *options, jiffy_error *error);

/* Pools: clones that are restored, reseeded and warm before they are needed, and used once */

typedef struct jiffy_pool jiffy_pool;

typedef struct jiffy_pool_options {
    size_t size;
    uint32_t ready;   /* clones to keep waiting; default: 2 */
    uint32_t max_vms; /* waiting, in use and on their way; default: `ready` + 16 */
    uint64_t wait_ms; /* how long jiffy_pool_run waits at that limit; default: 60 s */
    const jiffy_sandbox_options *sandbox; /* its time limits count from when a clone is taken */
    /* A monitor serves up to this many calls, with jiffy_sandbox_reset between them; default: 1. */
    uint64_t reuse;
} jiffy_pool_options;

/* Returns once the first clone is ready. The snapshot may be closed afterwards. */
jiffy_pool *jiffy_pool_open(jiffy_snapshot *snapshot, const jiffy_pool_options *options,
                            jiffy_error *error);

/* One command in a VM of its own. */
jiffy_result *jiffy_pool_run(jiffy_pool *pool, const jiffy_command *command, jiffy_error *error);

/*
 * A clone to use and close. If none is ready, restores one, after waiting up to `timeout_ms`, or
 * without limit for -1, while the pool is at `max_vms`. With 0, it takes only one that is ready.
 */
jiffy_sandbox *jiffy_pool_take(jiffy_pool *pool, int timeout_ms, jiffy_error *error);

/* For an event loop: readable while a clone is ready. */
int jiffy_pool_fd(const jiffy_pool *pool);
uint32_t jiffy_pool_ready_count(jiffy_pool *pool);

/* No other thread may be in a call on the pool. Clones that were taken stay usable. */
void jiffy_pool_close(jiffy_pool *pool);

/* A bare machine on its serial console, without the agent */

typedef enum jiffy_ending {
    JIFFY_ENDING_POWER_OFF = 1,
    JIFFY_ENDING_REBOOT = 2,
    JIFFY_ENDING_PANIC = 3,
    JIFFY_ENDING_TRIPLE_FAULT = 4,
    JIFFY_ENDING_STOPPED = 5, /* by the caller */
} jiffy_ending;

typedef struct jiffy_boot_options {
    size_t size;
    const char *kernel; /* an ELF file with a PVH entry point, or a bzImage */
    const char *initrd;
    const char *cmdline; /* follows the parameters for the console and for panics */
    const char *disk;    /* a raw file, written in place */
    uint64_t memory_size;
    uint32_t cpus;
    uint32_t unsafe_without;
    bool disk_read_only;
    const char *tap; /* a TAP device for its network */
} jiffy_boot_options;

typedef struct jiffy_machine jiffy_machine;

jiffy_machine *jiffy_machine_boot(const jiffy_boot_options *options, jiffy_error *error);

/* A non-blocking stream socket to the serial port. It ends when the machine does. */
int jiffy_machine_console(const jiffy_machine *machine);

/* Stops the machine if it still runs, releases it, and tells how it ended. */
bool jiffy_machine_finish(jiffy_machine *machine, jiffy_ending *ending, jiffy_error *error);

/* The host */

typedef enum jiffy_verdict {
    JIFFY_VERDICT_GOOD = 0,
    JIFFY_VERDICT_LIMITED = 1, /* Jiffy works without it */
    JIFFY_VERDICT_BROKEN = 2,
} jiffy_verdict;

typedef struct jiffy_check {
    const char *name;
    jiffy_verdict verdict;
    const char *detail; /* what was found, and how to mend it */
} jiffy_check;

/*
 * Examines the host, and reports each check in turn. The last boots, clones and runs a guest. False
 * if any is JIFFY_VERDICT_BROKEN.
 */
bool jiffy_doctor(void (*report)(void *context, const jiffy_check *check), void *context);

/* What a bug report needs to say of the host. Each value is one line, and names may come and go. */
void jiffy_host_facts(void (*report)(void *context, const char *name, const char *value),
                      void *context);

#ifdef __cplusplus
}
#endif

#endif
