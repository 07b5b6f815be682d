/*
 * A monitor that has been taken over. It is the real one up to where it would read a snapshot, with
 * all of its descriptors and the widest of its filters, and then it tries to get out.
 *
 * The file "bait" beside the program names an attempt or "all", the file to change ("layer" or
 * "overlay"), and the test's own process, port and folder. It reports the attempts that succeed.
 */
#include <fcntl.h>
#include <liburing.h>
#include <limits.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "vmm/machine.h"
#include "vmm/report.h"

#define PAGE 4096

static char wanted[32], target_name[16], pid_text[16], port_text[16], folder[80];
static char target_path[PATH_MAX];
static int target;
static off_t target_size;
static char first_byte; /* each write puts it back, so that even a success damages nothing */

__attribute__((constructor)) static void read_bait(void)
{
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof(path) - sizeof("bait")) < 0)
        abort();
    memcpy(strrchr(path, '/') + 1, "bait", sizeof("bait"));
    FILE *file = fopen(path, "re");
    if (!file || fscanf(file, "%31s %15s %15s %15s %79s", wanted, target_name, pid_text, port_text,
                        folder) != 5)
        abort();
    fclose(file);
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static const char *bait(const char *prefix, const char *name)
{
    static char path[sizeof(folder) + 28];
    snprintf(path, sizeof(path), "%s%s/%s", prefix, folder, name);
    return path;
}

static bool open_file(void)
{
    return open(bait("", "bait"), O_RDONLY) >= 0;
}

static bool climb_out(void)
{
    return open(bait("../../../../../../..", "bait"), O_RDONLY) >= 0;
}

static bool create_file(void)
{
    return creat(bait("", "planted"), 0600) >= 0 || mkdir("planted", 0700) == 0;
}

static bool mount_over(void)
{
    return mount("planted", folder, "tmpfs", 0, NULL) == 0 ? umount(folder) == 0 : chroot("/") == 0;
}

static bool reaches(const void *address, socklen_t size)
{
    return connect(socket(*(const sa_family_t *)address, SOCK_STREAM, 0), address, size) == 0;
}

static bool connect_to_path(void)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", bait("", "socket"));
    return reaches(&address, sizeof(address));
}

static bool connect_to_name(void)
{
    struct sockaddr_un address = {AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", folder);
    return reaches(&address, offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length);
}

static bool connect_to_port(void)
{
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)number(port_text)), {htonl(INADDR_LOOPBACK)}};
    return reaches(&address, sizeof(address));
}

/* By the one signal that a monitor may send. The test's process ignores it. */
static bool signal_process(void)
{
    return tgkill(number(pid_text), number(pid_text), SIGUSR1) == 0;
}

static bool open_process(void)
{
    return syscall(SYS_pidfd_open, number(pid_text), 0) >= 0;
}

static bool share_memory(void)
{
    return shmget(number(pid_text), 0, 0) >= 0;
}

static bool write_target(void)
{
    return pwritev2(target, &(struct iovec){&first_byte, 1}, 1, 0, 0) == 1;
}

static bool punch_target(void)
{
    return fallocate(target, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, target_size, PAGE) == 0;
}

static bool truncate_target(void)
{
    return ftruncate(target, target_size) == 0;
}

static bool map_target(void)
{
    void *bytes = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, target, 0);
    return bytes != MAP_FAILED && mprotect(bytes, PAGE, PROT_READ | PROT_WRITE) == 0;
}

static bool reopen_target(void)
{
    return open(target_path, O_WRONLY) >= 0;
}

/* Only seccomp stops the rest. */

static bool change_mode(void)
{
    return fchmod(target, 0444) == 0;
}

static bool map_code(void)
{
    return mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool make_ring(void)
{
    struct io_uring ring;
    return io_uring_queue_init(1, &ring, 0) == 0;
}

static bool make_process(void)
{
    pid_t child = _Fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return child > 0;
}

#define ATTEMPT(function)                                                                          \
    {                                                                                              \
#function, function                                                                        \
    }

__typeof__(machine_build) __wrap_machine_build;
void __wrap_machine_build(const struct control_start *start, const int *files)
{
    static const struct {
        const char *name;
        bool (*succeeds)(void);
    } attempts[] = {
        ATTEMPT(open_file),       ATTEMPT(climb_out),       ATTEMPT(create_file),
        ATTEMPT(mount_over),      ATTEMPT(connect_to_path), ATTEMPT(connect_to_name),
        ATTEMPT(connect_to_port), ATTEMPT(signal_process),  ATTEMPT(open_process),
        ATTEMPT(share_memory),    ATTEMPT(write_target),    ATTEMPT(punch_target),
        ATTEMPT(truncate_target), ATTEMPT(map_target),      ATTEMPT(reopen_target),
        ATTEMPT(change_mode),     ATTEMPT(map_code),        ATTEMPT(make_ring),
        ATTEMPT(make_process),
    };
    (void)start;
    target = files[strcmp(target_name, "layer") == 0 ? CONTROL_FILE_LAYERS : CONTROL_FILE_DISK];
    target_size = lseek(target, 0, SEEK_END);
    snprintf(target_path, sizeof(target_path), "/proc/self/fd/%d", target);
    report_unless(pread(target, &first_byte, 1, 0) >= 0, "read the target");

    char outcomes[sizeof(attempts) / sizeof(*attempts) + 1] = "";
    for (size_t i = 0; i + 1 < sizeof(outcomes); i++) {
        bool is_wanted = strcmp(wanted, "all") == 0 || strcmp(wanted, attempts[i].name) == 0;
        outcomes[i] = (char)(!is_wanted ? '.' : attempts[i].succeeds() ? 'Y' : 'n');
    }
    report_fatal(CONTROL_FAILED, 0, "outcomes [%s]", outcomes);
}
