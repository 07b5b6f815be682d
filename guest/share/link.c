/* The relay's connection to the host. */
#include "guest/share/link.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "common/io.h"

char *link_data;
bool link_has_news;

static int listener, connection = -1;
static void (*tell_of_renewal)(const struct share_greeting *);

/* Not io_receive, whose poll every request would pay for. vsock refuses a large MSG_WAITALL. */
static bool receive(void *bytes, size_t size)
{
    for (ssize_t count; size > 0; size -= (size_t)count, bytes = (char *)bytes + count)
        if ((count = recv(connection, bytes, size, 0)) <= 0)
            return false;
    return true;
}

/* Any user in the guest can connect too, over vsock's loopback. */
static struct share_greeting await_host(void)
{
    for (struct share_greeting greeting;;) {
        struct sockaddr_vm peer = {0};
        io_close(&connection);
        connection = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
        bool is_host = peer.svm_family != AF_VSOCK || peer.svm_cid == VMADDR_CID_HOST;
        if (connection >= 0 && is_host && receive(&greeting, sizeof(greeting)))
            return greeting;
    }
}

struct share_greeting link_open(int fd, void (*renewed)(const struct share_greeting *))
{
    listener = fd;
    tell_of_renewal = renewed;
    if (!(link_data = malloc(SHARE_DATA_MAX + 1)))
        exit(EXIT_FAILURE);
    return await_host();
}

static void renew(void)
{
    struct share_greeting greeting = await_host();
    link_has_news = false;
    tell_of_renewal(&greeting);
}

int link_fd(void)
{
    return connection;
}

void link_listen(void)
{
    struct share_reply announcement;
    if (receive(&announcement, sizeof(announcement)))
        link_has_news = true;
    else
        renew();
}

/* A blocking socket takes all of it, unless it has been cut. */
static bool send_request(struct link_call *call)
{
    struct share_request *request = &call->request;
    request->path_size = call->path ? (uint16_t)strlen(call->path) : 0;
    request->other_size = call->other ? (uint16_t)strlen(call->other) : 0;
    struct iovec parts[] = {
        {request, sizeof(*request)},
        {(void *)call->path, request->path_size},
        {(void *)call->other, request->other_size},
        {(void *)call->data, request->data_size},
    };
    size_t size = sizeof(*request) + request->path_size + request->other_size + request->data_size;
    return message_send(connection, parts, sizeof(parts) / sizeof(*parts), NULL, 0, 0) ==
           (ssize_t)size;
}

bool link_exchange(struct link_call *call)
{
    struct share_reply *reply = &call->reply;
    bool is_whole = send_request(call);
    while (is_whole && (is_whole = receive(reply, sizeof(*reply))) && reply->has_news)
        link_has_news = true;
    if (is_whole && receive(link_data, reply->data_size))
        return true;
    renew();
    return false;
}

void link_close(void)
{
    io_close(&listener);
    io_close(&connection);
}
