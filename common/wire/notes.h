/* The notes in a manifest: NAME=VALUE strings, which a snapshot takes over from its image. */
#pragma once

/* A container image's settings. Those that are lists have a note for each item. */
#define NOTE_ENVIRONMENT "env="
#define NOTE_FOLDER "workdir="
#define NOTE_USER "user="
#define NOTE_ENTRYPOINT "entrypoint="
#define NOTE_COMMAND "cmd="
#define NOTE_SETTINGS_SIZE_MAX (512 << 10) /* of them all */

#define NOTE_IMAGE "image="   /* the name of the one that a snapshot was booted from */
#define NOTE_VOLUME "volume=" /* STAMP:NAME:PATH:ro, for each that a checkpoint has mounted */
#define NOTES_SIZE_MAX (1 << 20)

/* The same in an imported checkpoint, whose clones get the volume only if they ask for it. */
#define NOTE_WANTED_VOLUME "wanted_volume="

#define NOTE_SHARE "share=" /* SLOT:MODE:PLACE, for each folder of the host that it has mounted */
#define NOTE_SHARE_SOURCE "share_source=" /* SLOT:UNGUARDED:PATH; never of a writable one */

/* Only in a cached snapshot. */
#define NOTE_KERNEL "kernel="       /* its path, unless it is the installed one */
#define NOTE_PROCESSOR "processor=" /* a key of the host's kind of processor */
