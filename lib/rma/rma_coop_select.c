// SPDX-License-Identifier: BSD-2-Clause
/*
 * Choosing how a cooperative transfer moves: whether the owner polls, and which way is fastest.
 *
 * An owner that published each progress call would pay for it in every one. So the initiator sends a
 * probe beside one of its moves by cma, and takes a prompt answer to mean that the owner polls. One
 * that computes costs nothing, since its probe stays unanswered. Probes that lead nowhere get rarer.
 */
#include "rma/rma_coop.h"

#define CALL_COST 1000
#define PERIOD_MIN (16 * CALL_COST)
#define PERIOD_MAX (512 * CALL_COST)
#define MOVES_MIN 16 /* a few transfers do not pay for touching the ring's pages */
#define SERVED_MIN 8 /* parts that make up for a probe and a withdrawal */
#define PROMPT_NS 2000
#define BUSY_SHARE 8 /* an owner is woken only if cma takes about this share of the time */

#define SLICE_MAX (UINT64_C(1) << 20) /* between two chances to probe */
#define BLOCK_MAX (UINT64_C(32) << 10) /* up to this, blocks are packed */

#define SAMPLE_PERIOD 8
#define RETRY_PERIOD 64
#define TUNER_SCALE 32 /* makes COOP_SHORT_MAX the first size of a struct autotune_by_size */

uint64_t coop_cost(bool write, uint64_t pieces, uint64_t length)
{
	return CALL_COST + length / 2 + pieces * (write ? 128 : 16);
}

void coop_leave_owner(struct rma_coop *coop)
{
	struct coop_probe *probe = &coop->probe;

	if (!probe->period || probe->served >= SERVED_MIN)
		probe->period = PERIOD_MIN;
	else
		probe->period = min_u64(2 * probe->period, PERIOD_MAX);
	probe->spent = probe->served = 0;
	probe->since = clock_now();
	probe->repeated = false;
	coop->state = COOP_ALONE;
	coop->trial.tuner = NULL;
}

static bool owner_sleeps(const struct link *link)
{
	return atomic_load_explicit(&link->peer_sleep->state, memory_order_relaxed) & SLEEP_RECORDS;
}

static bool probe_is_answered(const struct rma_coop *coop)
{
	return coop_owners_word(coop) == (uint64_t)coop->sent << 1;
}

/* The first of two probes may only have woken the owner, or found it between two calls. */
static bool probe_is_due(struct rma_coop *coop)
{
	struct coop_probe *probe = &coop->probe;

	if (coop->state == COOP_PROBING && probe_is_answered(coop)) {
		if (probe->repeated)
			coop_leave_owner(coop);
		else
			probe->repeated = true;
		coop->state = COOP_ALONE;
	}
	return coop->state == COOP_ALONE && probe->spent >= probe->period &&
	       probe->moves >= MOVES_MIN;
}

/* Returns the time at which it was sent, or 0. */
static noinline uint64_t probe_send(struct rma_coop *coop)
{
	struct link *link = &coop->peer->link;
	struct rows_head head = { .number = coop->sent };
	bool busy = clock_now() - coop->probe.since <= BUSY_SHARE * coop->probe.spent;

	/* A program that only gets and puts may never have read the owner's hello. */
	if (!link->peer_lane)
		link_host_check_sockets(link->host);
	if (!link->peer_lane || (owner_sleeps(link) && !busy) ||
	    !peer_send_control(coop->peer, RMA_COOP, COOP_PROBE, &head, sizeof(head))) {
		coop_leave_owner(coop);
		return 0;
	}
	coop->done = ++coop->sent;
	coop->state = COOP_PROBING;
	return clock_now();
}

static noinline void probe_await(struct rma_coop *coop, uint64_t sent_at)
{
	while (!probe_is_answered(coop)) {
		if (clock_now() - sent_at >= PROMPT_NS)
			return;
		cpu_relax();
	}
	coop->state = COOP_ACTIVE;
}

static void count_move(struct rma_coop *coop, uint64_t cost)
{
	coop->probe.spent += cost;
	coop->probe.moves++;
}

int coop_move_alone(struct rma_coop *coop, struct rkey *rkey, bool write, struct iov_iter *iter,
		    uint64_t *bytes)
{
	uint64_t sent_at = probe_is_due(coop) ? probe_send(coop) : 0, first = iter->next;
	int result;

	*bytes = SLICE_MAX;
	if (write && iter->strided && iter->first.length < SLICE_MAX / PIECES_MAX &&
	    iov_iter_has_gaps(iter))
		*bytes = iter->first.length * PIECES_MAX;
	result = rkey_move_iter(rkey, write, iter, bytes);
	count_move(coop, coop_cost(write, iter->next - first, *bytes));
	if (sent_at)
		probe_await(coop, sent_at);
	return result;
}

static bool is_short(const struct iov_iter *iter)
{
	return iter->piece.length <= (iter->total > 1 ? BLOCK_MAX : COOP_SHORT_MAX);
}

/* Transfers that overlap are timed together, so that a stream is judged by its rate. */
static bool choose_ring(struct rma_coop *coop, bool write, const struct iov_iter *iter)
{
	uint64_t length = min_u64(iter->piece.length, UINT32_MAX);
	struct coop_trial *trial = &coop->trial;
	struct autotune *tuner;
	bool timed;

	if (is_short(iter) || coop->state != COOP_ACTIVE || iter->total > 1) {
		trial->tuner = NULL;
		return false;
	}
	tuner = autotune_for_size(&coop->tuners[write], length * TUNER_SCALE);
	if (trial->tuner == tuner) {
		trial->bytes += iter->piece.length;
		return trial->by_ring;
	}
	trial->tuner = NULL;
	if (!coop_is_idle(coop))
		return tuner->alternative;
	timed = autotune_wants_sample(tuner, SAMPLE_PERIOD);
	trial->by_ring = autotune_choose(tuner, RETRY_PERIOD);
	if (timed)
		*trial = (struct coop_trial){ tuner, clock_now(), iter->piece.length,
					      trial->by_ring };
	return trial->by_ring;
}

void coop_end_trial(struct rma_coop *coop)
{
	struct coop_trial *trial = &coop->trial;

	if (!trial->tuner || !coop_is_idle(coop))
		return;
	autotune_record(trial->tuner, trial->by_ring, trial->bytes, clock_now() - trial->start);
	trial->tuner = NULL;
}

enum coop_way coop_way(struct rma_coop *coop, bool write, const struct iov_iter *iter, bool by_ring)
{
	if (coop->state == COOP_ACTIVE && coop->sent == coop->done &&
	    owner_sleeps(&coop->peer->link))
		coop_leave_owner(coop);
	if (coop->state != COOP_ACTIVE)
		return COOP_BY_CMA;
	if (by_ring || is_short(iter))
		return COOP_BY_RING;
	return write && !coop->cannot_pull ? COOP_BY_PULL : COOP_BY_CMA;
}

/* Every return after a system call is mispredicted, so the common case is left to the caller. */
enum coop_plan rma_coop_plan(struct rma_coop *coop, bool write, const struct iov_iter *iter)
{
	if (choose_ring(coop, write, iter))
		return COOP_PLAN_RING;
	if (iter->total || iter->piece.length > SLICE_MAX || coop->trial.tuner ||
	    coop_way(coop, write, iter, false) != COOP_BY_CMA || probe_is_due(coop))
		return COOP_PLAN_KERNEL;
	count_move(coop, coop_cost(write, 0, iter->piece.length));
	return COOP_PLAN_NONE;
}
