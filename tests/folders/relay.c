/* The guest's relay, with this machine's kernel as its guest. Its input is a listening socket. */
#include "guest/share/relay.h"

#include <unistd.h>

int main(void)
{
    relay_serve(0, STDIN_FILENO, &(struct user){0});
}
