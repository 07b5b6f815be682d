/* The floor: the fewest KVM calls that run one instruction. It says so, and waits to be killed. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define RESET_VECTOR 0xfffffff0u /* where a new vCPU starts */
#define HLT 0xf4

int main(void)
{
    static _Alignas(PAGE) uint8_t memory[PAGE];
    memory[RESET_VECTOR % PAGE] = HLT;
    struct kvm_userspace_memory_region region = {0, 0, RESET_VECTOR / PAGE * PAGE, PAGE,
                                                 (uintptr_t)memory};
    int vm = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
    ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region);
    int vcpu = ioctl(vm, KVM_CREATE_VCPU, 0);
    if (ioctl(vcpu, KVM_RUN, 0) < 0 || write(STDOUT_FILENO, "", 1) < 0)
        return 1;
    return pause();
}
