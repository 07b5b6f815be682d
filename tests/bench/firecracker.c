/*
 * Firecracker as a contender, under its jailer. $FIRECRACKER is the folder that holds both, and
 * `cmdline` the parameters that Jiffy gives the kernel.
 *
 * Where there is a choice, it favours Firecracker: no new PID or network namespace, no balloon, one
 * root disk for all clones, and requests that wait for no answer that they do not need.
 *
 * The folder `huge` is a tmpfs of huge pages. A machine on hugetlbfs has snapshots of its own, and
 * its own copy of the image.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <jansson.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/paths.h"
#include "host/library/agent/process.h"
#include "host/library/system/host.h"
#include "host/library/untrusted/frame.h"
#include "tests/bench/contender.h"
#include "tests/bench/page_server.h"

#define OWNER 54321
#define OWNER_TEXT "54321"
#define LINGERING_MAX 8 /* as in libjiffy */
/* As its docs advise. */
#define QUICK_KEYBOARD " i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd"

enum {
    FROM_FILE,
    FROM_USERFAULTFD,
    FROM_HUGE_FILE,
    FROM_HUGETLB /* through userfaultfd, which is the only way */
};

struct microvm {
    struct vm vm;
    char id[32], folder[64], root[80];
    int api, pages;
    pthread_t page_server;
    bool is_seeded;
};

static const char *inside(const struct microvm *microvm, const char *name)
{
    static _Thread_local char path[PATH_MAX];
    paths_format(path, NULL, "%s/%s", microvm->root, name);
    return path;
}

static bool is_on_hugetlbfs(const struct microvm *microvm)
{
    return microvm->vm.contender->variant == FROM_HUGETLB;
}

static const char *stored(const struct microvm *microvm, const char *name)
{
    static _Thread_local char path[PATH_MAX];
    paths_format(path, NULL, "%s%s.%s", microvm->vm.recipe->snapshot,
                 is_on_hugetlbfs(microvm) ? ".hugetlb" : "", name);
    return path;
}

static void provide(const struct microvm *microvm, const char *source, const char *name)
{
    contender_check(link(source, inside(microvm, name)), source);
}

static struct sockaddr_un address_of(const struct microvm *microvm, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", microvm->root, name);
    return address;
}

static int listen_at(const struct microvm *microvm, const char *name)
{
    struct sockaddr_un address = address_of(microvm, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    contender_check(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
    contender_check(chown(address.sun_path, OWNER, OWNER), "hand a socket over");
    contender_check(listen(fd, 1), "listen");
    return fd;
}

/* A socket that exists may be a few instructions from listening. */
static int connect_to(const struct microvm *microvm, const char *name)
{
    struct sockaddr_un address = address_of(microvm, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    uint64_t deadline = clock_deadline(contender_patience_ms);
    while (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        contender_check(errno == ECONNREFUSED && clock_now() < deadline ? 0 : -1, address.sun_path);
        sched_yield();
    }
    return fd;
}

/* One for each thread, since closing one takes milliseconds. */
static int notifier(void)
{
    static _Thread_local int fd = -1;
    return fd < 0 ? fd = (int)contender_check(inotify_init1(IN_CLOEXEC), "use inotify") : fd;
}

static struct microvm *make_jail(const struct contender *contender, const struct recipe *recipe)
{
    static _Atomic unsigned serial;
    struct microvm *microvm = contender_need(malloc(sizeof(*microvm)));
    *microvm = (struct microvm){{contender, recipe}, .api = -1, .pages = -1};
    snprintf(microvm->id, sizeof(microvm->id), "vm-%d-%u", getpid(), serial++);
    snprintf(microvm->folder, sizeof(microvm->folder), "jails/firecracker/%s", microvm->id);
    snprintf(microvm->root, sizeof(microvm->root), "%s/root", microvm->folder);
    contender_need(paths_make_folder(inside(microvm, "api"), &contender_error) ? microvm : NULL);
    contender_check(chown(inside(microvm, "api"), OWNER, OWNER), "hand a folder over");
    contender_check(inotify_add_watch(notifier(), inside(microvm, "api"), IN_CREATE | IN_ONESHOT),
                    "watch a folder");
    provide(microvm, is_on_hugetlbfs(microvm) ? "hugetlb.ext4" : CONTENDER_IMAGE, CONTENDER_IMAGE);
    return microvm;
}

static void launch(struct microvm *microvm, const char *const options[4])
{
    char jailer[PATH_MAX], program[PATH_MAX];
    paths_format(jailer, NULL, "%s/jailer", getenv("FIRECRACKER"));
    paths_format(program, NULL, "%s/firecracker", getenv("FIRECRACKER"));
    const char *words[] = {jailer,     "--id",     microvm->id, "--exec-file", program,
                           "--uid",    OWNER_TEXT, "--gid",     OWNER_TEXT,    "--chroot-base-dir",
                           "jails",    "--",       "--level",   "Error",       options[0],
                           options[1], options[2], options[3],  NULL};
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "firecracker.log",
                                     O_WRONLY | O_CREAT | O_APPEND, 0600);
    microvm->vm.began = clock_now();
    errno = posix_spawn(&microvm->vm.pid, jailer, &streams, NULL, (char **)words, NULL);
    contender_check(errno ? -1 : 0, jailer);
    posix_spawn_file_actions_destroy(&streams);
}

static void await_readable(int fd)
{
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, contender_patience_ms) != 1)
        errx(EXIT_FAILURE, "Firecracker does not answer; see firecracker.log");
}

