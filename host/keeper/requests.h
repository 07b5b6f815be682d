/* Serves the requests of common/wire/keeper.h. */
#pragma once

/* Serves one connection on a thread of its own, if it comes from this process's user. */
void requests_accept(int listener);
