/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What each kind of collective sends and receives. An uneven kind, such as MEMTUG_GATHERV, runs as
 * its even one, so these do not take it.
 */
#ifndef COLL_KIND_H
#define COLL_KIND_H

#include <memtug.h>

#include "util/util.h"

#define EVEN_KINDS (MEMTUG_EXSCAN + 1)

#define KIND(name) (1u << MEMTUG_##name)
#define KINDS_FROM_ROOT (KIND(BROADCAST) | KIND(SCATTER))
#define KINDS_TO_ROOT (KIND(REDUCE) | KIND(GATHER))
#define KINDS_ROOTED (KINDS_FROM_ROOT | KINDS_TO_ROOT)
#define KINDS_SCANNING (KIND(SCAN) | KIND(EXSCAN))
#define KINDS_REDUCING (KIND(REDUCE) | KIND(ALLREDUCE) | KIND(REDUCE_SCATTER) | KINDS_SCANNING)

/* The buffer has a block for each member. */
#define KINDS_SENDING_PER_RANK (KIND(SCATTER) | KIND(ALLTOALL) | KIND(REDUCE_SCATTER))
#define KINDS_RECEIVING_PER_RANK (KIND(GATHER) | KIND(ALLGATHER) | KIND(ALLTOALL))

/* @kind may be any number, as when a peer has given it. */
static force_inline bool kind_in(unsigned int kind, unsigned int kinds)
{
	return kind < EVEN_KINDS && (kinds >> kind & 1);
}

/* The uneven kinds are listed in the order of their even ones. */
static force_inline unsigned int kind_even(unsigned int kind)
{
	return kind < EVEN_KINDS ? kind : kind - MEMTUG_REDUCE_SCATTERV + MEMTUG_REDUCE_SCATTER;
}

#endif
