/* Runs in the tests' guests, and does what BusyBox cannot. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define PAGE 4096
#define WORDS_PER_PAGE (PAGE / sizeof(uint64_t))
#define PAGE_MARK 0x6567617074736574ULL  /* "testpage", by which tests find one in a snapshot */
#define PAGEMAP_FRAME ((1ULL << 55) - 1) /* Documentation/admin-guide/mm/pagemap.rst in Linux */
#define WATCHER_PIPE "/dev/shm/watcher"

static long need(long result, const char *action)
{
    if (result < 0)
        err(EXIT_FAILURE, "cannot %s", action);
    return result;
}

static unsigned long number(const char *text)
{
    return strtoul(text, NULL, 0);
}

/* One line: getrandom, /dev/urandom and the boot id. */
static void draw(char line[static 128])
{
    uint64_t called[2], read_out[2];
    char boot_id[37] = "";
    need(getrandom(called, sizeof(called), 0), "call getrandom");
    need(read((int)need(open("/dev/urandom", O_RDONLY), "open /dev/urandom"), read_out,
              sizeof(read_out)),
         "read /dev/urandom");
    need(read((int)need(open("/proc/sys/kernel/random/boot_id", O_RDONLY), "open the boot id"),
              boot_id, sizeof(boot_id) - 1),
         "read the boot id");
    snprintf(line, 128, "%016" PRIx64 "%016" PRIx64 " %016" PRIx64 "%016" PRIx64 " %s\n", called[0],
             called[1], read_out[0], read_out[1], boot_id);
}

/* Leaves a process that draws as soon as it thaws: the agent sets the clock just before that. */
static void watch(char **arguments)
{
    (void)arguments;
    int timer = (int)need(timerfd_create(CLOCK_REALTIME, 0), "make a timer");
    struct itimerspec never = {.it_value.tv_sec = UINT32_MAX};
    need(timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL),
         "set the timer");
    need(mkfifo(WATCHER_PIPE, 0600), "make a pipe");
    need(daemon(0, 0), "go into the background");

    char line[128];
    if (read(timer, &(uint64_t){0}, sizeof(uint64_t)) >= 0 || errno != ECANCELED)
        exit(EXIT_FAILURE);
    draw(line);
    dprintf(open(WATCHER_PIPE, O_WRONLY), "%s", line);
}

/* Prints what the watcher drew, then a draw of its own. */
static void report(char **arguments)
{
    (void)arguments;
    char watched[128] = "", own[128];
    draw(own);
    need(read((int)need(open(WATCHER_PIPE, O_RDONLY), "open the pipe"), watched,
              sizeof(watched) - 1),
         "hear from the watcher");
    printf("%s%s", watched, own);
}

static uint64_t pattern(size_t index)
{
    return index % WORDS_PER_PAGE == 0 ? PAGE_MARK : index * 0x9e3779b97f4a7c15ULL;
}

static uint64_t *map_file(int fd, size_t size, int protection)
{
    uint64_t *words = mmap(NULL, size, protection, MAP_SHARED | MAP_POPULATE, fd, 0);
    need(words == MAP_FAILED ? -1 : 0, "map the file");
    return words;
}

/* FILE MIB */
static void fill(char **arguments)
{
    size_t size = number(arguments[1]) << 20;
    int fd = (int)need(open(arguments[0], O_RDWR | O_CREAT, 0644), "create the file");
    need(ftruncate(fd, (off_t)size), "grow the file");
    uint64_t *words = map_file(fd, size, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < size / sizeof(*words); i++)
        words[i] = pattern(i);
}

