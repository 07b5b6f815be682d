/* Serves a Firecracker VM's memory through userfaultfd, which Firecracker leaves to its user. */
#pragma once

/* Accepts one VM on the listener, and returns when that has gone. */
void page_server_run(int listener, const char *memory_file);
