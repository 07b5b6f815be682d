/* The monitor's end of the protocol with libjiffy. */
#pragma once

#include "common/wire/control.h"

/* Either ends the process if the socket has closed or the message is wrong. */
void control_receive_start(struct control_start *start, int files[CONTROL_FILE_COUNT]);
int control_receive_request(struct control_request *request); /* returns its socket, or -1 */
