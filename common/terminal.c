/* The caller's terminal and signals, for the commands that hand them on to a guest. */
#include "common/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios original;
static bool is_raw;
static int signal_pipe[2] = {-1, -1};

void terminal_make_raw(void)
{
    if (is_raw || tcgetattr(STDIN_FILENO, &original) < 0)
        return;
    struct termios raw = original;
    cfmakeraw(&raw);
    is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &original);
    is_raw = false;
}

void terminal_size(uint16_t *rows, uint16_t *columns)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    *rows = size.ws_row ? size.ws_row : 24;
    *columns = size.ws_col ? size.ws_col : 80;
}

static void note_signal(int number)
{
    int error_number = errno;
    ssize_t ignored = write(signal_pipe[1], &(uint8_t){(uint8_t)number}, 1);
    (void)ignored; /* a full pipe has signals enough */
    errno = error_number;
}

static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH};
static struct sigaction before[sizeof(passed_on) / sizeof(*passed_on)];

int terminal_catch_signals(void)
{
    if (signal_pipe[0] < 0 && pipe2(signal_pipe, O_NONBLOCK | O_CLOEXEC) < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN); /* so that the terminal is restored when a reader leaves */
    for (size_t i = 0; i < sizeof(passed_on) / sizeof(*passed_on); i++)
        if (sigaction(passed_on[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(passed_on[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    return signal_pipe[0];
}

void terminal_release_signals(void)
{
    for (size_t i = 0; i < sizeof(passed_on) / sizeof(*passed_on); i++)
        sigaction(passed_on[i], &before[i], NULL);
}

long terminal_write(int fd, const void *data, size_t size)
{
    ssize_t count = write(fd, data, size);
    if (count >= 0 || (errno != EINTR && errno != EAGAIN))
        return count;
    if (errno == EAGAIN)
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
    return 0;
}