static void connect_api(struct microvm *microvm)
{
    _Alignas(struct inotify_event) char events[4096];
    while (access(inside(microvm, "api/socket"), F_OK) < 0) {
        await_readable(notifier());
        contender_check(read(notifier(), events, sizeof(events)), "read events");
    }
    microvm->api = connect_to(microvm, "api/socket");
    microvm->vm.jailed = clock_now();
}

static void ask(const struct microvm *microvm, const char *request, const char *body)
{
    char answer[1024] = "";
    dprintf(microvm->api, "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", request, strlen(body),
            body);
    await_readable(microvm->api);
    if (read(microvm->api, answer, sizeof(answer) - 1) <= 0 || !strstr(answer, " 204"))
        errx(EXIT_FAILURE, "Firecracker refused %s: %s", request, answer);
}

static void send_seed(const struct microvm *microvm, struct channel *channel)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct agent_seed seed = {(uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
                              .link = microvm->vm.recipe->has_tap};
    contender_need(host_random(seed.seed, sizeof(seed.seed), &contender_error) ? channel : NULL);
    channel_queue(channel, AGENT_SEED, &seed, sizeof(seed));
    channel_flush(channel);
}

/* Frames may follow at once. Firecracker's own line comes ahead of the agent's answers. */
static struct channel call_agent(const struct microvm *microvm)
{
    struct channel channel = {connect_to(microvm, "vsock"), AGENT_DATA_MAX};
    dprintf(channel.fd, "CONNECT %d\n", AGENT_PORT);
    return channel;
}

static void skip_line(int fd)
{
    char line[32];
    await_readable(fd);
    ssize_t size = recv(fd, line, sizeof(line), MSG_PEEK);
    const char *end = size > 0 ? memchr(line, '\n', (size_t)size) : NULL;
    if (!end || read(fd, line, (size_t)(end - line) + 1) < 0)
        errx(EXIT_FAILURE, "Firecracker did not connect to the agent");
}

static void expect(struct channel *channel, uint32_t type)
{
    struct channel_frame frame = {0};
    await_readable(channel->fd);
    if (channel_await(channel, &frame, contender_patience_ms) != CHANNEL_FRAME ||
        frame.type != type)
        contender_need(frame_refuse(&frame, &contender_error) ? channel : NULL);
}

