/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that all ranks share. It starts zeroed, and only its own rank writes to a seat. */
#ifndef RANK_BOARD_H
#define RANK_BOARD_H

#include <stdatomic.h>

#include "rank.h"

/* Some CPUs fetch cache lines in pairs. */
#define APART 128

struct seat {
	_Alignas(APART) atomic_uint barriers;
	_Alignas(APART) atomic_uint line;
	_Alignas(APART) char notice[NOTICE_MAX];
};

struct board {
	bool has_parent; /* which will print the failure */
	atomic_int status; /* of the first failure */
	char failure[768];

	_Alignas(APART) atomic_uint arrivals; /* at the meetings of all ranks */
	atomic_uint meetings;

	_Alignas(APART) char broadcast[NOTICE_MAX];
	struct seat seats[];
};

static inline size_t board_size(unsigned int ranks)
{
	return sizeof(struct board) + ranks * sizeof(struct seat);
}

#endif
