/*
 * Takes up the scattered pieces of the guest's free memory, so that what is allocated next lies
 * close together, in chunks of 2 MiB that hold nothing else. A clone maps a chunk that it only
 * reads as one huge page, and has to map each page of a chunk that it writes to.
 */
#pragma once

/* The kernel takes the pieces back as soon as memory runs short. */
void fragments_plug(void);
