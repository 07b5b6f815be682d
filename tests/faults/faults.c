/*
 * Fails the system calls of a boot, a restore or a save, one at a time, in libjiffy and the
 * monitor.
 *
 *   faults boot|restore|equip|save SNAPSHOT|KERNEL STRIDE
 *
 * To equip is to restore with a network, and with the volume "work".
 *
 * Each time, the work must either succeed or give a clear error, and must leave no descriptor, heap
 * memory, thread, process or file behind. It prints a line for each, and "wrong" in one that is.
 */
#include <dirent.h>
#include <err.h>
#include <malloc.h>
#include <pthread.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/store/stored.h"
#include "host/library/store/volume.h"
#include "tests/bare/protocol.h"
#include "tests/faults/inject.h"

#define PATIENCE_MS 30000
#define SAVED "saved"

static const char *subject;
static jiffy_error error; /* of the work that was armed */
static bool has_succeeded;
static const char *wrong;

static void expect(bool condition, const char *complaint)
{
    wrong = wrong || condition ? wrong : complaint;
}

static void boot(void)
{
    jiffy_boot_options options =
        JIFFY_OPTIONS(jiffy_boot_options, .kernel = subject, .initrd = subject, .cpus = 2,
                      .memory_size = BARE_MEMORY_SIZE);
    inject_is_armed = true;
    jiffy_machine *machine = jiffy_machine_boot(&options, &error);
    inject_is_armed = false;
    if (!machine)
        return;
    struct bare_request request = {BARE_ECHO};
    uint64_t answer;
    int console = jiffy_machine_console(machine);
    send(console, &request, sizeof(request), MSG_NOSIGNAL);
    bool answers = io_receive(console, &answer, sizeof(answer), clock_deadline(PATIENCE_MS));
    has_succeeded = jiffy_machine_finish(machine, &(jiffy_ending){0}, &error);
    expect(answers || !has_succeeded, "the guest does not run");
}

static bool prints(jiffy_sandbox *sandbox, const char *script, const char *text, jiffy_error *why)
{
    jiffy_command command = JIFFY_OPTIONS(
        jiffy_command, .arguments = JIFFY_STRINGS("sh", "-c", script), .timeout_ms = PATIENCE_MS);
    jiffy_result *result = sandbox ? jiffy_sandbox_run(sandbox, &command, why) : NULL;
    expect(!result || (result->exit_code == 0 && strcmp(result->output, text) == 0),
           "a command gave the wrong result");
    jiffy_result_free(result);
    return result != NULL;
}

static jiffy_sandbox *start(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                            jiffy_error *why)
{
    jiffy_sandbox *sandbox = snapshot ? jiffy_sandbox_start(snapshot, options, why) : NULL;
    jiffy_snapshot_close(snapshot);
    return sandbox;
}

static void restore(void)
{
    inject_is_armed = true;
    jiffy_sandbox *sandbox = start(jiffy_snapshot_open(subject, &error), NULL, &error);
    has_succeeded = prints(sandbox, "echo restored", "restored\n", &error);
    jiffy_sandbox_close(sandbox);
    inject_is_armed = false;
}

static void equip(void)
{
    jiffy_network_options network = JIFFY_OPTIONS(
        jiffy_network_options, .allow = JIFFY_STRINGS("good.test"), .publish = JIFFY_STRINGS("80"));
    jiffy_sandbox_options options = JIFFY_OPTIONS(jiffy_sandbox_options, .network = &network,
                                                  .volumes = JIFFY_STRINGS("work:/work"));
    inject_is_armed = true;
    jiffy_sandbox *sandbox = start(jiffy_snapshot_open(subject, &error), &options, &error);
    inject_is_armed = false;
    has_succeeded = prints(sandbox, "cat /work/kept", "kept\n", &error);
    jiffy_sandbox_close(sandbox);

    /* As the next user would, who waits for the kernel to close the files of an io_uring. */
    uint64_t size, stamp;
    int disk = volume_open("work", true, NULL, &size, &stamp, NULL);
    expect(disk >= 0, "the volume stays in use");
    io_unlock(&disk);
}

static bool pass_over(void *context, enum snapshot_space space, uint32_t first, uint32_t count,
                      const uint8_t *pages, jiffy_error *why)
{
    (void)context, (void)space, (void)first, (void)count, (void)pages, (void)why;
    return true;
}

