/*
 * Between libjiffy and the importer, which come from one build:
 *
 *   jiffy-import SOURCE FOLDER SIZE_LIMIT VOLUME_SIZE
 *
 * It works in FOLDER and leaves the two files below there. With a VOLUME_SIZE other than 0 it makes
 * a volume, which may have "" for a source. Its standard output is a sequenced-packet socket, and
 * each message a jiffy_error: with JIFFY_OK a step of its progress, or with no text its success.
 */
#pragma once

#define IMPORT_DISK "disk"   /* ext4 */
#define IMPORT_NOTES "notes" /* for an image's manifest; absent if there are none */
