/* The keeper: holds one sandbox after its caller has gone, and serves it to its owner alone. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/keeper/life.h"
#include "host/keeper/requests.h"

#define PATIENCE_MS 30000

int main(void)
{
    pid_t child = fork();
    if (child > 0)
        return EXIT_SUCCESS;
    jiffy_error outcome = {0};
    bool detached =
        (child == 0 && chdir("/") == 0) || error_system(&outcome, "cannot start a keeper");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});

    int listener = detached ? life_begin(&outcome) : -1;
    bool is_wanted = io_send_message(STDIN_FILENO, &outcome, sizeof(outcome), NULL, 0,
                                     clock_deadline(PATIENCE_MS));
    if (listener < 0 || (!is_wanted && life_give_up()))
        return EXIT_FAILURE;

    struct pollfd watches[] = {{signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0},
                               {listener, POLLIN, 0}};
    for (;;) {
        life_await(watches, sizeof(watches) / sizeof(*watches));
        if (watches[0].revents)
            life_shut_down();
        if (watches[1].revents)
            requests_accept(listener);
    }
}
