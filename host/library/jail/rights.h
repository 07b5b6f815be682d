/* The rights of a jailed program over the files in its folder. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * It keeps the caller's user id, so that what it creates is the caller's. If the caller may also
 * write to other users' files, as root may, this lets the program do so. Returns the capabilities
 * that it is to keep for that.
 */
uint32_t rights_share(pid_t program, uint32_t without);
