/* Follows what changes on the host. */
#pragma once

/* Asks for the news, and has the kernel drop what it outdates. */
void news_fetch(void);
