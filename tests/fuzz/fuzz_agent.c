/* The agent's frames and listings, as libjiffy reads them. The first byte chooses the call. */
#include <string.h>

#include "tests/fuzz/canned.h"

#define OUTPUT_LIMIT 100

static bool run(jiffy_sandbox *sandbox, uint64_t quota, jiffy_error *error)
{
    jiffy_command command =
        JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("cat"), .input = "input",
                      .input_size = 5, .output_limit = OUTPUT_LIMIT, .output_quota = quota);
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, error);
    if (!result)
        return false;
    EXPECT(result->exit_code >= 0 && result->exit_code <= UINT8_MAX);
    EXPECT(result->output_size <= OUTPUT_LIMIT && result->output[result->output_size] == '\0');
    EXPECT(result->errors_size <= OUTPUT_LIMIT && result->errors[result->errors_size] == '\0');
    EXPECT(quota == 0 || result->output_size + result->errors_size <= quota);
    jiffy_result_free(result);
    return true;
}

static void *list(jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_file_info **files = jiffy_file_list(sandbox, "/", error);
    for (size_t i = 0; files && files[i]; i++) {
        const char *name = files[i]->name;
        EXPECT(*name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
        EXPECT(i == 0 || strcmp(files[i - 1]->name, name) <= 0);
    }
    return files;
}

void fuzz_one(void)
{
    jiffy_error error = {0};
    unsigned choice = fuzz_below(10), call = choice / 2;
    jiffy_sandbox *sandbox = canned_sandbox(choice % 2);
    void *answer = call == 2   ? list(sandbox, &error)
                   : call == 3 ? (void *)jiffy_file_stat(sandbox, "/", &error)
                   : call == 4 ? jiffy_file_read(sandbox, "/", OUTPUT_LIMIT, NULL, &error)
                               : NULL;
    if (call < 2 ? !run(sandbox, call * OUTPUT_LIMIT / 2, &error) : !answer)
        fuzz_check_error(&error);
    jiffy_free(answer);
}
