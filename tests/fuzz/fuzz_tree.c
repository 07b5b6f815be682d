/*
 * A tree that is copied out of a guest, twice, so that the second meets the first's files. Nothing
 * outside its folder may change, even without the jail that jiffy-receive has.
 */
#include <string.h>
#include <unistd.h>

#include "common/wire/files/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static bool take_input(void *context, void *bytes, size_t size)
{
    (void)context;
    bool has_enough = fuzz_left() >= size;
    fuzz_bytes(bytes, size);
    return has_enough;
}

static void receive(void)
{
    static const char *const sources[] = {"/top", "/top/."};
    static const char *const destinations[] = {"scratch/inside", "scratch/inside/new"};
    unsigned choice = fuzz_below(32);
    struct tree_rules rules = {1 << 20,
                               ACCESSPERMS,
                               (uid_t)-1,
                               (gid_t)-1,
                               .mirrors = choice & 4,
                               .takes_removals = choice & 8,
                               .guarding = choice & 16 ? TREE_SKIPS : TREE_WARNS,
                               .excluded = {"*.x"}};
    struct tree_stream stream = {take_input};
    tree_receive(&stream, sources[choice % 2], destinations[choice / 2 % 2], &rules, tree_fill);
    EXPECT(strlen(stream.failures.text) < sizeof(stream.failures.text));
}

void fuzz_one(void)
{
    scratch_begin();
    receive();
    receive();
    scratch_end();
}
