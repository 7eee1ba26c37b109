/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes the loaded module look like that of release 1 to this process, by standing in for ioctl().
 * What release 1 did not know is refused as it would have been, and the rest is passed on.
 * Commands that go through io_uring are not seen.
 */
#ifndef FROZEN_MODULE1_H
#define FROZEN_MODULE1_H

void module1_start(void);

/* How many copies, and how many mappings, it has made. */
unsigned int module1_copies(void);
unsigned int module1_mappings(void);

#endif
