/* Whether the host's libslirp reaches its sockets through the functions that sockets.c replaces. */
#pragma once

/* Before the jail. Ends the process, with the name of the function, if it does not. */
void imports_check(void);
