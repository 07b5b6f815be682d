/* One request of the guest's, on its way through the helper. */
#pragma once

#include "host/helpers/folders/place.h"

struct call {
    struct share_request request;
    char path[SHARE_PATH_SIZE], other[SHARE_PATH_SIZE];
    int fd;             /* of the request's handle, or -1 */
    struct place place; /* of its path, if it has no handle */
    struct share_reply reply;
    _Alignas(8) char data[SHARE_DATA_MAX]; /* the request's, and then the reply's */
};

/* Carries a request out, and sets errno if it fails. */
typedef bool call_function(struct call *call);
