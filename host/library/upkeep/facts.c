/* What a bug report needs to say of the host. It names no machine, user or file of the user's. */
#include <dirent.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"
#include "common/text.h"
#include "host/library/system/host.h"

#define VALUE_MAX (16 << 10)
#define LISTED_LEAVES_MAX 256
#define LISTED_MSRS_MAX 1024

/* Each writes its value, or nothing if this host has none. */
struct fact {
    const char *name;
    void (*write)(FILE *value, const struct fact *fact);
    const char *path, *key;
};

/* The rest of the first line that starts with the key, if there is one, and else the first line. */
static void write_line(FILE *value, const struct fact *fact)
{
    char text[VALUE_MAX], *rest = text;
    const char *key = fact->key ? fact->key : "";
    io_read_text(AT_FDCWD, fact->path, text, sizeof(text));
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, key, strlen(key)) == 0) {
            line += strlen(key);
            fputs(line + strspn(line, " \t:="), value);
            return;
        }
    }
}

static void write_parameters(FILE *value, const struct fact *fact)
{
    struct dirent **entries = NULL;
    int count = scandir(fact->path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX], text[64];
        if (paths_format(path, NULL, "%s/%s", fact->path, entries[i]->d_name) &&
            io_read_text(AT_FDCWD, path, text, sizeof(text)))
            fprintf(value, "%s=%.*s ", entries[i]->d_name, (int)strcspn(text, "\n"), text);
        free(entries[i]);
    }
    free(entries);
}

static void write_versions(FILE *value, const struct fact *fact)
{
    (void)fact;
    fprintf(value, "%s, on glibc %s", jiffy_version(), gnu_get_libc_version());
}

static void write_caller(FILE *value, const struct fact *fact)
{
    (void)fact;
    fprintf(value, "%s, with %ld processors%s", geteuid() == 0 ? "root" : "an ordinary user",
            sysconf(_SC_NPROCESSORS_ONLN),
            secure_getenv("JIFFY_EMULATED") ? ", on the emulated host" : "");
}

static void write_state_disk(FILE *value, const struct fact *fact)
{
    char path[PATH_MAX];
    struct statfs disk;
    (void)fact;
    if (paths_state(path, "", NULL) && paths_make_folder(path, NULL) && statfs(path, &disk) == 0)
        fprintf(value, "file system %#lx, with %lu MiB free", disk.f_type,
                disk.f_bavail * (unsigned long)disk.f_bsize >> 20);
}

static bool ask_kvm(unsigned long request, void *answer)
{
    int kvm = host_open_kvm(NULL);
    bool answered = kvm >= 0 && ioctl(kvm, request, answer) == 0;
    io_close(&kvm);
    return answered;
}

/* With the next, enough to replay this host in tests/unit/processors.c. */
static void write_cpuid(FILE *value, const struct fact *fact)
{
    struct {
        uint32_t count, padding;
        struct kvm_cpuid_entry2 entries[LISTED_LEAVES_MAX];
    } offered = {LISTED_LEAVES_MAX};
    (void)fact;
    uint32_t count = ask_kvm(KVM_GET_SUPPORTED_CPUID, &offered) ? offered.count : 0;
    for (const struct kvm_cpuid_entry2 *leaf = offered.entries; count-- > 0; leaf++)
        if (leaf->eax || leaf->ebx || leaf->ecx || leaf->edx)
            fprintf(value, "%x.%x=%x,%x,%x,%x ", leaf->function, leaf->index, leaf->eax, leaf->ebx,
                    leaf->ecx, leaf->edx);
}

static void write_msrs(FILE *value, const struct fact *fact)
{
    struct {
        uint32_t count, indexes[LISTED_MSRS_MAX];
    } list = {LISTED_MSRS_MAX};
    (void)fact;
    uint32_t count = ask_kvm(KVM_GET_MSR_INDEX_LIST, &list) ? list.count : 0;
    for (uint32_t i = 0; i < count; i++)
        fprintf(value, "%x ", list.indexes[i]);
}

static const struct fact facts[] = {
    {"jiffy", write_versions},
    {"system", write_line, "/etc/os-release", "PRETTY_NAME"},
    {"kernel", write_line, "/proc/sys/kernel/osrelease"},
    {"processor", write_line, "/proc/cpuinfo", "model name"},
    {"microcode", write_line, "/proc/cpuinfo", "microcode"},
    {"processor_flags", write_line, "/proc/cpuinfo", "flags"},
    {"clock", write_line, "/sys/devices/system/clocksource/clocksource0/current_clocksource"},
    {"memory", write_line, "/proc/meminfo", "MemTotal"},
    {"huge_pages", write_line, "/sys/kernel/mm/transparent_hugepage/enabled"},
    {"state_disk", write_state_disk},
    {"caller", write_caller},
    {"capabilities", write_line, "/proc/self/status", "CapEff"},
    {"seccomp_filters", write_line, "/proc/self/status", "Seccomp_filters"},
    {"security_label", write_line, "/proc/self/attr/current"},
    {"max_user_namespaces", write_line, "/proc/sys/user/max_user_namespaces"},
    {"unprivileged_userns_clone", write_line, "/proc/sys/kernel/unprivileged_userns_clone"},
    {"apparmor_restrict_unprivileged_userns", write_line,
     "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"},
    {"io_uring_disabled", write_line, "/proc/sys/kernel/io_uring_disabled"},
    {"kvm", write_parameters, "/sys/module/kvm/parameters"},
    {"kvm_intel", write_parameters, "/sys/module/kvm_intel/parameters"},
    {"kvm_amd", write_parameters, "/sys/module/kvm_amd/parameters"},
    {"kvm_cpuid", write_cpuid},
    {"kvm_msrs", write_msrs},
};

void jiffy_host_facts(void (*report)(void *context, const char *name, const char *value),
                      void *context)
{
    for (const struct fact *fact = facts; fact < facts + sizeof(facts) / sizeof(*facts); fact++) {
        char raw[VALUE_MAX] = "", line[VALUE_MAX];
        FILE *value = fmemopen(raw, sizeof(raw) - 1, "w");
        if (!value)
            continue;
        fact->write(value, fact);
        fclose(value);
        size_t size = strlen(raw);
        while (size > 0 && raw[size - 1] == ' ')
            size--;
        text_escape(line, sizeof(line), raw, size);
        if (size > 0)
            report(context, fact->name, line);
    }
}
