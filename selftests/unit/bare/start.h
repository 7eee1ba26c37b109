/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BARE_START_H
#define BARE_START_H

/* boot.S calls this once the CPU is in long mode. */
void start(void);

#endif
