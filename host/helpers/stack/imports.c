/* Whether the host's libslirp reaches its sockets through the functions that sockets.c replaces. */
#include "host/helpers/stack/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <slirp/libslirp.h>
#include <stdio.h>
#include <string.h>

#include "jailer/handshake.h"

/* A libslirp without one of these has found another way, which would go wrong in silence. */
static const char *const needed[] = {"socket", "connect", "accept", "recv", "shutdown", NULL};

/* And these would pass a stand-in by. */
static const char *const unknown[] = {"accept4", "recvmmsg", "socketpair", "syscall", NULL};

/* The loader has relocated the addresses in the dynamic section. */
static const void *find_table(const struct link_map *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)entry->d_un.d_ptr; /* NOLINT(performance-no-int-to-ptr) */
    return NULL;
}

/* Imports come first among the symbols. The second word of either hash table goes past the last. */
static bool imports(const struct link_map *library, const char *name)
{
    const ElfW(Sym) *symbols = find_table(library, DT_SYMTAB);
    const char *names = find_table(library, DT_STRTAB);
    const uint32_t *hashes = find_table(library, DT_GNU_HASH);
    hashes = hashes ? hashes : find_table(library, DT_HASH);
    for (uint32_t i = 0; hashes && i < hashes[1]; i++)
        if (symbols[i].st_shndx == SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return true;
    return false;
}

static void expect(const struct link_map *library, const char *const *names, bool is_imported)
{
    for (; *names; names++) {
        char action[96];
        snprintf(action, sizeof(action), "use this host's libslirp, which %s %s; use Jiffy's wheel",
                 is_imported ? "does not call" : "calls", *names);
        errno = ENOTSUP;
        handshake_need(imports(library, *names) == is_imported, action);
    }
}

void imports_check(void)
{
    Dl_info symbol;
    struct link_map *library = NULL;
    dladdr1((const void *)slirp_new, &symbol, (void **)&library, RTLD_DL_LINKMAP);
    errno = ENOENT;
    handshake_need(library != NULL, "find libslirp");
    if (library) {
        expect(library, needed, true);
        expect(library, unknown, false);
    }
}
