/* Turns a container image, a tar file or a folder into an ext4 file system. */
#pragma once

#include "common/wire/import.h"

/* Works in the current folder, and leaves IMPORT_DISK and IMPORT_NOTES there. */
void convert(const struct import_start *start, int archive);
