/* The few requests that jiffy-emulate makes of QEMU, in its machine protocol. */
#pragma once

#include <stdbool.h>

/* Each is false if QEMU refuses or has ended. This one comes first. */
bool qmp_greet(int socket);

/* Stops the machine and writes its state to `file`. */
bool qmp_save(int socket, int file);

/* Waits until QEMU has loaded the state that it was started with. */
bool qmp_await_loaded(int socket);

bool qmp_resume(int socket);

/* A command of the human monitor, without quotes. True if QEMU has nothing to say to it. */
bool qmp_tell(int socket, const char *command);
