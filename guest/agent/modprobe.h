/* Loads further modules when the kernel asks for them: those that containers need, for one. */
#pragma once

/* While the initial RAM disk is still the root. */
void modprobe_keep(void);

/* Once /proc is mounted. From then on the kernel runs the agent's program as its modprobe. */
void modprobe_register(void);
int modprobe_main(int count, char **arguments);
