/* QEMU's command line, and its process. */
#include "host/emulate/qemu.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/paths.h"
#include "host/emulate/tsc.h"

#define WORDS_MAX (80 + 4 * CONTROL_KEPT_MAX)
#define COUNTED_TSC_MHZ 1000
#define USUAL_KEPT_MAX 4

/* The 64-bit FNV-1a hash. */
#define HASH_BASIS UINT64_C(0xcbf29ce484222325)
#define HASH_PRIME UINT64_C(0x100000001b3)

/*
 * QEMU copies one byte per step of `rep movsb`, so software must not be told that it is fast.
 * A fifth level of page tables would only lengthen each walk.
 */
#define PROCESSOR "max,erms=off,fsrm=off,la57=off"

/* The kernel is told the counter's rate, since its own calibration goes wrong on a busy machine. */
#define KERNEL_PARAMETERS                                                                          \
    "console=ttyS0 quiet panic=-1 oops=panic mitigations=off init_on_alloc=0 nowatchdog "          \
    "cryptomgr.notests no_timer_check tsc=reliable tsc_early_khz=%u000"

/* All zeros is an empty list. */
struct words {
    char *list[WORDS_MAX + 1];
    size_t count;
    bool incomplete;
};

static void add_word(struct words *words, char *word)
{
    if (word && words->count < WORDS_MAX) {
        words->list[words->count++] = word;
    } else {
        words->incomplete = true;
        free(word);
    }
}

__attribute__((format(printf, 3, 4))) static void add(struct words *words, const char *option,
                                                      const char *format, ...)
{
    char *value;
    va_list arguments;
    va_start(arguments, format);
    add_word(words, strdup(option));
    add_word(words, vasprintf(&value, format, arguments) < 0 ? NULL : value);
    va_end(arguments);
}

static void free_words(struct words *words)
{
    while (words->count > 0)
        free(words->list[--words->count]);
}

/* Some are spare, so that most calls can resume the same saved machine. */
static unsigned count_shares(const struct options *options)
{
    return options->kept_count <= USUAL_KEPT_MAX ? USUAL_KEPT_MAX : CONTROL_KEPT_MAX;
}

/* The part of the command line that the emulated kernel can see. */
static void add_hardware(struct words *words, const struct qemu_plan *plan)
{
    const struct options *options = plan->options;
    add_word(words, strdup(plan->program));
    add_word(words, strdup("-nodefaults"));
    add_word(words, strdup("-no-user-config"));
    add_word(words, strdup("-no-reboot"));
    add(words, "-display", "none");
    add(words, "-accel", "tcg");
    add(words, "-machine", "q35,sata=off,smbus=off,smm=off,usb=off,vmport=off,i8042=off");
    add(words, "-cpu", PROCESSOR);
    add(words, "-smp", "1"); /* with more, QEMU 7.2 crashes the kernel or hangs nested guests */
    add(words, "-m", "%" PRIu64 "M", options->memory_size >> 20);
    if (options->counted)
        add(words, "-icount", "shift=0,sleep=off");
    add(words, "-append", KERNEL_PARAMETERS, plan->tsc_mhz);

    /* The kernel names devices in this order. A full disk is an error, not a reason to pause. */
    add(words, "-device", "virtio-serial-pci,max_ports=4");
    add(words, "-device", "virtserialport,chardev=control,nr=" CONTROL_PORT);
    add(words, "-device", "virtserialport,chardev=session,nr=" CONTROL_SESSION_PORT);
    add(words, "-device", "virtserialport,chardev=forwarder,nr=" CONTROL_FORWARDER_PORT);
    add(words, "-device", "virtio-net-pci,netdev=net,romfile=");
    add(words, "-device", "virtio-blk-pci,drive=scratch,werror=report");
    add(words, "-device", "virtio-blk-pci,drive=state,werror=report");
    add(words, "-device", "virtio-9p-pci,fsdev=root,mount_tag=" CONTROL_ROOT_TAG);
    for (unsigned i = 0; i < count_shares(options); i++)
        add(words, "-device", "virtio-9p-pci,fsdev=kept%u,mount_tag=" CONTROL_KEPT_TAG, i, i);
}

static void add_folders(struct words *words, const struct options *options)
{
    static const char share[] = "local,security_model=none,multidevs=remap";
    add(words, "-fsdev", "%s,id=root,readonly=on,path=/", share);
    for (unsigned i = 0; i < options->kept_count; i++) {
        char escaped[2 * PATH_MAX], *end = escaped;
        for (const char *next = options->kept[i]; *next; next++) {
            if (*next == ',')
                *end++ = ',';
            *end++ = *next;
        }
        add(words, "-fsdev", "%s,id=kept%u,path=%.*s", share, i, (int)(end - escaped), escaped);
    }
    for (unsigned i = options->kept_count; i < count_shares(options); i++)
        add(words, "-fsdev", "%s,id=kept%u,readonly=on,path=/", share, i);
}

