/* Lays entries over each other, as in the OCI image specification's layer.md. */
#include "host/helpers/import/tree.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "host/helpers/import/catalog.h"
#include "host/helpers/report.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define AUFS_PRIVATE ".wh..wh."
#define LINKS_FOLLOWED_MAX 40 /* as in Linux */
#define NOWHERE (-1)

struct walk {
    const struct tree *tree;
    const char *entry; /* for messages */
    bool creates;      /* missing folders, and marks all that it passes as part of this layer */
    unsigned links_followed;
};

/* A path, split ahead of its last name. That is empty for the root. */
struct place {
    char folders[PATH_MAX];
    const char *name;
};

static _Noreturn void refuse(const char *entry, const char *problem)
{
    report_failure(JIFFY_ERROR_INVALID, "its entry '%.200s' %s", entry, problem);
}

static int64_t add_folder(int64_t parent)
{
    return spool_add_node(&(struct node){S_IFDIR | 0755, .parent = parent});
}

struct tree tree_create(void)
{
    return (struct tree){add_folder(NOWHERE)};
}

/* In an entry's own path, ".." takes back the name before it, whether that is a link or not. */
static void split(const char *entry, const char *path, struct place *place)
{
    if (strlen(path) + 2 >= sizeof(place->folders))
        refuse(entry, "has too long a path");
    char *end = place->folders;
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", length) == 0) {
            if (!(end = memrchr(place->folders, '/', (size_t)(end - place->folders))))
                refuse(entry, "leads out of the image");
        } else if (length > 1 || (length == 1 && *path != '.')) {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
    }
    *end = '\0';
    char *last = strrchr(place->folders, '/');
    place->name = last ? last + 1 : end;
    if (last)
        *last = '\0';
}

static void set_name(const struct walk *walk, int64_t folder, const char *name, int64_t node)
{
    if (strlen(name) > NAME_MAX)
        refuse(walk->entry, "has too long a name");
    catalog_set(folder, name, (struct catalog_name){node, walk->tree->layer});
}

static int64_t resolve(struct walk *walk, int64_t at, char *path);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than LINKS_FOLLOWED_MAX */
static int64_t descend(struct walk *walk, int64_t folder, const char *name)
{
    struct catalog_name found = {NOWHERE};
    if (!catalog_find(folder, name, &found) && walk->creates)
        set_name(walk, folder, name, found.node = add_folder(folder));
    if (found.node == NOWHERE)
        return NOWHERE;
    struct node node = spool_node(found.node);
    if (S_ISDIR(node.mode) && walk->creates && found.layer != walk->tree->layer)
        set_name(walk, folder, name, found.node);
    if (!S_ISLNK(node.mode))
        return found.node;
    if (++walk->links_followed > LINKS_FOLLOWED_MAX)
        return NOWHERE;
    char *target = spool_load(node.contents);
    int64_t reached = resolve(walk, *target == '/' ? walk->tree->root : folder, target);
    free(target);
    return reached;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t resolve(struct walk *walk, int64_t at, char *path)
{
    for (const char *name; at != NOWHERE && (name = strsep(&path, "/"));) {
        if (!*name || strcmp(name, ".") == 0)
            continue;
        struct node folder = spool_node(at);
        if (!S_ISDIR(folder.mode))
            return NOWHERE;
        if (strcmp(name, "..") != 0)
            at = descend(walk, at, name);
        else if (folder.parent != NOWHERE)
            at = folder.parent;
    }
    return at;
}

static int64_t find_folder(struct walk *walk, struct place *place)
{
    int64_t folder = resolve(walk, walk->tree->root, place->folders);
    if (folder != NOWHERE && S_ISDIR(spool_node(folder).mode))
        return folder;
    if (walk->creates)
        refuse(walk->entry, "lies below something that is not a folder");
    return NOWHERE;
}

int64_t tree_add(const struct tree *tree, const char *path, struct node node)
{
    struct walk walk = {tree, path, .creates = true};
    struct place place;
    split(path, path, &place);
    if (!*place.name && !S_ISDIR(node.mode))
        refuse(path, "would replace the root folder");

    struct catalog_name present = {tree->root};
    node.parent = *place.name ? find_folder(&walk, &place) : NOWHERE;
    if (!*place.name || (S_ISDIR(node.mode) && catalog_find(node.parent, place.name, &present) &&
                         S_ISDIR(spool_node(present.node).mode)))
        spool_replace_node(present.node, &node);
    else
        present.node = spool_add_node(&node);
    if (*place.name)
        set_name(&walk, node.parent, place.name, present.node);
    return present.node;
}

void tree_link_node(const struct tree *tree, const char *path, int64_t node)
{
    struct walk walk = {tree, path, .creates = true};
    struct place place;
    split(path, path, &place);
    if (!*place.name || S_ISDIR(spool_node(node).mode))
        refuse(path, "is a hard link of a folder");
    spool_charge(SPOOL_BLOCK_SIZE);
    set_name(&walk, find_folder(&walk, &place), place.name, node);
}

void tree_link(const struct tree *tree, const char *path, const char *target)
{
    struct walk walk = {tree, path};
    struct place place;
    struct catalog_name found;
    split(path, target, &place);
    if (!catalog_find(find_folder(&walk, &place), place.name, &found))
        refuse(path, "is a hard link of a file that the image does not have");
    tree_link_node(tree, path, found.node);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A whiteout hides only what earlier layers hold, wherever it stands in its own. */
bool tree_apply_whiteout(const struct tree *tree, const char *path)
{
    struct walk walk = {tree, path,
                        .links_followed = LINKS_FOLLOWED_MAX}; /* none, as in overlayfs */
    struct place place;
    split(path, path, &place);
    bool is_private = strstr(place.folders, "/" AUFS_PRIVATE);
    if (tree->layer == 0 || is_private || !starts_with(place.name, WHITEOUT))
        return tree->layer > 0 && is_private;

    spool_charge(SPOOL_BLOCK_SIZE);
    int64_t folder = find_folder(&walk, &place);
    const char *hidden = place.name + strlen(WHITEOUT);
    struct catalog_name found;
    if (folder == NOWHERE)
        return true;
    if (strcmp(place.name, OPAQUE) == 0)
        catalog_remove_earlier(folder, tree->layer);
    else if (catalog_find(folder, hidden, &found) && found.layer == tree->layer)
        catalog_remove_earlier(found.node, tree->layer);
    else
        catalog_remove(folder, hidden);
    return true;
}

bool tree_find(const struct tree *tree, const char *path, struct node *node)
{
    char *copy = report_need(strdup(path));
    int64_t found = resolve(&(struct walk){tree, path}, tree->root, copy);
    free(copy);
    if (found != NOWHERE)
        *node = spool_node(found);
    return found != NOWHERE;
}
