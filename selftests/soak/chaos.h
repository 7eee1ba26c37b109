/* SPDX-License-Identifier: GPL-2.0 */
/* The supervisor, which starts, stops and ends the ranks. A fault ends its process, and theirs. */
#ifndef SOAK_CHAOS_H
#define SOAK_CHAOS_H

/* The ranks run in @directory. */
void chaos_start(const char *directory);

/* Fills the slots, kills or stops a few ranks, and waits until the rest have recovered. */
void chaos_round(void);

/* Ends every rank, the survivor last and after its audit. */
void chaos_finish(void);

#endif
