// SPDX-License-Identifier: BSD-2-Clause
/*
 * Choosing how a cooperative transfer moves: whether the owner polls, and which way is fastest.
 *
 * An owner that published each progress call would pay for it in every one. So the initiator sends a
 * probe beside one of its moves by cma, and takes a prompt answer to mean that the owner polls. One
 * that computes costs nothing, since its probe stays unanswered. Probes that lead nowhere get rarer.
 */
#include "mem/copy_revocable.h"
#include "rma/rma_gather.h"

#define PERIOD_MIN (16 * COOP_CALL_COST)
#define PERIOD_MAX (512 * COOP_CALL_COST)
#define MOVES_MIN 16 /* a few transfers do not pay for touching the ring's pages */
#define SERVED_MIN 8 /* parts that make up for a probe and a withdrawal */
#define PROMPT_NS 2000
#define BUSY_SHARE 8 /* an owner is woken only if cma takes about this share of the time */

#define SLICE_MAX (UINT64_C(1) << 20) /* between two chances to probe */
#define BLOCK_MAX (UINT64_C(32) << 10) /* up to this, blocks are packed */

#define SAMPLE_PERIOD 8
#define RETRY_PERIOD 64
#define TUNER_SCALE 32 /* makes COOP_SHORT_MAX the least of autotune_size_class() */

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

/* An owner that was stopped unseen would hold up the put that it had claimed. */
static bool owner_is_watchable(struct rma_coop *coop)
{
	if (!coop->probe.watchable)
		coop->probe.watchable = process_was_off_cpu(coop->peer->owner.pid) >= 0;
	return coop->probe.watchable;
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
	if (!link->peer_lane || (owner_sleeps(link) && !busy) || !owner_is_watchable(coop) ||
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

/* Takes a turn of the tuners, and starts a trial if either wants one. */
static bool take_turn(struct rma_coop *coop, struct coop_tuner *tuner, bool write, uint64_t length)
{
	bool timed = autotune_wants_sample(&tuner->way, SAMPLE_PERIOD);
	bool by_ring = autotune_choose(&tuner->way, RETRY_PERIOD);

	if (by_ring && coop->peer->endpoint->config.streaming_threshold != UINT64_MAX) {
		timed |= autotune_wants_sample(&tuner->stores, SAMPLE_PERIOD);
		/* While the ring is the slower way its turns are rare, so the two kinds alternate. */
		coop->streaming = autotune_choose(&tuner->stores,
						  tuner->way.alternative ? RETRY_PERIOD : 2);
	}
	if (timed)
		coop->trial = (struct coop_trial){ tuner, clock_now(), length, by_ring, write };
	return by_ring;
}

/* Transfers that overlap are timed together, so that a stream is judged by its rate. */
static bool choose_ring(struct rma_coop *coop, bool write, const struct iov_iter *iter)
{
	uint64_t length = iter->piece.length, scaled = min_u64(length, UINT32_MAX) * TUNER_SCALE;
	struct coop_trial *trial = &coop->trial;
	struct coop_tuner *tuner;

	if (is_short(iter) || coop->state != COOP_ACTIVE || iter->total > 1) {
		trial->tuner = NULL;
		return false;
	}
	tuner = &coop->tuners[write][autotune_size_class(scaled)];
	if (trial->tuner == tuner) {
		trial->bytes += length;
		return trial->by_ring;
	}
	trial->tuner = NULL;
	coop->streaming = tuner->stores.alternative;
	return coop_is_idle(coop) ? take_turn(coop, tuner, write, length) : tuner->way.alternative;
}

void coop_record_trial(struct rma_coop *coop)
{
	struct coop_trial *trial = &coop->trial;
	struct coop_tuner *tuner = trial->tuner;
	uint64_t ns = clock_now() - trial->start;

	trial->tuner = NULL;
	if (trial->by_ring)
		autotune_record(&tuner->stores, coop->streaming, trial->bytes, ns);
	/* A put by cma leaves the data in this side's cache, and its reader pays for that unseen. */
	else if (trial->write)
		ns += ns / 4;
	if (!trial->by_ring || coop->streaming == tuner->stores.alternative)
		autotune_record(&tuner->way, trial->by_ring, trial->bytes, ns);
}

bool coop_takes_ring(struct rma_coop *coop, const struct iov_iter *iter, bool by_ring)
{
	if (coop->state == COOP_ACTIVE && coop->sent == coop->done &&
	    owner_sleeps(&coop->peer->link))
		coop_leave_owner(coop);
	return coop->state == COOP_ACTIVE && (by_ring || is_short(iter));
}

enum coop_plan rma_coop_plan(struct rma_coop *coop, const struct rkey *rkey, bool write,
			     const struct iov_iter *iter, bool only_flush_reports)
{
	bool lone = !iter->total && !coop_in_burst(coop), by_ring;
	uint64_t length = iter->piece.length;

	if (!lone && !iter->total && only_flush_reports && length <= GATHER_LENGTH_MAX)
		return COOP_PLAN_GATHER;
	by_ring = coop_takes_ring(coop, iter, choose_ring(coop, write, iter));
	/* A handler's own record is still at the head of the ring. */
	if (by_ring && lone && !coop->peer->endpoint->in_callback && !coop->peer->deferred)
		return COOP_PLAN_WAIT;
	if (by_ring)
		return COOP_PLAN_RING;
	if (iter->total || length > SLICE_MAX || coop->trial.tuner || probe_is_due(coop))
		return COOP_PLAN_MIXED;
	/* Every return after a system call is mispredicted, so this case is left to the caller. */
	count_move(coop, coop_cost(write, 0, length));
	return COOP_PLAN_NONE;
}
