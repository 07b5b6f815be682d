/* The notes of an image or a snapshot that comes from elsewhere. */
#pragma once

#include "common/buffer.h"

/* Appends those that say nothing about this host. False if memory runs out. */
bool foreign_notes_take(struct buffer *kept, const char *notes, size_t size);
