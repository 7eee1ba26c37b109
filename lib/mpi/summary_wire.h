/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What ranks tell memtug exec: datagrams to an abstract Unix socket, which leaves nothing to clean
 * up. Only ranks in its network namespace can reach it.
 */
#ifndef MPI_SUMMARY_WIRE_H
#define MPI_SUMMARY_WIRE_H

#include <stdint.h>

/* The names of the sockets, with a colon after each. There are several if the command is nested. */
#define SUMMARY_SOCKETS_VARIABLE "MEMTUG_EXEC_SOCKETS"
/* Set if calls are to be counted. */
#define SUMMARY_COUNT_VARIABLE "MEMTUG_EXEC_SUMMARY"

/* In the order in which they are printed. */
enum summary_kind {
	SUMMARY_ACTIVE, /* a part of memtug is in use */
	SUMMARY_DECLINED, /* a part is not, with the reason */
	SUMMARY_THROUGH, /* calls that memtug served */
	SUMMARY_PATH, /* the bytes that took one of memtug's paths */
	SUMMARY_BYPASS, /* calls that were left to MPI, with the reason */
	SUMMARY_KINDS,
};

/* One datagram. */
struct summary_record {
	uint32_t kind;
	uint32_t job_size; /* 0 if unknown */
	uint64_t calls;
	uint64_t bytes;
	char what[40];
	char detail[256];
};

#endif
