/* Takes the options of jiffy run, and prints the variables that its command would get. */
#include <err.h>
#include <stdlib.h>

#include "sdk/cli/options/options.h"

int main(int count, char **arguments)
{
    static struct options options;
    jiffy_error error;
    if (count < 1 || !options_parse("run", OPTIONS_COMMAND, arguments + 1, &options, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    for (size_t i = 0; i < options.environment.count; i++)
        puts(options.environment.items[i]);
    return EXIT_SUCCESS;
}
