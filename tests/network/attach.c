/*
 * Starts a network's helpers as libjiffy does, with no VM, and holds them until its input ends.
 *
 *   attach SOCKET [OPTIONS OF JIFFY RUN]
 *
 * The guest's end of the link goes down SOCKET, a descriptor, for the test to play the guest on.
 * It prints the proxy's certificate, if there is one, and a form feed. At the end it prints the log
 * that the library would give, and on standard error why the helpers ended.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "host/library/vm/network.h"
#include "host/library/vm/network_plan.h"
#include "sdk/cli/options/options.h"

int main(int count, char **arguments)
{
    static struct options options;
    struct network_plan *plan;
    struct network network;
    jiffy_error error;
    if (count < 3)
        errx(EXIT_FAILURE, "give a socket and options");
    if (!options_parse("run", OPTIONS_EGRESS | OPTIONS_PUBLISH, arguments + 2, &options, &error) ||
        !network_plan_parse(options_for_network(&options), &plan, &error))
        errx(EXIT_FAILURE, "%s", error.message);

    network_init(&network);
    int link = network_start(
        &network,
        &(struct network_request){&plan->settings, "box", 0, -1, false, network_plan_secrets(plan)},
        &error);
    if (link < 0 || !network_await(&network, 0, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    free(plan);
    fputs(network.proxy.authority, stdout);
    puts("\f");
    fflush(stdout);

    /* The helpers' process ids, and the ports of the host. */
    uint32_t numbers[NETWORK_HELPERS + 1 + NET_PORTS_MAX];
    size_t used = 0;
    for (int i = 0; i < NETWORK_HELPERS; i++)
        numbers[used++] = (uint32_t)network.helpers[i].process.pid;
    numbers[used++] = (uint32_t)network.proxy.jailed.process.pid;
    for (uint32_t i = 0; i < network_ports(&network)->count; i++)
        numbers[used++] = network_ports(&network)->items[i].bound.host;
    io_send_message((int)strtol(arguments[1], NULL, 10), numbers, used * sizeof(*numbers), &link, 1,
                    CLOCK_NEVER);
    close(link);

    while (getchar() != EOF)
        continue;
    network_stop(&network, &error);
    fputs(error.message, stderr);
    char *log = network_read_journal(network.journal, NULL, &error);
    if (!log)
        errx(EXIT_FAILURE, "%s", error.message);
    fputs(log, stdout);
    free(log);
    network_release(&network);
    return EXIT_SUCCESS;
}
