/* The monitor: jails itself, builds one machine, and serves libjiffy until either of them ends. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "jailer/handshake.h"
#include "vmm/board.h"
#include "vmm/control.h"
#include "vmm/loop.h"
#include "vmm/machine.h"
#include "vmm/report.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

/* Beside the guest's memory: bitmaps, the manifest, vsock backlogs and stacks, mostly untouched. */
#define ADDRESS_SPACE_EXTRA (2ULL << 30)
#define DESCRIPTORS_MAX 512
#define ADDRESS_SPACE_END (1ULL << 47)

_Static_assert(SERIAL_OUTPUT_SIZE <= CONTROL_TEXT_SIZE, "a report takes all of the console");

static bool running, has_run, owes_answer;

static void answer(int error_number)
{
    machine_update_status(false);
    report_send(CONTROL_DONE, error_number, "", 0);
}

static void pause_machine(void)
{
    if (running) {
        vcpu_pause();
        loop_drain();
    }
    running = false;
}

static void resume_machine(struct control_request *request)
{
    memcpy(vm_keys, request->keys, sizeof(vm_keys));
    if (request->argument & CONTROL_RESUME_SAVED)
        machine_forget_changes();
    if (request->argument & CONTROL_RESUME_RESET) {
        pause_machine();
        machine_reset();
    }
    if ((request->argument & CONTROL_RESUME_RESEED) || !has_run)
        board_reseed(request, request->argument & CONTROL_RESUME_GATED);
    explicit_bzero(request, sizeof(*request));
    running = has_run = owes_answer = true;
    report_status.resumed_us = clock_now();
    board_wake(); /* the first turn looks at every queue, and raises what is pending */
    loop_turn(-1);
    vcpu_resume();
}

static void report_with_console(enum control_outcome outcome)
{
    char console[SERIAL_OUTPUT_SIZE];
    machine_update_status(true);
    report_send(outcome, 0, console, board_recent_console(console));
}

static void serve_request(void)
{
    struct control_request request;
    int fd = control_receive_request(&request);
    switch (request.type) {
    case CONTROL_CONNECT:
    case CONTROL_LISTEN:
        if (fd >= 0)
            board_add_connection(request.type == CONTROL_LISTEN, request.argument, fd);
        break;
    case CONTROL_LINK:
        net_replace_link(board.net, fd);
        break;
    case CONTROL_RESUME:
        resume_machine(&request);
        break;
    case CONTROL_PAUSE:
        pause_machine();
        answer(0);
        break;
    case CONTROL_STATUS:
        report_with_console(CONTROL_DONE);
        break;
    case CONTROL_SAVE:
    case CONTROL_WORKING_SET:
        pause_machine();
        if (vcpu_ending() != CONTROL_DONE) /* the ending is the answer */
            break;
        bool sent = request.type == CONTROL_SAVE ? machine_save(fd) : machine_send_working_set(fd);
        answer(sent ? 0 : errno);
        close(fd);
        break;
    default:
        report_fatal(CONTROL_FAILED, EINVAL, "cannot serve request %u", request.type);
    }
}

static void serve(void)
{
    while (vcpu_ending() == CONTROL_DONE) {
        if (owes_answer && !board_is_gated()) {
            owes_answer = false;
            answer(0);
        }
        if (!running || loop_turn(JAILED_SOCKET))
            serve_request();
    }
    pause_machine();
    while (board_console_is_sending() && !loop_turn(JAILED_SOCKET))
        continue;
    report_with_console(vcpu_ending());
}

int main(void)
{
    struct control_start start;
    int files[CONTROL_FILE_COUNT];
    mallopt(M_TOP_PAD, 0); /* or calloc would clear, and so touch, tables that stay empty */
    /* Growing the descriptor table takes tens of milliseconds once there are threads. */
    close(fcntl(JAILED_SOCKET, F_DUPFD, DESCRIPTORS_MAX - 1));
    control_receive_start(&start, files);
    /* A host may give huge pages unasked, and the monitor's own sparse tables must get none. */
    prctl(PR_SET_THP_DISABLE, true, 0, 0, 0);
    machine_attach(&start, files);
    madvise(NULL, ADDRESS_SPACE_END, MADV_NOHUGEPAGE);
    prctl(PR_SET_THP_DISABLE, false, 0, 0, 0);

    struct jail_limits limits = {.file_size = start.disk_size,
                                 .address_space = start.memory_size + ADDRESS_SPACE_EXTRA,
                                 .descriptors = DESCRIPTORS_MAX};
    for (unsigned i = 0; i < CONTROL_VOLUMES_MAX; i++)
        limits.file_size = MAX(limits.file_size, start.volumes[i].size);
    handshake_enter_jail(limits);
    report_status.jailed_us = clock_now();
    if (files[CONTROL_FILE_KVM] < 0)
        _exit(EXIT_SUCCESS);

    machine_build(&start, files);
    report_unless(jail_filter_main_thread(start.keys) == 0, "narrow its seccomp filter");
    explicit_bzero(start.keys, sizeof(start.keys));
    serve();
    _exit(EXIT_SUCCESS);
}
