/* Opens ports on this machine for the sandboxes that publish them on the emulated host. */
#include "host/emulate/forwarder.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/wire/rule.h"
#include "host/emulate/qmp.h"
#include "host/library/system/links.h"
#include "host/library/system/thread.h"

/* Returns errno, or 0. */
static int carry_out(int monitor, struct emulated_forward request)
{
    char command[128], outer[RULE_ADDRESS_SIZE], inner[RULE_ADDRESS_SIZE];
    rule_show_address(request.address, outer);
    /* A process that was killed has not withdrawn its own. That is certain where the emulated host
     * has the address too, since the asker has bound the port there. */
    bool is_free = request.address == INADDR_ANY || request.address >> 24 == IN_LOOPBACKNET;
    snprintf(command, sizeof(command), "hostfwd_remove tcp:%s:%u", outer, request.port);
    if (is_free || request.inner_port == 0)
        qmp_tell(monitor, command);
    if (request.inner_port == 0)
        return 0;

    int trial = links_listen(request.address, &request.port); /* QEMU would not say why not */
    if (trial < 0)
        return errno;
    close(trial);
    snprintf(command, sizeof(command), "hostfwd_add tcp:%s:%u-%s:%u", outer, request.port,
             rule_show_address(EMULATED_ADDRESS, inner), request.inner_port);
    return qmp_tell(monitor, command) ? 0 : EADDRINUSE;
}

static void *serve(void *context)
{
    const struct qemu *qemu = context;
    struct emulated_forward request;
    while (io_receive(qemu->forwarder, &request, sizeof(request), CLOCK_NEVER)) {
        request.error_number = carry_out(qemu->monitor, request);
        io_send_message(qemu->forwarder, &request, sizeof(request), NULL, 0, CLOCK_NEVER);
    }
    return NULL;
}

bool forwarder_start(struct qemu *qemu, jiffy_error *error)
{
    pthread_t thread;
    return thread_launch(&thread, serve, qemu, error) && pthread_detach(thread) == 0;
}
