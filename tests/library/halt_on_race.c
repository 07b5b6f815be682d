/* A keeper has no environment and no standard error, so a race must end it to be seen. */

const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "halt_on_error=1";
}
