/* Makes bytes from users and guests safe to show. Reads guest-controlled bytes. */
#include "common/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* RFC 3629, section 3. */
static size_t decode(const char *bytes, size_t size, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)bytes[0];
    *character = first;
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf7 || length > size)
        return 0;

    uint32_t value = first & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *character = value;
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < least[length] || value > 0x10ffff || surrogate ? 0 : length;
}

size_t text_character(const char *bytes, size_t size)
{
    uint32_t character;
    return decode(bytes, size, &character);
}

/* Control characters, line separators, and the marks that reorder the text around them. */
static bool is_unsafe(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

void text_escape(char *line, size_t capacity, const char *bytes, size_t size)
{
    size_t used = 0;
    for (size_t i = 0; i < size && used + sizeof("\\xNN") <= capacity;) {
        uint32_t character;
        size_t length = decode(bytes + i, size - i, &character);
        if (length == 0 || is_unsafe(character)) {
            used += (size_t)snprintf(line + used, capacity - used, "\\x%02x", (uint8_t)bytes[i++]);
        } else {
            memcpy(line + used, bytes + i, length);
            used += length;
            i += length;
        }
    }
    line[used] = '\0';
}
