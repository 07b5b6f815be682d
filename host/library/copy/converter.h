/* Has a jailed helper take or make the tree of a copy, so that its entries are read in a jail. */
#pragma once

#include "common/wire/files/tar.h"
#include "host/library/copy/transfer.h"

/* With jiffy-receive, for a stream whose context is a transfer. */
tree_filler converter_fill_folder;

/* With jiffy-tar. */
bool converter_pack(struct transfer *transfer, const struct tar_start *start, int output);
bool converter_extract(struct transfer *transfer, int input);