/* A save that fails must lose none of the changes for the next one, unless it ends the VM. */
static void save(void)
{
    jiffy_sandbox *sandbox = start(jiffy_snapshot_open(subject, NULL), NULL, NULL);
    if (!prints(sandbox, "echo memory >/dev/shm/a; echo disk >/b; sync", "", NULL))
        errx(EXIT_FAILURE, "cannot start a sandbox");
    inject_is_armed = true;
    jiffy_snapshot *snapshot = jiffy_sandbox_checkpoint(sandbox, SAVED, &error);
    inject_is_armed = false;
    has_succeeded = snapshot != NULL;
    jiffy_snapshot_close(snapshot);

    jiffy_error why;
    if ((snapshot = jiffy_snapshot_open(SAVED, &why))) {
        expect(stored_walk_pages(snapshot, snapshot->info.layers - 1, pass_over, NULL, NULL) &&
                   jiffy_snapshot_remove(SAVED, NULL),
               "what it stored is damaged");
    } else {
        expect(!has_succeeded && why.code == JIFFY_ERROR_NOT_FOUND, "what it stored does not open");
        snapshot = jiffy_sandbox_checkpoint(sandbox, NULL, NULL);
        expect(snapshot || !jiffy_sandbox_check(sandbox, NULL), "it cannot be saved again");
    }
    jiffy_sandbox_close(sandbox);
    if (!snapshot)
        return;
    sandbox = start(snapshot, NULL, NULL);
    expect(prints(sandbox, "cat /dev/shm/a; dd if=/b iflag=direct", "memory\ndisk\n", NULL),
           "what it saved does not run");
    jiffy_sandbox_close(sandbox);
}

static long count_entries(const char *path)
{
    long count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    if (folder)
        closedir(folder);
    return count;
}

struct holdings {
    long descriptors, files;
    size_t heap;
};

static struct holdings take_stock(void)
{
    char scratch[PATH_MAX];
    paths_state(scratch, "tmp", NULL);
    struct holdings now = {count_entries("/proc/self/fd"), count_entries(scratch)};
    now.heap = mallinfo2().uordblks;
    return now;
}

/* Messages that blame the wrong thing, or nothing, do not count as clear. */
static bool is_clear(void)
{
    return error.code != JIFFY_OK && error.code != JIFFY_ERROR_DAMAGED &&
           error.code != JIFFY_ERROR_INCOMPATIBLE && error.code != JIFFY_ERROR_INVALID &&
           strlen(error.message) > 10 && !strstr(error.message, "Success") &&
           !strstr(error.message, "in time") && !strstr(error.message, "Unknown error") &&
           !strstr(error.message, "been removed");
}

static bool try_fault(void (*work)(void), const struct inject_fault *fault)
{
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, fault->call);
    printf("%s %s %#x %u: ", fault->in_child ? "child" : "caller", name, fault->request,
           fault->turn);
    fflush(stdout);
    free(name);

    error = (jiffy_error){0};
    has_succeeded = false;
    wrong = NULL;
    struct holdings before = take_stock();
    bool was_made = inject_fail(work, fault);
    struct holdings after = take_stock();
    expect(has_succeeded || (was_made && is_clear()), "the error is not clear");
    expect(after.descriptors == before.descriptors, "it leaks a descriptor");
    expect(after.files <= before.files, "it leaves a file behind");
    expect(after.heap <= before.heap, "it leaks memory");
    printf("%s%s%s\n",
           !was_made       ? "not made"
           : has_succeeded ? "survived"
                           : error.message,
           wrong ? " -- wrong: " : "", wrong ? wrong : "");
    return !wrong;
}

/*
 * glibc keeps a thread's stack and its table of thread-local storage for the next, which is no
 * leak. So as many threads run at once beforehand as ever will: the work's own, and one of the
 * library's.
 */
static void *start_threads(void *remaining)
{
    pthread_t thread;
    if ((*(int *)remaining)-- > 0 &&
        (pthread_create(&thread, NULL, start_threads, remaining) != 0 ||
         pthread_join(thread, NULL) != 0))
        errx(EXIT_FAILURE, "cannot start a thread");
    return NULL;
}

int main(int count, char **words)
{
    static struct inject_fault faults[INJECT_FAULTS_MAX];
    size_t stride = count == 4 ? strtoul(words[3], NULL, 10) : 0;
    if (stride == 0)
        errx(EXIT_FAILURE, "usage: faults boot|restore|equip|save SNAPSHOT|KERNEL STRIDE");
    void (*work)(void) = strcmp(words[1], "boot") == 0      ? boot
                         : strcmp(words[1], "restore") == 0 ? restore
                         : strcmp(words[1], "equip") == 0   ? equip
                                                            : save;
    subject = words[2];
    mallopt(M_ARENA_MAX, 1);
    start_threads(&(int){2});
    size_t fault_count = inject_list(work, faults);
    if (!has_succeeded || wrong)
        errx(EXIT_FAILURE, "it fails with no fault: %s", wrong ? wrong : error.message);

    bool are_right = true;
    for (size_t i = stride / 2; i < fault_count; i += stride)
        are_right &= try_fault(work, &faults[i]);
    return are_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
