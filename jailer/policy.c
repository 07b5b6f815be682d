/* Every system call that the monitor may make, and why. */
#include "jailer/policy.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_tun.h>
#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "jailer/pre_fault.h"

/* clang-format off */
#define IOCTL(request) "ioctl", {WITH(1, request)}
/* clang-format on */

#define PUNCH_HOLE (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

const struct policy_rule policy_rules[] = {
    /* Any thread can report why the VM ends, and end it. */
    {POLICY_ALL, "write"}, /* also: wakes the event loop, the console, and streams a save */
    {POLICY_ALL, "exit_group"},
    {POLICY_ALL, "clock_gettime"}, /* where the host's clock has no vDSO */
    /* Locks, without the priority-inheriting and requeueing kinds. */
    {POLICY_ALL, "futex", {WITH(1, FUTEX_WAIT_PRIVATE)}},
    {POLICY_ALL, "futex", {WITH(1, FUTEX_WAKE_PRIVATE)}},
    {POLICY_ALL, "futex", {WITH_ANY(1, FUTEX_WAIT_BITSET_PRIVATE, FUTEX_CLOCK_REALTIME)}},

    /* Running the guest. */
    {POLICY_VCPU, IOCTL(KVM_RUN)},
    {POLICY_VCPU | POLICY_MAIN, IOCTL(KVM_IRQ_LINE)},
    {POLICY_MAIN, "tgkill", {WITH(2, SIGUSR1)}}, /* takes a vCPU out of the guest, to pause it */
    {POLICY_VCPU, "rt_sigreturn"},               /* from that signal */
    {POLICY_MAIN, IOCTL(KVM_KVMCLOCK_CTRL)},     /* quiets the guest's watchdog after a pause */

    /* The event loop. */
    {POLICY_MAIN, "ppoll"},
    {POLICY_MAIN | POLICY_PAGER, "read"}, /* wake-ups, console input, frames, page faults */
    {POLICY_MAIN, "recvmsg", {WITHOUT(2, MSG_OOB)}}, /* control requests, vsock data */
    {POLICY_MAIN, "sendmsg", {WITHOUT(2, MSG_OOB)}}, /* vsock data */
    {POLICY_MAIN, "shutdown"},                       /* a half-closed vsock connection */
    {POLICY_MAIN, "close"},                          /* a closed one */

    /* The disk: a restricted ring, or plain calls where the host has switched io_uring off. */
    {POLICY_MAIN, "io_uring_enter"},
    {POLICY_MAIN | POLICY_PAGER, "preadv"}, /* also the snapshot's pages */
    {POLICY_MAIN, "pwritev2"},              /* also the network's frames */
    {POLICY_MAIN, "fdatasync"},
    {POLICY_MAIN, "fallocate", {WITH(1, PUNCH_HOLE)}}, /* a ring could not be kept to this mode */

    /* Tells a TAP device which offloads the guest's driver takes. */
    {POLICY_MAIN, IOCTL(TUNSETOFFLOAD)},

    /* The guest's memory: filling it, and giving back what the guest has freed. */
    {POLICY_PAGER, IOCTL(UFFDIO_COPY)},
    {POLICY_MAIN, "madvise", {WITH(2, MADV_DONTNEED)}},
    {POLICY_MAIN, "madvise", {WITH(2, MADV_HUGEPAGE)}},
    {POLICY_MAIN, "madvise", {WITH(2, MADV_NOHUGEPAGE)}},

    /* Saving. */
    {POLICY_MAIN, IOCTL(KVM_GET_DIRTY_LOG)},
    {POLICY_MAIN, IOCTL(KVM_CLEAR_DIRTY_LOG)},
    {POLICY_MAIN, IOCTL(KVM_GET_CLOCK)},
    {POLICY_MAIN, IOCTL(KVM_GET_IRQCHIP)},
    {POLICY_MAIN, IOCTL(KVM_GET_MP_STATE)},
    {POLICY_MAIN, IOCTL(KVM_GET_REGS)},
    {POLICY_MAIN, IOCTL(KVM_GET_SREGS)},
    {POLICY_MAIN, IOCTL(KVM_GET_XCRS)},
    {POLICY_MAIN, IOCTL(KVM_GET_XSAVE)},
    {POLICY_MAIN, IOCTL(KVM_GET_XSAVE2)},
    {POLICY_MAIN, IOCTL(KVM_GET_DEBUGREGS)},
    {POLICY_MAIN, IOCTL(KVM_GET_LAPIC)},
    {POLICY_MAIN, IOCTL(KVM_GET_MSRS)},
    {POLICY_MAIN, IOCTL(KVM_GET_VCPU_EVENTS)},

    /* Switching the log of writes on, which takes a key: see common/wire/control.h. */
    {POLICY_WITH_KEY(CONTROL_KEY_LOG), IOCTL(KVM_SET_USER_MEMORY_REGION)},
    /* A reset. Without its key, a running monitor cannot set the machine's state. */
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_CLOCK)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_IRQCHIP)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_MP_STATE)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_REGS)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_SREGS)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_XCRS)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_XSAVE)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_DEBUGREGS)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_LAPIC)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_MSRS)},
    {POLICY_WITH_KEY(CONTROL_KEY_STATE), IOCTL(KVM_SET_VCPU_EVENTS)},

    /* Set-up: memory, none of it executable. */
    {POLICY_SETUP, "mmap", {WITHOUT(2, PROT_EXEC)}},
    {POLICY_SETUP, "mprotect", {WITHOUT(2, PROT_EXEC)}},
    {POLICY_SETUP, "munmap"},
    {POLICY_SETUP, "madvise", {WITH(2, MADV_DONTDUMP)}},
    {POLICY_SETUP, "madvise", {WITH(2, MADV_POPULATE_WRITE)}},
    {POLICY_SETUP, "brk"},
    {POLICY_SETUP, "getrandom"}, /* malloc's first use */
    /* Set-up: the kernel and the snapshot. */
    {POLICY_SETUP, "lseek"},
    {POLICY_SETUP, "pread64"},
    /* Set-up: threads, but no processes. */
    {POLICY_SETUP, "clone", {WITH(0, THREAD_FLAGS)}},
    {POLICY_SETUP, "rt_sigaction"},
    {POLICY_SETUP, "rt_sigprocmask"},
    {POLICY_SETUP, "set_robust_list"},
    {POLICY_SETUP, "rseq"},
    {POLICY_SETUP, "getpid"},
    {POLICY_SETUP, "gettid"},
    {POLICY_SETUP, "seccomp"}, /* each thread's narrower filter */
    /* Set-up: the pager. */
    {POLICY_SETUP, IOCTL(USERFAULTFD_IOC_NEW)},
    {POLICY_SETUP, IOCTL(UFFDIO_API)},
    {POLICY_SETUP, IOCTL(UFFDIO_REGISTER)},
    /* Set-up: the machine. */
    {POLICY_SETUP, IOCTL(KVM_CHECK_EXTENSION)},
    {POLICY_SETUP, IOCTL(KVM_GET_SUPPORTED_CPUID)},
    {POLICY_SETUP, IOCTL(KVM_GET_MSR_INDEX_LIST)},
    {POLICY_SETUP, IOCTL(KVM_GET_VCPU_MMAP_SIZE)},
    {POLICY_SETUP, IOCTL(KVM_GET_TSC_KHZ)},
    {POLICY_SETUP, IOCTL(KVM_CREATE_VM)},
    {POLICY_SETUP, IOCTL(KVM_ENABLE_CAP)},
    {POLICY_SETUP, IOCTL(KVM_SET_TSS_ADDR)},
    {POLICY_SETUP, IOCTL(KVM_IOEVENTFD)},
    {POLICY_SETUP, IOCTL(KVM_CREATE_IRQCHIP)},
    {POLICY_SETUP, IOCTL(KVM_CREATE_VCPU)},
    {POLICY_SETUP, IOCTL(KVM_SET_CPUID2)},
    {POLICY_SETUP, IOCTL(KVM_SET_TSC_KHZ)},
    {POLICY_SETUP, IOCTL(KVM_PRE_FAULT_MEMORY)},
};

const size_t policy_rule_count = sizeof(policy_rules) / sizeof(*policy_rules);
const int policy_refusal = 0;
