/* Serves a Firecracker VM's memory, in huge pages or in batches like those of Jiffy's pager. */
#include "tests/bench/page_server.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "snapshot/pager.h"
#include "tests/bench/contender.h"

#define MEMORY_SIZE ((size_t)CONTENDER_MEMORY_MIB << 20) /* one region, being below the gap */
#define BATCH_SIZE ((uint64_t)PAGER_BATCH * SNAPSHOT_PAGE_SIZE)

static void serve(int faults, uint64_t base, const char *memory, uint64_t batch_size)
{
    struct uffd_msg message;
    if (read(faults, &message, sizeof(message)) < 0 || message.event != UFFD_EVENT_PAGEFAULT)
        return;
    uint64_t offset = (message.arg.pagefault.address - base) / batch_size * batch_size;
    struct uffdio_copy copy = {base + offset, (uintptr_t)memory + offset, batch_size};
    if (ioctl(faults, UFFDIO_COPY, &copy) == 0 || batch_size > BATCH_SIZE)
        return;
    /* Some of the batch is there already, though perhaps not the page that is wanted. */
    offset = (message.arg.pagefault.address - base) / SNAPSHOT_PAGE_SIZE * SNAPSHOT_PAGE_SIZE;
    copy = (struct uffdio_copy){base + offset, (uintptr_t)memory + offset, SNAPSHOT_PAGE_SIZE};
    if (ioctl(faults, UFFDIO_COPY, &copy) < 0)
        ioctl(faults, UFFDIO_WAKE, &(struct uffdio_range){copy.dst, copy.len});
}

void page_server_run(int listener, const char *memory_file)
{
    int file = (int)contender_check(open(memory_file, O_RDONLY | O_CLOEXEC), memory_file);
    char *memory = mmap(NULL, MEMORY_SIZE, PROT_READ, MAP_SHARED, file, 0), regions[1024] = "";
    contender_check(memory == MAP_FAILED ? -1 : close(file), memory_file);

    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC), faults;
    struct ucred peer;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    io_receive_message(connection, regions, sizeof(regions) - 1, &faults, 1, CLOCK_NEVER);
    json_t *parsed = json_loads(regions, 0, NULL);
    json_int_t base, page_size;
    errno = EPROTO;
    contender_check(
        json_unpack(parsed, "[{sIsI}!]", "base_host_virt_addr", &base, "page_size", &page_size),
        regions);
    json_decref(parsed);

    struct pollfd watches[] = {{(int)syscall(SYS_pidfd_open, peer.pid, 0), POLLIN, 0},
                               {faults, POLLIN, 0}};
    while (poll(watches, 2, -1) > 0 && !watches[0].revents)
        serve(faults, (uint64_t)base, memory, MAX((uint64_t)page_size, BATCH_SIZE));
    close(watches[0].fd);
    close(faults);
    close(connection);
    munmap(memory, MEMORY_SIZE);
}
