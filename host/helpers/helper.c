/* How both network helpers start, enter their jail and fail. */
#include "host/helpers/helper.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "jailer/jail.h"

static struct net_start start;

static void send_report(const struct net_report *report)
{
    if (write(HELPER_CONTROL, report, sizeof(*report)) < 0 || report->error_number)
        _exit(EXIT_FAILURE);
}

void helper_need(int done, const char *action)
{
    if (done)
        return;
    struct net_report report = {.error_number = errno ? errno : EIO};
    snprintf(report.action, sizeof(report.action), "%s", action);
    send_report(&report);
}

const struct net_start *helper_start(const char *name, int *files, size_t file_count)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    prctl(PR_SET_NAME, name, 0, 0, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    ssize_t size =
        io_receive_message(HELPER_CONTROL, &start, sizeof(start), files, file_count, CLOCK_NEVER);
    errno = EPROTO;
    helper_need(size == sizeof(start) && start.version == NET_VERSION,
                "work with this release of libjiffy");
    return &start;
}

void helper_confine(uint64_t descriptors_max, uint64_t address_space_max)
{
    struct rlimit descriptors;
    errno = EMFILE;
    helper_need(getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
                    descriptors.rlim_max >= descriptors_max,
                "have this many connections; raise ulimit -Hn");

    struct jail_settings settings = {start.unsafe_without, start.uid, UINT64_MAX, address_space_max,
                                     descriptors_max};
    struct net_report report = {jail_enter(&settings)};
    report.error_number = report.failed_layer ? errno : 0;
    send_report(&report);
}
