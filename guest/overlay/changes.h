/* Finds what differs from the host's folder in an overlay. common/wire/agent.h has the operands. */
#pragma once

#include "common/wire/files/tree.h"

/* Both write to the stream's `move`, and leave out what it has `excluded`. */
bool changes_list(char **operands, struct tree_stream *stream);
bool changes_send(char **operands, struct tree_stream *stream);
