/* Chooses among the images of a bundle, as in the OCI image specification's image-index.md. */
#include "host/helpers/import/choice.h"

#include <stdio.h>
#include <string.h>

#include "host/helpers/report.h"

#define NESTING_MAX 4
#define REFERENCE "org.opencontainers.image.ref.name"

struct choice {
    const char *tag;
    bool is_exact;
    char tags[400]; /* those that were on offer */
};

static bool is(const json_t *platform, const char *field, const char *wanted)
{
    const char *value = bundle_text(platform, field);
    return !value || !*value || strcmp(value, wanted) == 0;
}

static bool fits(const json_t *platform)
{
    return is(platform, "os", "linux") && is(platform, "architecture", "amd64");
}

void choice_check_platform(const json_t *platform)
{
    const char *os = bundle_text(platform, "os"),
               *processor = bundle_text(platform, "architecture");
    if (!fits(platform))
        report_failure(JIFFY_ERROR_INCOMPATIBLE,
                       "it is for %.40s/%.40s; get it with --platform linux/amd64", os ? os : "",
                       processor ? processor : "");
}

/* "docker.io/library/python:3" also answers to "python:3" and to "3", unless one is named so. */
static bool answers(const struct choice *choice, const char *name)
{
    size_t length = choice->tag ? strlen(choice->tag) : 0;
    const char *end = name && length <= strlen(name) ? name + strlen(name) - length : NULL;
    return choice->tag && end && strcmp(end, choice->tag) == 0 &&
           (end == name || (!choice->is_exact && strchr("/:", end[-1])));
}

static bool offer(struct choice *choice, const char *name)
{
    size_t used = strlen(choice->tags);
    if (name)
        snprintf(choice->tags + used, sizeof(choice->tags) - used, " %s", name);
    return answers(choice, name);
}

static const char *annotation(const json_t *descriptor, const char *name)
{
    return bundle_text(json_object_get(descriptor, "annotations"), name);
}

static _Noreturn void refuse(const struct choice *choice, bool is_ambiguous)
{
    if (is_ambiguous)
        report_failure(JIFFY_ERROR_INVALID,
                       "it holds several images; add :TAG to its path, from:%s", choice->tags);
    if (choice->tag)
        report_failure(JIFFY_ERROR_NOT_FOUND, "it has no image with that tag; it has:%s",
                       *choice->tags ? choice->tags : " no tags");
    report_failure(JIFFY_ERROR_INVALID, "it holds no image");
}

static const char *digest_of(const json_t *descriptor)
{
    const char *digest = bundle_text(descriptor, "digest");
    return digest ? digest : "";
}

static json_t *choose_descriptor(json_t *descriptors, const char *tag)
{
    struct choice choice = {tag};
    for (size_t i = 0; i < json_array_size(descriptors); i++)
        choice.is_exact |= answers(&(struct choice){tag, true},
                                   annotation(json_array_get(descriptors, i), REFERENCE));
    json_t *chosen = NULL, *foreign = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        json_t *each = json_array_get(descriptors, i);
        json_t *platform = json_object_get(each, "platform");
        const char *name = annotation(each, "io.containerd.image.name");
        name = name ? name : annotation(each, REFERENCE);
        if (annotation(each, "io.containerd.manifest.subject") || /* a signature of another */
            (!offer(&choice, name) && tag && !answers(&choice, annotation(each, REFERENCE))))
            continue;
        if (!fits(platform)) {
            foreign = foreign ? foreign : platform;
            continue;
        }
        /*
         * Nameless ones with a platform are variants of one image, and the plainest runs anywhere.
         */
        is_ambiguous |=
            chosen && (name || !platform) && strcmp(digest_of(chosen), digest_of(each)) != 0;
        if (!chosen || !is(json_object_get(chosen, "platform"), "variant", "v1"))
            chosen = each;
    }
    if (!chosen && foreign)
        choice_check_platform(foreign);
    if (!chosen || is_ambiguous)
        refuse(&choice, is_ambiguous);
    return chosen;
}

json_t *choice_of_manifest(const struct bundle *bundle, json_t *document, const char *tag)
{
    for (int depth = 0; depth < NESTING_MAX; depth++) {
        json_t *chosen =
            choose_descriptor(json_object_get(document, "manifests"), depth ? NULL : tag);
        json_t *next =
            bundle_parse(bundle, bundle_open_blob(bundle, chosen, "its manifest"), "its manifest");
        json_decref(document);
        document = next;
        if (!json_object_get(document, "manifests"))
            return document;
    }
    report_failure(JIFFY_ERROR_INVALID, "its indexes are nested more than %d deep", NESTING_MAX);
}

json_t *choice_of_saved(json_t *images, const char *tag)
{
    struct choice choice = {tag};
    json_t *chosen = NULL;
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(images); i++) {
        json_t *names = json_object_get(json_array_get(images, i), "RepoTags");
        bool matches = !tag;
        for (size_t j = 0; j < json_array_size(names); j++)
            matches |= offer(&choice, json_string_value(json_array_get(names, j)));
        count += matches;
        chosen = matches ? json_array_get(images, i) : chosen;
    }
    if (count != 1)
        refuse(&choice, count > 1);
    return chosen;
}
