/* Loads the kernel modules that an initial RAM disk brought along. */
#pragma once

/* Loads each file in /modules, in the order of their names, and deletes it to free its memory. */
void modules_load(void);
