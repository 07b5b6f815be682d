/* The threads that run the guest. Reads guest-controlled values: the reasons for its exits. */
#include "vmm/vcpu.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vmm/board.h"
#include "vmm/bus.h"
#include "vmm/loop.h"
#include "vmm/report.h"
#include "vmm/thread.h"
#include "vmm/vm.h"

struct vcpu {
    int fd;
    pid_t thread;
    struct kvm_run *run;
};

static struct vcpu vcpus[CONTROL_CPUS_MAX];
static unsigned vcpu_count;
static pid_t process;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static _Atomic bool pausing = true;
static _Atomic unsigned parked;
static _Atomic enum control_outcome ending = CONTROL_DONE;

static void park(void)
{
    pthread_mutex_lock(&lock);
    parked++;
    board_wake();
    while (pausing || ending != CONTROL_DONE)
        pthread_cond_wait(&resumed, &lock);
    parked--;
    pthread_mutex_unlock(&lock);
}

static enum control_outcome access_ports(struct kvm_run *run)
{
    enum control_outcome outcome = CONTROL_DONE;
    uint8_t *data = (uint8_t *)run + run->io.data_offset;
    for (size_t i = 0; i < run->io.count && outcome == CONTROL_DONE; i++)
        outcome = bus_access_port(run->io.port, data + i * run->io.size, run->io.size,
                                  run->io.direction == KVM_EXIT_IO_OUT);
    return outcome;
}

static enum control_outcome handle_exit(struct kvm_run *run)
{
    switch (run->exit_reason) {
    case KVM_EXIT_MMIO:
        bus_access_memory(run->mmio.phys_addr, run->mmio.data, run->mmio.len, run->mmio.is_write);
        return CONTROL_DONE;
    case KVM_EXIT_IO:
        return access_ports(run);
    case KVM_EXIT_SHUTDOWN:
        return CONTROL_TRIPLE_FAULT;
    case KVM_EXIT_FAIL_ENTRY:
        report_fatal(CONTROL_KVM_STUCK, 0, "the processor refused to enter it, with reason %#llx",
                     run->fail_entry.hardware_entry_failure_reason);
    case KVM_EXIT_INTERNAL_ERROR:
        report_fatal(CONTROL_KVM_STUCK, 0, "internal error %u, with %#llx and %#llx",
                     run->internal.suberror, run->internal.data[0], run->internal.data[1]);
    default:
        report_fatal(CONTROL_KVM_STUCK, 0, "exit reason %u", run->exit_reason);
    }
}

static void run_vcpu(void *argument)
{
    struct vcpu *vcpu = argument;
    park();
    for (;;) {
        if (ioctl(vcpu->fd, KVM_RUN, 0) == 0) {
            enum control_outcome none = CONTROL_DONE, outcome = handle_exit(vcpu->run);
            if (outcome != CONTROL_DONE) {
                atomic_compare_exchange_strong(&ending, &none, outcome);
                park();
            }
        } else if (errno == EINTR) {
            /* Only here has KVM completed the last port or memory access. */
            if (pausing)
                park();
        } else if (errno != EAGAIN || vcpu == &vcpus[0]) {
            /* The others get EAGAIN until they are started; the first, if KVM can start no task. */
            report_fatal(CONTROL_FAILED, errno, "cannot run the guest");
        }
    }
}

static void interrupt_only(int signal)
{
    (void)signal;
}

void vcpu_start(const int *fds, unsigned count)
{
    sigset_t kick;
    sigemptyset(&kick);
    sigaddset(&kick, SIGUSR1);
    /* KVM_RUN is never restarted, and nothing else is to be interrupted. */
    struct sigaction action = {.sa_handler = interrupt_only, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &kick, NULL); /* for the new threads, which inherit it */

    process = getpid();
    vcpu_count = count;
    size_t run_size = (size_t)VM_CALL(vm_kvm, KVM_GET_VCPU_MMAP_SIZE, 0);
    for (unsigned i = 0; i < count; i++) {
        struct vcpu *vcpu = &vcpus[i];
        vcpu->fd = fds[i];
        vcpu->run = mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);
        report_unless(vcpu->run != MAP_FAILED, "map a vCPU");
        vcpu->thread = thread_start(JAIL_THREAD_VCPU, run_vcpu, vcpu);
    }
    sigprocmask(SIG_BLOCK, &kick, NULL);
}

static void set_pausing(bool value)
{
    pthread_mutex_lock(&lock);
    pausing = value;
    for (unsigned i = 0; i < vcpu_count; i++)
        vcpus[i].run->immediate_exit = value; /* covers a signal that lands just before KVM_RUN */
    pthread_mutex_unlock(&lock);
}

void vcpu_pause(void)
{
    set_pausing(true);
    for (unsigned i = 0; i < vcpu_count; i++)
        tgkill(process, vcpus[i].thread, SIGUSR1);
    while (parked < vcpu_count) /* one may be waiting for a device to finish its reset */
        loop_turn(-1);
}

void vcpu_resume(void)
{
    for (unsigned i = 0; i < vcpu_count; i++)
        ioctl(vcpus[i].fd, KVM_KVMCLOCK_CTRL, 0); /* fails for a guest that has no such clock */
    set_pausing(false);
    pthread_cond_broadcast(&resumed);
}

enum control_outcome vcpu_ending(void)
{
    return ending;
}
