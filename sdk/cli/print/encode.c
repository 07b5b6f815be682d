/* Shows what a guest has written, on a terminal or in JSON. Reads guest-controlled bytes. */
#include "sdk/cli/print/encode.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"
#include "sdk/cli/print/output.h"

#define REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

void encode_log(const char *bytes, size_t size)
{
    if (!isatty(STDOUT_FILENO)) {
        fwrite(bytes, 1, size, stdout);
        return;
    }
    for (size_t i = 0, length; i < size; i += length) {
        char shown[32];
        length = text_character(bytes + i, size - i);
        length += length == 0;
        text_escape(shown, sizeof(shown), bytes + i, length);
        if (bytes[i] == '\n' || bytes[i] == '\t')
            putchar(bytes[i]);
        else if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n')
            fputs(shown, stdout);
    }
}

/* RFC 4648, section 4. */
static json_t *encode_base64(const unsigned char *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = output_need(malloc(size / 3 * 4 + 4));
    size_t length = 0;
    for (size_t i = 0; i < size; i += 3) {
        size_t count = size - i < 3 ? size - i : 3;
        uint32_t group = 0;
        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)bytes[i + j] << (16 - 8 * j);
        for (size_t j = 0; j < 4; j++)
            text[length++] = (char)(j <= count ? digits[group >> (18 - 6 * j) & 63] : '=');
    }
    json_t *string = json_stringn_nocheck(text, length);
    free(text);
    return output_need(string);
}

json_t *encode_text(const char *bytes, size_t size)
{
    char *text = output_need(malloc(size * strlen(REPLACEMENT) + 1)), *end = text;
    for (size_t i = 0; i < size;) {
        size_t length = text_character(bytes + i, size - i);
        end = length ? mempcpy(end, bytes + i, length) : stpcpy(end, REPLACEMENT);
        i += length ? length : 1;
    }
    json_t *string = json_stringn(text, (size_t)(end - text));
    free(text);
    return output_need(string);
}

void encode_json(json_t *object, const char *name, const char *bytes, size_t size)
{
    json_t *text = json_stringn(size ? bytes : "", size);
    json_object_set_new(object, name, text ? text : encode_text(bytes, size));
    if (!text) {
        char exact[32];
        snprintf(exact, sizeof(exact), "%s_base64", name);
        json_object_set_new(object, exact, encode_base64((const unsigned char *)bytes, size));
    }
}
