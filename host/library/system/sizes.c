/* Sizes and rates, as users type them. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/quantity.h"
#include "sdk/include/jiffy.h"

/* As in Docker, every unit is a power of 1024. */
uint64_t jiffy_parse_size(const char *text)
{
    static const struct quantity_unit units[] = {
        {" b", 1},
        {"k kb kib", 0x1p10},
        {"m mb mib", 0x1p20},
        {"g gb gib", 0x1p30},
        {"t tb tib", 0x1p40},
        {0},
    };
    uint64_t size;
    return quantity_parse(text, units, &size) ? size : 0;
}

/* Bits go by powers of 1000. */
uint64_t jiffy_parse_rate(const char *text)
{
    static const struct quantity_unit units[] = {
        {"kbit kbps", 1e3 / 8}, {"mbit mbps", 1e6 / 8}, {"gbit gbps", 1e9 / 8}, {0}};
    char amount[64];
    uint64_t rate;
    size_t length = strcspn(text, "/");
    if (length >= sizeof(amount) || (text[length] && strcasecmp(text + length, "/s") != 0))
        return 0;
    snprintf(amount, sizeof(amount), "%.*s", (int)length, text);
    return quantity_parse(amount, units, &rate) ? rate : jiffy_parse_size(amount);
}
