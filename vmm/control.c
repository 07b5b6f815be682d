/* Receives libjiffy's messages. It is trusted, so the checks here are against mistakes. */
#include "vmm/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jailer/handshake.h"
#include "vmm/report.h"

void control_receive_start(struct control_start *start, int files[CONTROL_FILE_COUNT])
{
    handshake_receive("jiffy-vmm", start, sizeof(*start), files, CONTROL_FILE_COUNT);
    start->cmdline[sizeof(start->cmdline) - 1] = '\0';
    errno = EINVAL;
    report_unless(start->cpu_count >= 1 && start->cpu_count <= CONTROL_CPUS_MAX &&
                      start->memory_size >= CONTROL_MEMORY_MIN &&
                      start->memory_size <= CONTROL_MEMORY_MAX &&
                      start->memory_size % CONTROL_MEMORY_STEP == 0,
                  "build a machine of this size");
}

int control_receive_request(struct control_request *request)
{
    int fd;
    struct iovec whole = {request, sizeof(*request)};
    ssize_t size = message_receive(JAILED_SOCKET, &whole, 1, &fd, 1, MSG_TRUNC);
    if (size == 0 || (size < 0 && errno == ECONNRESET))
        _exit(EXIT_SUCCESS);
    if (size > 0)
        errno = EPROTO;
    report_unless(size == sizeof(*request), "receive a request");
    return fd;
}
