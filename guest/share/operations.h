/* The relay's answers to the guest's kernel. Each of these fills in its share of them. */
#pragma once

#include <fuse_lowlevel.h>

/* browsing.c: finding, examining and listing files. */
void browsing_offer(struct fuse_lowlevel_ops *operations);

/* contents.c: opening, reading and writing them. */
void contents_offer(struct fuse_lowlevel_ops *operations);

/* names.c: making, moving and removing them. */
void names_offer(struct fuse_lowlevel_ops *operations);
