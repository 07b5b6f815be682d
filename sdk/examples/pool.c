/* Runs each argument as a shell command, in a virtual machine of its own. */
#include <jiffy.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    jiffy_error error;
    jiffy_snapshot *snapshot = jiffy_snapshot_of_image(NULL, &error);
    jiffy_pool *pool = snapshot ? jiffy_pool_open(snapshot, NULL, &error) : NULL;
    bool ok = pool != NULL;
    for (int i = 1; ok && i < argc; i++) {
        const char *arguments[] = {"sh", "-c", argv[i], NULL};
        jiffy_command command = JIFFY_OPTIONS(jiffy_command, .arguments = arguments);
        jiffy_result *result = jiffy_pool_run(pool, &command, &error);
        if ((ok = result != NULL))
            printf("%s%s[exit %d]\n", result->output, result->errors, result->exit_code);
        jiffy_result_free(result);
    }
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    jiffy_pool_close(pool);
    jiffy_snapshot_close(snapshot);
    return ok ? 0 : 1;
}
