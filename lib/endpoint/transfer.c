// SPDX-License-Identifier: BSD-2-Clause
/* Driving one get, put or atomic along the best path that works. */
#include "copy/cma.h"
#include "endpoint/relay.h"

int transfer_direct(struct reach *reach, bool write, struct walk *walk, int64_t *budget)
{
	struct memtug_piece pieces[PIECES_MAX];

	while (!walk_done(walk) && *budget > 0) {
		uint64_t bytes = min_u64(*budget, MOVE_MAX);
		struct walk ahead = *walk;
		unsigned int count = walk_take(&ahead, pieces, &bytes);
		int result = reach_move(reach, write, pieces, count);

		if (result)
			return result;
		*walk = ahead;
		reach_count(reach, write, bytes);
		budget_spend(budget, bytes);
	}
	return 0;
}

static void note(struct transfer *transfer, int status)
{
	if (!transfer->status)
		transfer->status = status;
}

int flag_apply(struct memtug_peer *peer, const struct flag *flag)
{
	int result = reach_update(&flag->remote->reach, &flag->update, flag->fetched);

	if (!result)
		link_nudge(&peer->link, SLEEP_WATCHING);
	return result;
}

static int step_data(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = REACH_BY_COPY;

	if (!transfer->relayed)
		result = transfer_direct(transfer->reach, transfer->write, &transfer->walk, budget);
	if (result != REACH_BY_COPY)
		return result;
	transfer->relayed = true;
	return relay_issue(peer, transfer, budget);
}

/* After data that the owner has yet to copy, the flag must go the same way. */
static int step_flag(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = transfer->relayed ? REACH_BY_COPY : flag_apply(peer, &transfer->flag);

	if (result == REACH_BY_COPY)
		result = relay_issue_flag(peer, transfer);
	if (!result) {
		transfer->flag_due = false;
		budget_spend(budget, 0);
	}
	return result;
}

bool transfer_step(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = walk_done(&transfer->walk) ? 0 : step_data(peer, transfer, budget);

	if (result >= 0 && transfer->flag_due && !transfer->status && walk_done(&transfer->walk))
		result = step_flag(peer, transfer, budget);
	if (result < 0)
		note(transfer, result);
	return transfer->status || (walk_done(&transfer->walk) && !transfer->flag_due);
}

static void end_if_over(struct transfer *transfer)
{
	if (transfer->issued && !transfer->outstanding)
		transfer->end(transfer);
}

void transfer_issued(struct transfer *transfer)
{
	transfer->issued = true;
	end_if_over(transfer);
}

void transfer_part_back(struct transfer *transfer, int status)
{
	note(transfer, status);
	transfer->outstanding--;
	end_if_over(transfer);
}
