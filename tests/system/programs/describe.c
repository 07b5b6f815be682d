/*
 * Runs in guests that have nothing else, and beside them.
 *
 *   describe tree FOLDER    prints all that an image decides about each file below it
 *   describe ...            prints its own arguments, identity, folder and environment
 */
#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static void print_contents(const char *path)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    for (int byte; (byte = getc_unlocked(file)) != EOF;)
        hash = (hash ^ (unsigned)byte) * 0x100000001b3;
    fclose(file);
    printf("\tcontents=%llx", (unsigned long long)hash);
}

static void print_attributes(const char *path)
{
    char names[4096];
    unsigned char value[4096];
    ssize_t end = llistxattr(path, names, sizeof(names));
    for (const char *name = names; name < names + end; name += strlen(name) + 1) {
        printf("\t%s=", name);
        for (ssize_t i = 0, size = lgetxattr(path, name, value, sizeof(value)); i < size; i++)
            printf("%02x", value[i]);
    }
}

static int print_file(const char *path, const struct stat *file, int type, struct FTW *place)
{
    char target[PATH_MAX] = "";
    (void)type, (void)place;
    printf("%s\tinode=%lu\tmode=%o\towner=%u:%u\tlinks=%lu\tdevice=%lx\ttime=%ld.%ld", path,
           file->st_ino, file->st_mode, file->st_uid, file->st_gid, file->st_nlink, file->st_rdev,
           file->st_mtim.tv_sec, file->st_mtim.tv_nsec);
    if (S_ISREG(file->st_mode))
        print_contents(path);
    if (readlink(path, target, sizeof(target) - 1) > 0)
        printf("\ttarget=%s", target);
    print_attributes(path);
    putchar('\n');
    return 0;
}

int main(int count, char **arguments)
{
    if (count == 3 && strcmp(arguments[1], "tree") == 0)
        return chdir(arguments[2]) < 0 || nftw(".", print_file, 16, FTW_PHYS | FTW_MOUNT) != 0;

    char folder[PATH_MAX];
    printf("arguments=");
    for (int i = 1; i < count; i++)
        printf("[%s]", arguments[i]);
    printf("\nuser=%u:%u\nfolder=%s\n", getuid(), getgid(), getcwd(folder, sizeof(folder)));
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    return 0;
}
