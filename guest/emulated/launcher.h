/* Runs a command as the caller of jiffy-emulate would have. */
#pragma once

/* Returns only if it fails, with the exit status. */
int launcher_run(char **arguments);
