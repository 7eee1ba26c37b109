/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a call runs on its communicator's group, and what comes of it. */
#ifndef MPI_COLL_COMM_H
#define MPI_COLL_COMM_H

#include "mpi/coll_host.h"
#include "mpi/summary.h"

/* A call is short, and fits the scratch buffers, if its blocks or their sum are within these. */
#define SHORT_BLOCK UINT64_C(4096)
#define SHORT_TOTAL UINT64_C(32768)

/* Calls that never wait would otherwise leave the MPI's own traffic standing for ever. */
#define PROGRESS_PERIOD 16

#define WHY_ODD_TYPE "a long buffer of a rank is not contiguous"

extern const char *const coll_names[] __attribute__((__visibility__("hidden")));

/* For a communicator with no group: counts the call, and makes the group if it is time to. */
bool coll_consider(struct mpi_coll *coll, enum memtug_collective_kind kind, uint64_t bytes,
		   bool rounds);

int coll_failed(struct mpi_coll *coll, int err);

/* The result of a call that is left to the MPI. @why must be a constant. */
static force_inline int coll_pass(enum memtug_collective_kind kind, const char *why, uint64_t bytes)
{
	summary_bypass(coll_names[kind], why, bytes);
	return COLL_PASS;
}

/*
 * Whether a call with good arguments may use the group. @bytes must be the same on every rank, or
 * else 0. @rounds says that the result depends on the order of the operands.
 */
static force_inline bool coll_ready(struct mpi_coll *coll, enum memtug_collective_kind kind,
				    uint64_t bytes, bool rounds)
{
	if (unlikely(!coll->group))
		return coll_consider(coll, kind, bytes, rounds);
	if (unlikely(rounds && coll->pinned >> kind & 1)) {
		coll_pass(kind, "its first sum of floats was the MPI's", bytes);
		return false;
	}
	if (unlikely(++coll->calls % PROGRESS_PERIOD == 0))
		host_progress(coll);
	return true;
}

/* Whether a call is to go straight to the MPI, with no look at its arguments. */
static force_inline bool coll_stands_aside(const struct mpi_coll *coll,
					   enum memtug_collective_kind kind)
{
	if (likely(!coll->obstacle))
		return false;
	coll_pass(kind, coll->obstacle, 0);
	return true;
}

/* Turns the result of memtug's collective into MPI's. */
static force_inline int coll_status(struct mpi_coll *coll, int err)
{
	return likely(!err) ? MPI_SUCCESS : coll_failed(coll, err);
}

/* The same, for the one that ends a call. */
static force_inline int coll_done(struct mpi_coll *coll, enum memtug_collective_kind kind,
				  uint64_t bytes, int err)
{
	summary_through(coll_names[kind], "within the node", bytes);
	return coll_status(coll, err);
}

/* For a long call. Returns 0 if every rank is @able, and otherwise COLL_PASS or an error. */
int coll_vote(struct mpi_coll *coll, enum memtug_collective_kind kind, bool able, const char *why,
	      uint64_t bytes);

/*
 * coll_tune.c: the same for a call that moves @bytes from this rank or to it, which a rank is @able
 * to do if its buffers are contiguous. A very long one may be left to the MPI as the faster.
 */
int coll_vote_tuned(struct mpi_coll *coll, enum memtug_collective_kind kind, bool able,
		    uint64_t bytes);
void coll_tune_record(struct mpi_coll *coll);

/* Every call ends with this, whoever has run it. */
static force_inline int coll_finish(struct mpi_coll *coll, int result)
{
	if (unlikely(coll->timed))
		coll_tune_record(coll);
	return result;
}

#endif
