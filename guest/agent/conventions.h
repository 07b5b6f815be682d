/* What programs expect of a system, because udev or a container's runtime provides it. */
#pragma once

/* Once /dev and /proc are mounted. A guest still works without any of it. */
void conventions_apply(void);
