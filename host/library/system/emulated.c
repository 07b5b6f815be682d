/* What an emulated host that is online knows of the real one. */
#include "host/library/system/emulated.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "common/wire/emulator.h"
#include "host/library/system/host.h"
#include "host/library/system/links.h"

#define PATIENCE_MS 30000
#define RETRY_MS 10

bool emulated_list_addresses(uint32_t addresses[NET_OWN_ADDRESSES_MAX], uint32_t *count,
                             jiffy_error *error)
{
    int fd = open(EMULATED_ADDRESSES_FILE, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd >= 0 ? read(fd, addresses, NET_OWN_ADDRESSES_MAX * sizeof(*addresses)) : -1;
    io_close(&fd);
    *count = size > 0 ? (uint32_t)((size_t)size / sizeof(*addresses)) : 0;
    return size >= 0 || errno == ENOENT ||
           error_system(error, "cannot read " EMULATED_ADDRESSES_FILE);
}

/* Returns errno, or 0. The token tells its answer from one that a killed process left behind. */
static int ask(struct emulated_forward request)
{
    uint64_t deadline = clock_deadline(PATIENCE_MS);
    int fd;
    while ((fd = open(EMULATED_FORWARDER, O_RDWR | O_CLOEXEC)) < 0 && errno == EBUSY &&
           clock_now() < deadline)
        poll(NULL, 0, RETRY_MS);
    if (fd < 0 || !host_random(&request.token, sizeof(request.token), NULL) ||
        TEMP_FAILURE_RETRY(write(fd, &request, sizeof(request))) != sizeof(request)) {
        io_close(&fd);
        return errno;
    }

    struct emulated_forward answer = {0};
    struct pollfd readable = {fd, POLLIN, 0};
    while (answer.token != request.token &&
           TEMP_FAILURE_RETRY(poll(&readable, 1, clock_ms_until(deadline))) > 0 &&
           TEMP_FAILURE_RETRY(read(fd, &answer, sizeof(answer))) == sizeof(answer))
        continue;
    close(fd);
    return answer.token == request.token ? (int)answer.error_number : ETIMEDOUT;
}

bool emulated_publish(struct net_port *port, int *listener, jiffy_error *error)
{
    /* A process in a network namespace of its own lacks the address, and keeps to that. */
    uint16_t inner_port = 0;
    *listener =
        access(EMULATED_FORWARDER, F_OK) == 0 ? links_listen(EMULATED_ADDRESS, &inner_port) : -1;
    if (*listener < 0)
        return true;
    port->host = port->host ? port->host : inner_port;
    int error_number = ask((struct emulated_forward){0, port->address, port->host, inner_port});
    if (error_number)
        io_close(listener);
    return !error_number || links_explain_port(port, error_number, error);
}

void emulated_withdraw(const struct net_port *port)
{
    ask((struct emulated_forward){0, port->address, port->host});
}
