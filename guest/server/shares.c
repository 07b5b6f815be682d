/* What the agent's children know of the relays. */
#include "guest/server/shares.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/wire/files/share.h"

#define PATIENCE_MS 60000
#define SENDING_MS 5000

static unsigned slots_in_use; /* a bit for each */

void shares_note(unsigned slot)
{
    slots_in_use |= 1u << slot;
}

/* An abstract name, which no command can remove. */
static int open_socket(unsigned slot, bool listens)
{
    struct sockaddr_un address = {AF_UNIX};
    const struct sockaddr *name = (const struct sockaddr *)&address;
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "jiffy-relay-%u", slot);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listens ? bind(fd, name, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
                : connect(fd, name, sizeof(address)) < 0)
        io_close(&fd);
    return fd;
}

void shares_ask(struct shares_request request)
{
    for (unsigned slot = 0; slots_in_use >> slot; slot++) {
        uint64_t deadline = clock_deadline(PATIENCE_MS);
        int fd = slots_in_use >> slot & 1 ? open_socket(slot, false) : -1;
        if (fd >= 0 && io_send(fd, &request, sizeof(request), deadline))
            io_receive(fd, &(char){0}, 1, deadline);
        io_close(&fd);
    }
}

int shares_listen(unsigned slot)
{
    return open_socket(slot, true);
}

/* A child can be frozen before it has sent its request, so that wait has a bound. */
int shares_accept(int listener, struct shares_request *request)
{
    struct ucred peer;
    int fd = accept(listener, NULL, NULL);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        peer.uid != 0 || !io_receive(fd, request, sizeof(*request), clock_deadline(SENDING_MS)))
        io_close(&fd);
    return fd;
}
