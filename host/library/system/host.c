/* What this host offers: KVM, userfaultfd and random bits. */
#include "host/library/system/host.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/system/confinement.h"
#include "snapshot/checksum.h"

#define EMULATE "use the emulated host (jiffy emulate)"
#define CPUID_VMX (1u << 5) /* leaf 1, ECX */
#define CPUID_SVM (1u << 2) /* leaf 0x80000001, ECX */

static void explain_closed_kvm(int error_number, jiffy_error *error)
{
    bool is_missing = error_number == ENOENT || error_number == ENODEV || error_number == ENXIO;
    const char *problem = is_missing ? "this host has no /dev/kvm" : "you may not open /dev/kvm";
    const char *cure = "turn on virtualization for it";
    if (!is_missing && !host_check_virtualization(error)) /* no permission would help */
        return;
    if (error_number == EACCES)
        cure = confinement_in_container()
                   ? "start the container with --group-add \"$(stat -c %g /dev/kvm)\", or in "
                     "rootless Podman with --group-add keep-groups"
                   : "join its group (sudo usermod -aG kvm $USER, and log in again)";
    else if (confinement_in_container() && host_check_virtualization(NULL))
        cure = "start the container with --device /dev/kvm";
    else if (error_number == EPERM)
        cure = "allow that device in this process's cgroup (for a service, DeviceAllow=/dev/kvm)";
    error_set(error, JIFFY_ERROR_NO_KVM, "%s; %s, or " EMULATE, problem, cure);
}

int host_open_kvm(jiffy_error *error)
{
    int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (fd >= 0 && ioctl(fd, KVM_GET_API_VERSION, 0) == KVM_API_VERSION)
        return fd;
    if (fd >= 0) {
        close(fd);
        error_set(error, JIFFY_ERROR_NO_KVM, "/dev/kvm is not KVM; mend it, or " EMULATE);
    } else if (errno == ENOENT || errno == ENODEV || errno == ENXIO || errno == EACCES ||
               errno == EPERM) {
        explain_closed_kvm(errno, error);
    } else {
        error_system(error, "cannot open /dev/kvm");
    }
    return -1;
}

int host_open_userfaultfd(jiffy_error *error)
{
    int fd = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        error_set(error, JIFFY_ERROR_HOST, "cannot open /dev/userfaultfd: %m; %s",
                  errno == ENOENT ? "it needs Linux 6.1, so use the restore mode mmap"
                                  : "use the restore mode mmap, or run: " HOST_USERFAULTFD_RULE);
    return fd;
}

static bool has_virtualization;
static uint64_t processor_key;

/* Once only: where the host is itself a VM, each CPUID is an exit. */
static void examine_processor(void)
{
    uint32_t basic[4] = {0}, structured[4] = {0}, extended[4] = {0};
    __cpuid(1, basic[0], basic[1], basic[2], basic[3]);
    __cpuid_count(7, 0, structured[0], structured[1], structured[2], structured[3]);
    __cpuid(0x80000001, extended[0], extended[1], extended[2], extended[3]);
    has_virtualization = (basic[2] & CPUID_VMX) || (extended[2] & CPUID_SVM);

    /* In counted time, the emulated processor keeps time at another rate. */
    const char *emulated = secure_getenv("JIFFY_EMULATED");
    uint32_t facts[] = {basic[0],      basic[2],      basic[3],    structured[1],
                        structured[2], structured[3], extended[2], extended[3]};
    processor_key = checksum_of(facts, sizeof(facts), emulated && strcmp(emulated, "counted") == 0);
}

static pthread_once_t examined = PTHREAD_ONCE_INIT;

bool host_check_virtualization(jiffy_error *error)
{
    pthread_once(&examined, examine_processor);
    return has_virtualization ||
           error_set(error, JIFFY_ERROR_NO_KVM,
                     "this host's processor offers neither VT-x nor AMD-V, so KVM cannot run Linux "
                     "here; turn on virtualization for it, or " EMULATE);
}

static bool lacks_nested_paging;

static void examine_paging(void)
{
    static const char *const switches[] = {"/sys/module/kvm_intel/parameters/ept",
                                           "/sys/module/kvm_amd/parameters/npt"};
    for (size_t i = 0; i < sizeof(switches) / sizeof(*switches); i++) {
        char value[4];
        io_read_text(AT_FDCWD, switches[i], value, sizeof(value));
        lacks_nested_paging |= *value == 'N' || *value == '0';
    }
}

bool host_has_nested_paging(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_paging);
    return !lacks_nested_paging;
}

uint64_t host_processor_key(void)
{
    pthread_once(&examined, examine_processor);
    return processor_key;
}

bool host_random(void *bytes, size_t size, jiffy_error *error)
{
    return TEMP_FAILURE_RETRY(getrandom(bytes, size, 0)) == (ssize_t)size ||
           error_system(error, "cannot draw random bits");
}
