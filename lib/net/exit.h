/* SPDX-License-Identifier: BSD-2-Clause */
/* What the layers above need of net/exit.c. */
#ifndef NET_EXIT_H
#define NET_EXIT_H

/* Has @hook run at exit before any net is disconnected, since it may have more to send. */
void net_exit_set_hook(void (*hook)(void));

#endif