static void add_disk(struct words *words, const char *name, int fd, bool lasts)
{
    add(words, "-drive",
        "if=none,id=%s,format=raw,file=/proc/self/fd/%d,file.locking=off,discard=unmap,cache=%s",
        name, fd, lasts ? "writeback" : "unsafe");
}

static void hash(uint64_t *key, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *key = (*key ^ ((const uint8_t *)data)[i]) * HASH_PRIME;
}

static bool hash_version(uint64_t *key, const char *path, jiffy_error *error)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return error_system(error, "cannot examine %s", path);
    hash(key, &file.st_size, sizeof(file.st_size));
    hash(key, &file.st_mtim, sizeof(file.st_mtim));
    return true;
}

bool qemu_plan(struct qemu_plan *plan, const struct options *options, jiffy_error *error)
{
    *plan = (struct qemu_plan){.options = options, .key = HASH_BASIS};
    if (!child_find(plan->program, "qemu-system-x86_64", "qemu-system-x86", error) ||
        !paths_helper(plan->kernel, "emulated-vmlinux", error) ||
        !paths_helper(plan->initrd, "emulated-initrd", error))
        return false;
    /* Unless it counts instructions, QEMU hands on the real counter. */
    plan->tsc_mhz = options->counted ? COUNTED_TSC_MHZ : tsc_measure_mhz();

    struct words words = {0};
    add_hardware(&words, plan);
    for (size_t i = 0; i < words.count; i++)
        hash(&plan->key, words.list[i], strlen(words.list[i]) + 1);
    free_words(&words);
    return (!words.incomplete || error_memory(error)) &&
           hash_version(&plan->key, plan->program, error) &&
           hash_version(&plan->key, plan->kernel, error) &&
           hash_version(&plan->key, plan->initrd, error);
}

/* Returns QEMU's end, or -1. */
static int add_socket(struct words *words, const char *name, int *ours)
{
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    add(words, "-chardev", "socket,id=%s,fd=%d", name, ends[1]);
    *ours = ends[0];
    return ends[1];
}

bool qemu_start(struct qemu *qemu, const struct qemu_plan *plan, const struct disks *disks,
                int saved, jiffy_error *error)
{
    struct words words = {0};
    add_hardware(&words, plan);
    add_folders(&words, plan->options);
    add_disk(&words, "scratch", disks->scratch, false);
    add_disk(&words, "state", disks->state, !plan->options->fresh);
    add(&words, "-netdev", "user,id=net,ipv6=off,net=" EMULATED_NETWORK ",restrict=%s",
        plan->options->offline ? "on" : "off");
    add(&words, "-kernel", "%s", plan->kernel);
    add(&words, "-initrd", "%s", plan->initrd);
    if (saved >= 0)
        add(&words, "-incoming", "fd:%d", saved);

    int monitor = add_socket(&words, "monitor", &qemu->monitor);
    int control = add_socket(&words, "control", &qemu->control);
    int session = add_socket(&words, "session", &qemu->session);
    int forwarder = add_socket(&words, "forwarder", &qemu->forwarder);
    qemu->console = memfd_create("console", MFD_CLOEXEC);
    add(&words, "-mon", "chardev=monitor,mode=control");
    add(&words, "-serial", "file:/proc/self/fd/%d", qemu->console);

    int given[] = {monitor,       control,        session,      forwarder,
                   qemu->console, disks->scratch, disks->state, saved};
    bool started =
        ((monitor >= 0 && control >= 0 && session >= 0 && forwarder >= 0 && qemu->console >= 0) ||
         error_system(error, "cannot connect to QEMU")) &&
        (!words.incomplete || error_memory(error)) &&
        child_start(&qemu->child, words.list, given, sizeof(given) / sizeof(*given), error);
    free_words(&words);
    close(monitor);
    close(control);
    close(session);
    close(forwarder);
    return started;
}

bool qemu_explain(struct qemu *qemu, jiffy_error *error)
{
    char line[512];
    child_kill(&qemu->child);
    int status = qemu->child.status;
    if (child_log_line(qemu->console, "Kernel panic", line, sizeof(line)))
        return error_set(error, JIFFY_ERROR_HOST,
                         "the emulated host crashed (%s); try again, with more --memory",
                         strstr(line, "Kernel panic"));
    if (child_log_line(qemu->console, "reboot: ", line, sizeof(line)))
        return error_set(error, JIFFY_ERROR_HOST,
                         "the emulated host was shut down from inside; let the command exit");
    if (status != 0 && child_log_line(qemu->child.log, "", line, sizeof(line)))
        return error_set(error, JIFFY_ERROR_HOST,
                         "QEMU failed (%s); it needs version 7.2 or later, and room for --memory",
                         line);
    return error_set(error, JIFFY_ERROR_HOST,
                     "QEMU ended before the command did (%s); if this machine ran out of memory, "
                     "lower --memory",
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it was told to stop");
}

void qemu_close(struct qemu *qemu)
{
    child_kill(&qemu->child);
    close(qemu->child.log);
    close(qemu->monitor);
    close(qemu->control);
    close(qemu->session);
    close(qemu->forwarder);
    close(qemu->console);
}
