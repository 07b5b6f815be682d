/* A host name. Reads guest-controlled bytes. */
#include "common/wire/name.h"

#include <string.h>

#define LABEL_MAX 63

bool name_take(char name[NAME_SIZE], const char *bytes, size_t size)
{
    size -= size > 0 && bytes[size - 1] == '.';
    if (size >= NAME_SIZE)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < size; i++) {
        name[i] = (char)(bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] - 'A' + 'a' : bytes[i]);
        if (name[i] == '.' && label > 0)
            label = 0;
        else if (!name[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-_", name[i]) ||
                 ++label > LABEL_MAX)
            return false;
    }
    name[size] = '\0';
    return label > 0;
}
