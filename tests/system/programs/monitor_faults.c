/* The faults of the test monitors. meson.build gives each monitor some, through --wrap. */
#include <errno.h>
#include <liburing.h>
#include <linux/kvm.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "devices/reseed.h"
#include "devices/vmgenid.h"
#include "vmm/board.h"
#include "vmm/cpuid/cpuid.h"
#include "vmm/vm.h"

#define WRAP(function) __typeof__(function) __real_##function, __wrap_##function

#define HOUR 3600
#define LEAF_FEATURES 0x1
#define FEATURE_ECX_SSE3 1u

WRAP(vmgenid_announce);
void __wrap_vmgenid_announce(const struct device_host *host, uint64_t address, unsigned line,
                             const uint8_t id[VMGENID_SIZE])
{
    (void)host, (void)address, (void)line, (void)id;
}

/* Which the test agent takes as its cue not to reseed. */
WRAP(reseed_offer);
void __wrap_reseed_offer(struct reseed *reseed, const uint8_t seed[RESEED_SEED_SIZE])
{
    static const uint8_t zeros[RESEED_SEED_SIZE];
    (void)seed;
    __real_reseed_offer(reseed, zeros);
}

WRAP(reseed_write);
void __wrap_reseed_write(struct reseed *reseed, uint64_t offset, unsigned size, uint64_t value)
{
    (void)reseed, (void)offset, (void)size, (void)value;
}

/* A harmless system call that is not on the list, from a vCPU's thread. */
WRAP(reseed_read);
uint64_t __wrap_reseed_read(const struct reseed *reseed, uint64_t offset, unsigned size)
{
    getppid();
    return __real_reseed_read(reseed, offset, size);
}

/* A harmless ioctl that only the set-up may make, from the main thread. */
WRAP(board_add_connection);
void __wrap_board_add_connection(bool listening, uint32_t port, int fd)
{
    ioctl(vm_fd, KVM_CHECK_EXTENSION, KVM_CAP_IRQCHIP);
    __real_board_add_connection(listening, port, fd);
}

/* Harmless ioctls that take a key. This one at every turn of a monitor that owes an answer. */
WRAP(board_is_gated);
bool __wrap_board_is_gated(void)
{
    VM_CALL(vm_fd, KVM_SET_USER_MEMORY_REGION,
            (&(struct kvm_userspace_memory_region){0, vm_is_logging, 0, vm_memory.size,
                                                   (uintptr_t)vm_memory.host}));
    return __real_board_is_gated();
}

/* And this one whenever it is asked for its status. */
WRAP(board_recent_console);
size_t __wrap_board_recent_console(char text[SERIAL_OUTPUT_SIZE])
{
    struct kvm_clock_data now;
    VM_CALL(vm_fd, KVM_GET_CLOCK, &now);
    VM_CALL(vm_fd, KVM_SET_CLOCK, &(struct kvm_clock_data){now.clock});
    return __real_board_recent_console(text);
}

WRAP(io_uring_queue_init);
int __wrap_io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
    (void)entries, (void)ring, (void)flags;
    return -ENOSYS;
}

/* As after an upgrade of the host's kernel or microcode that withdraws a feature. */
WRAP(vm_call);
int __wrap_vm_call(int fd, unsigned long request, uintptr_t argument, const char *name)
{
    int result = __real_vm_call(fd, request, argument, name);
    struct cpuid *cpuid = (struct cpuid *)argument; /* NOLINT(performance-no-int-to-ptr) */
    for (uint32_t i = 0; request == KVM_GET_SUPPORTED_CPUID && i < cpuid->count; i++)
        if (cpuid->entries[i].function == LEAF_FEATURES)
            cpuid->entries[i].ecx &= ~FEATURE_ECX_SSE3;
    return result;
}

/* As on a host whose KVM refuses a value of its own. */
WRAP(vm_part_state);
void __wrap_vm_part_state(int fd, const struct vm_part *part, void *value,
                          struct device_state *state)
{
    __real_vm_part_state(state->loading ? -1 : fd, part, value, state);
}

WRAP(clock_gettime);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = __real_clock_gettime(clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += HOUR;
    return result;
}

/* Breaks off the first command, and then stands still, as one that a guest has taken over may. */
WRAP(vsock_connect);
bool __wrap_vsock_connect(struct vsock *vsock, uint32_t guest_port, int fd)
{
    (void)vsock, (void)guest_port;
    close(fd);
    return ppoll(NULL, 0, NULL, NULL) == 0;
}