/* FILE MIB. Prints the highest physical address at which the data lies. */
static void check(char **arguments)
{
    size_t size = number(arguments[1]) << 20;
    const uint64_t *words =
        map_file((int)need(open(arguments[0], O_RDONLY), "open the file"), size, PROT_READ);
    for (size_t i = 0; i < size / sizeof(*words); i++)
        if (words[i] != pattern(i))
            errx(EXIT_FAILURE, "wrong data at offset %zu", i * sizeof(*words));

    FILE *pagemap = fopen("/proc/self/pagemap", "r");
    need(pagemap ? fseek(pagemap, (long)((uintptr_t)words / PAGE * sizeof(uint64_t)), SEEK_SET)
                 : -1,
         "open the page map");
    uint64_t highest = 0, entry;
    for (size_t i = 0; i < size / PAGE && fread(&entry, sizeof(entry), 1, pagemap) == 1; i++)
        if ((entry & PAGEMAP_FRAME) > highest)
            highest = entry & PAGEMAP_FRAME;
    fclose(pagemap);
    printf("%" PRIu64 "\n", highest * PAGE);
}

static void hog(char **arguments)
{
    (void)arguments;
    while (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                -1, 0) != MAP_FAILED)
        continue;
    err(EXIT_FAILURE, "was refused memory, rather than killed");
}

static void echo_in_child(int fd)
{
    if (need(fork(), "fork") > 0) {
        close(fd);
        return;
    }
    static char bytes[64 << 10];
    for (long count; (count = need(read(fd, bytes, sizeof(bytes)), "read")) > 0;)
        for (long done = 0; done < count;)
            done += need(write(fd, bytes + done, (size_t)(count - done)), "write");
    _exit(EXIT_SUCCESS);
}

/* PORT COUNT. Connects that often to the host, accepts as many, and echoes on all of them. */
static void echo(char **arguments)
{
    struct sockaddr_vm address = {AF_VSOCK, .svm_port = (unsigned)number(arguments[0]),
                                  .svm_cid = VMADDR_CID_ANY};
    int listener = (int)need(socket(AF_VSOCK, SOCK_STREAM, 0), "make a socket");
    need(bind(listener, (struct sockaddr *)&address, sizeof(address)), "bind");
    need(listen(listener, SOMAXCONN), "listen");

    address.svm_cid = VMADDR_CID_HOST;
    for (unsigned long i = 0; i < number(arguments[1]); i++) {
        int fd = (int)need(socket(AF_VSOCK, SOCK_STREAM, 0), "make a socket");
        need(setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &(struct timeval){60},
                        sizeof(struct timeval)),
             "set the time-out");
        need(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
        echo_in_child(fd);
    }
    puts("ready");
    fflush(stdout);
    for (unsigned long i = 0; i < number(arguments[1]); i++)
        echo_in_child((int)need(accept(listener, NULL, NULL), "accept"));
}

/* PORT. Sends the agent a frame from inside the guest, and says whether anything comes back. */
static void knock(char **arguments)
{
    struct sockaddr_vm address = {AF_VSOCK, .svm_port = (unsigned)number(arguments[0]),
                                  .svm_cid = VMADDR_CID_LOCAL};
    uint32_t empty_request[] = {1, 0};
    int fd = (int)need(socket(AF_VSOCK, SOCK_STREAM, 0), "make a socket");
    need(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
    send(fd, empty_request, sizeof(empty_request), MSG_NOSIGNAL);
    puts(read(fd, empty_request, 1) > 0 ? "answered" : "hung up");
}

/* ADDRESS PORT. Sends datagrams for ever, whether there is a network or not. */
static void flood(char **arguments)
{
    static const char payload[1400];
    struct sockaddr_in peer = {
        AF_INET, htons((uint16_t)number(arguments[1])), {inet_addr(arguments[0])}};
    int fd = (int)need(socket(AF_INET, SOCK_DGRAM, 0), "make a socket");
    for (;;)
        if (sendto(fd, payload, sizeof(payload), 0, (struct sockaddr *)&peer, sizeof(peer)) < 0)
            usleep(100000);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        int argument_count;
        void (*run)(char **arguments);
    } commands[] = {
        {"watch", 0, watch}, {"report", 0, report}, {"fill", 2, fill},   {"check", 2, check},
        {"hog", 0, hog},     {"echo", 2, echo},     {"flood", 2, flood}, {"knock", 1, knock},
    };
    for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++) {
        if (count == 2 + commands[i].argument_count && strcmp(words[1], commands[i].name) == 0) {
            commands[i].run(words + 2);
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "no such command");
}
