/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tells memtug exec what went through memtug, what did not, and why. Outside memtug exec these calls
 * do nothing, and without --summary a count costs one predictable branch. Any thread may call them.
 *
 * The texts are printed as they are. Those of counts are told apart by their addresses, so they must
 * be constants.
 */
#ifndef MPI_SUMMARY_H
#define MPI_SUMMARY_H

#include <stdbool.h>
#include <stddef.h>

#include "summary_wire.h"

/* Constant once the library is loaded. */
extern bool summary_counting __attribute__((visibility("hidden")));

/* Says that memtug has taken on @part: "messages", "collectives" or "windows". */
void summary_active(const char *part);

/* Says why memtug leaves all of @part to MPI. If no part is active, memtug exec prints the reason. */
void summary_declined(const char *part, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Sends the counts, and the bytes on each path. Call it just before the endpoint is closed. */
void summary_send(void);

void summary_count(enum summary_kind kind, const char *what, const char *detail, size_t bytes)
	__attribute__((cold));

/* Counts a call that memtug served, such as ("MPI_Bcast", "within the node"). @how may be "". */
static inline void summary_through(const char *what, const char *how, size_t bytes)
{
	if (__builtin_expect(summary_counting, 0))
		summary_count(SUMMARY_THROUGH, what, how, bytes);
}

/* Counts a call that was left to MPI, such as ("MPI_Bcast", "an intercommunicator"). */
static inline void summary_bypass(const char *what, const char *why, size_t bytes)
{
	if (__builtin_expect(summary_counting, 0))
		summary_count(SUMMARY_BYPASS, what, why, bytes);
}

#endif