static jiffy_result *run(struct vm *vm, const jiffy_command *command)
{
    struct microvm *microvm = (struct microvm *)vm;
    struct channel channel = call_agent(microvm);
    if (!microvm->is_seeded)
        send_seed(microvm, &channel);
    microvm->is_seeded = true;
    buffer_free(&channel.outgoing);

    struct process_owner owner = {.patience_ms = contender_patience_ms};
    jiffy_process *process =
        contender_need(process_open(channel.fd, command, &owner, &contender_error));
    skip_line(channel.fd);
    struct process_collection plan = {.input = command->input, .input_size = command->input_size};
    jiffy_result *result = process_collect(process, &plan, &contender_error);
    jiffy_process_close(process);
    return result;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static void *clear_away(void *argument)
{
    struct microvm *microvm = argument;
    waitpid(microvm->vm.pid, NULL, 0);
    if (microvm->pages >= 0)
        pthread_join(microvm->page_server, NULL);
    io_close(&microvm->pages);
    io_close(&microvm->api);
    if (microvm->vm.contender->variant == FROM_HUGE_FILE)
        umount2(inside(microvm, "memory"), MNT_DETACH);
    contender_check(nftw(microvm->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), "remove a jail");
    free(microvm);
    return NULL;
}

static void stop(struct vm *vm)
{
    static _Thread_local pthread_t lingering[LINGERING_MAX];
    static _Thread_local unsigned first, end;
    kill(vm->pid, SIGKILL);
    bool may_linger = vm->may_linger;
    if (!may_linger)
        clear_away(vm);
    while (end - first > (may_linger ? LINGERING_MAX - 1 : 0))
        pthread_join(lingering[first++ % LINGERING_MAX], NULL);
    if (may_linger)
        contender_check(-pthread_create(&lingering[end++ % LINGERING_MAX], NULL, clear_away, vm),
                        "start a thread");
}

static void write_configuration(const struct microvm *microvm)
{
    char cmdline[2048] = "";
    FILE *file = fopen("cmdline", "r");
    contender_check(file && fgets(cmdline, sizeof(cmdline), file) ? fclose(file) : -1, "cmdline");
    cmdline[strcspn(cmdline, "\n")] = '\0';
    json_t *interface = json_pack("{ssss}", "iface_id", "eth0", "host_dev_name", CONTENDER_TAP);
    json_t *configuration = json_pack(
        "{s{ssssss+} s{sisiss} s[{sssssb}] s{siss} s[O*]}", "boot-source", "kernel_image_path",
        "kernel", "initrd_path", "initrd", "boot_args", cmdline, QUICK_KEYBOARD, "machine-config",
        "vcpu_count", 1, "mem_size_mib", CONTENDER_MEMORY_MIB, "huge_pages",
        is_on_hugetlbfs(microvm) ? "2M" : "None", "drives", "drive_id", "root", "path_on_host",
        CONTENDER_IMAGE, "is_root_device", false, "vsock", "guest_cid", 3, "uds_path", "vsock",
        "network-interfaces", microvm->vm.recipe->has_tap ? interface : NULL);
    contender_check(json_dump_file(configuration, inside(microvm, "machine.json"), 0),
                    "write the configuration");
    json_decref(configuration);
    json_decref(interface);
}

/* `restored` is when the agent was ready. */
static struct microvm *boot_microvm(const struct contender *contender, const struct recipe *recipe,
                                    bool with_api)
{
    struct microvm *microvm = make_jail(contender, recipe);
    char kernel[PATH_MAX];
    paths_format(kernel, NULL, "%s.copy", recipe->kernel);
    provide(microvm, "lib/initrd.copy", "initrd");
    provide(microvm, kernel, "kernel");
    contender_check(chown(inside(microvm, CONTENDER_IMAGE), OWNER, OWNER), "hand the image over");
    write_configuration(microvm);
    int listener = listen_at(microvm, "vsock_1024");

    launch(microvm,
           (const char *[]){"--config-file", "machine.json", with_api ? "--api-sock" : "--no-api",
                            with_api ? "api/socket" : NULL});
    await_readable(listener);
    struct channel greeting = {accept4(listener, NULL, NULL, SOCK_CLOEXEC), AGENT_DATA_MAX};
    expect(&greeting, AGENT_HELLO);
    microvm->vm.restored = clock_now();
    send_seed(microvm, &greeting);
    microvm->is_seeded = true;
    channel_close(&greeting);
    close(listener);
    return microvm;
}

static uint64_t boot(const struct contender *contender, const struct recipe *recipe)
{
    struct microvm *microvm = boot_microvm(contender, recipe, false);
    uint64_t elapsed = microvm->vm.restored - microvm->vm.began;
    stop(&microvm->vm);
    return elapsed;
}

static void prepare(const struct contender *contender, const struct recipe *recipe)
{
    struct microvm *microvm = boot_microvm(contender, recipe, true);
    connect_api(microvm);
    jiffy_result_free(contender_need(run(&microvm->vm, recipe->warm)));
    struct channel frozen = call_agent(microvm);
    uint32_t flags = AGENT_FREEZE_SYNC | AGENT_FREEZE_OFFLINE;
    channel_queue(&frozen, AGENT_FREEZE, &flags, sizeof(flags));
    channel_flush(&frozen);
    skip_line(frozen.fd);
    expect(&frozen, AGENT_FROZEN);

    ask(microvm, "PATCH /vm", "{\"state\": \"Paused\"}");
    ask(microvm, "PUT /snapshot/create",
        "{\"snapshot_path\": \"state\", \"mem_file_path\": \"memory\"}");
    contender_check(rename(inside(microvm, "state"), stored(microvm, "state")), "keep the state");
    contender_check(rename(inside(microvm, "memory"), stored(microvm, "memory")),
                    "keep the memory");
    stop(&microvm->vm);
    channel_close(&frozen);
}

static void *serve_pages(void *argument)
{
    const struct microvm *microvm = argument;
    page_server_run(microvm->pages, stored(microvm, "memory"));
    return NULL;
}

static struct vm *stage(const struct contender *contender, const struct recipe *recipe)
{
    struct microvm *microvm = make_jail(contender, recipe);
    provide(microvm, stored(microvm, "state"), "state");
    if (contender->variant == FROM_FILE) {
        provide(microvm, stored(microvm, "memory"), "memory");
    } else if (contender->variant == FROM_HUGE_FILE) {
        char copy[PATH_MAX];
        paths_format(copy, NULL, "huge/%s", stored(microvm, "memory"));
        contender_check(mknod(inside(microvm, "memory"), S_IFREG, 0) |
                            mount(copy, inside(microvm, "memory"), NULL, MS_BIND, NULL),
                        copy);
    } else {
        microvm->pages = listen_at(microvm, "memory");
        errno = pthread_create(&microvm->page_server, NULL, serve_pages, microvm);
        contender_check(errno ? -1 : 0, "start a thread");
    }
    return &microvm->vm;
}

static void start(struct vm *vm)
{
    struct microvm *microvm = (struct microvm *)vm;
    char body[256];
    snprintf(body, sizeof(body),
             "{\"snapshot_path\": \"state\", \"resume_vm\": true,"
             " \"mem_backend\": {\"backend_type\": \"%s\", \"backend_path\": \"memory\"}}",
             microvm->pages < 0 ? "File" : "Uffd");
    launch(microvm, (const char *[4]){"--api-sock", "api/socket"});
    connect_api(microvm);
    ask(microvm, "PUT /snapshot/load", body);
    vm->restored = clock_now();
}

static void describe(struct vm *vm)
{
    (void)vm;
}

const struct contender contender_firecracker_file = {
    "firecracker-file", FROM_FILE, prepare, boot, stage, start, run, describe, stop};
const struct contender contender_firecracker_uffd = {
    "firecracker-uffd", FROM_USERFAULTFD, prepare, boot, stage, start, run, describe, stop};
const struct contender contender_firecracker_huge_file = {
    "firecracker-hugefile", FROM_HUGE_FILE, prepare, boot, stage, start, run, describe, stop};
const struct contender contender_firecracker_hugetlb = {
    "firecracker-hugetlb", FROM_HUGETLB, prepare, boot, stage, start, run, describe, stop};
