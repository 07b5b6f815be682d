/* A number with a unit, as users type it. */
#include "common/quantity.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define QUANTITY_MAX 0x1p63

static bool is_among(const char *word, const char *names)
{
    for (size_t length;; names += length + 1) {
        length = strcspn(names, " ");
        if (length == strlen(word) && strncasecmp(word, names, length) == 0)
            return true;
        if (!names[length])
            return false;
    }
}

/* Returns what follows it. strtod would go by the caller's locale. */
static const char *take_number(const char *text, long double *number)
{
    long double scale = 1;
    for (*number = 0; isdigit((unsigned char)*text); text++)
        *number = 10 * *number + (*text - '0');
    if (text[0] == '.' && isdigit((unsigned char)text[1]))
        for (text++; isdigit((unsigned char)*text); text++)
            *number += (*text - '0') / (scale *= 10);
    return text;
}

bool quantity_parse(const char *text, const struct quantity_unit *units, uint64_t *quantity)
{
    long double number;
    const char *unit = take_number(text, &number);
    if (unit == text)
        return false;
    unit += *unit == ' ';
    for (; units->names; units++) {
        long double value = number * units->factor;
        if (is_among(unit, units->names) && value < QUANTITY_MAX) {
            *quantity = (uint64_t)(value + 0.5);
            *quantity += *quantity == 0 && value > 0;
            return true;
        }
    }
    return false;
}
