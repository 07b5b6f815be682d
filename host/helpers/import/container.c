/* Unpacks a container image, as in the OCI image specification's manifest.md and config.md. */
#include "host/helpers/import/container.h"

#include <stdio.h>
#include <string.h>

#include "common/wire/notes.h"
#include "host/helpers/import/choice.h"
#include "host/helpers/import/digest.h"
#include "host/helpers/import/tar.h"
#include "host/helpers/report.h"

#define CONFIGURATION "its configuration"
#define LAYERS_MAX 1024
#define SHA256_DIGITS 64

static bool is_layout(const struct bundle *bundle)
{
    return bundle_has(bundle, "oci-layout") && bundle_has(bundle, "index.json");
}

/* A root folder may have a file of that name too. */
static json_t *list_saved(const struct bundle *bundle)
{
    if (!bundle_has(bundle, "manifest.json"))
        return NULL;
    json_t *images = bundle_try_parse(bundle, bundle_open(bundle, "manifest.json"));
    if (json_object_get(json_array_get(images, 0), "Layers"))
        return images;
    json_decref(images);
    return NULL;
}

bool container_is_in(const struct bundle *bundle)
{
    json_t *images = list_saved(bundle);
    json_decref(images);
    return images || is_layout(bundle);
}

/* Its digest is its name. */
static struct span open_saved_configuration(const struct bundle *bundle, const char *path)
{
    struct span span = bundle_open(bundle, path);
    char digest[sizeof("sha256:") + SHA256_DIGITS];
    const char *name = basename(path), *colon = strchr(name, ':');
    snprintf(digest, sizeof(digest), "sha256:%.*s", SHA256_DIGITS, colon ? colon + 1 : name);
    digest_check(span, digest, CONFIGURATION);
    return span;
}

static void add_note(struct buffer *notes, const char *name, const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text)
        report_failure(JIFFY_ERROR_DAMAGED, "a setting in its configuration is not text");
    if (strcmp(name, NOTE_ENVIRONMENT) == 0 && (*text == '=' || !strchr(text, '=')))
        return; /* sets nothing */
    report_unless(buffer_append(notes, name, strlen(name)) && buffer_append_string(notes, text),
                  "hold the image's settings");
    if (buffer_size(notes) > NOTE_SETTINGS_SIZE_MAX)
        report_failure(JIFFY_ERROR_LIMIT, "its ENV, ENTRYPOINT and CMD are longer than %d KiB",
                       NOTE_SETTINGS_SIZE_MAX >> 10);
}

static void note_settings(const json_t *settings, struct buffer *notes)
{
    static const char *const fields[][2] = {
        {"Env", NOTE_ENVIRONMENT},       {"WorkingDir", NOTE_FOLDER}, {"User", NOTE_USER},
        {"Entrypoint", NOTE_ENTRYPOINT}, {"Cmd", NOTE_COMMAND},
    };
    for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++) {
        const json_t *value = json_object_get(settings, fields[i][0]);
        const char *first = json_string_value(json_array_get(value, 0));
        if (json_array_size(value) == 1 && first && !*first) /* how a Dockerfile clears a list */
            continue;
        if (json_string_length(value) > 0)
            add_note(notes, fields[i][1], value);
        for (size_t j = 0; j < json_array_size(value); j++)
            add_note(notes, fields[i][1], json_array_get(value, j));
    }
}

/* Each of `layers` is a descriptor or a path. */
static struct tree unpack_layers(const struct bundle *bundle, json_t *layers, json_t *digests)
{
    size_t count = json_array_size(layers);
    if (count != json_array_size(digests))
        report_failure(JIFFY_ERROR_DAMAGED,
                       "it is no container image, or its configuration lists other layers");
    if (count > LAYERS_MAX)
        report_failure(JIFFY_ERROR_LIMIT, "it has more than %d layers", LAYERS_MAX);

    spool_reset_charges();
    struct tree tree = tree_create();
    for (size_t i = 0; i < count; i++) {
        char part[48];
        json_t *layer = json_array_get(layers, i);
        snprintf(part, sizeof(part), "layer %u of %u", ++tree.layer, (unsigned)count);
        struct span span = json_is_string(layer) && !bundle->is_folder
                               ? bundle_open(bundle, json_string_value(layer))
                               : bundle_open_blob(bundle, layer, part);
        report_step(span.size, "unpacking %s", part);
        tar_add_layer(&tree, span, json_string_value(json_array_get(digests, i)), part);
        bundle_release(bundle, span);
    }
    return tree;
}

struct tree container_unpack(const struct bundle *bundle, const char *tag, struct buffer *notes)
{
    json_t *document = list_saved(bundle), *index = NULL, *layers;
    struct span span;
    if (is_layout(bundle))
        index = bundle_parse(bundle, bundle_open(bundle, "index.json"), "its index");
    /* Docker 25 leaves the index empty for an image that has no tag. */
    if (!document || json_array_size(json_object_get(index, "manifests")) > 0) {
        json_decref(document);
        document = choice_of_manifest(bundle, index, tag);
        layers = json_object_get(document, "layers");
        span = bundle_open_blob(bundle, json_object_get(document, "config"), CONFIGURATION);
    } else {
        if (bundle->is_folder) /* whose files, with any names, the caller would not hand out */
            report_failure(JIFFY_ERROR_INVALID,
                           "docker save's tar file has been unpacked here; give that file");
        json_decref(index);
        json_t *image = choice_of_saved(document, tag);
        layers = json_object_get(image, "Layers");
        span = open_saved_configuration(bundle, bundle_text(image, "Config"));
    }

    json_t *configuration = bundle_parse(bundle, span, CONFIGURATION);
    choice_check_platform(configuration);
    note_settings(json_object_get(configuration, "config"), notes);
    struct tree tree = unpack_layers(
        bundle, layers, json_object_get(json_object_get(configuration, "rootfs"), "diff_ids"));
    json_decref(configuration);
    json_decref(document);
    return tree;
}
