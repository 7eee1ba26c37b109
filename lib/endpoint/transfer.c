// SPDX-License-Identifier: BSD-2-Clause
/* Driving one get or put along the best path that works. */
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
		budget_spend(budget, bytes);
	}
	return 0;
}

static void note(struct transfer *transfer, int status)
{
	if (!transfer->status)
		transfer->status = status;
}

bool transfer_step(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = REACH_BY_COPY;

	if (!transfer->relayed)
		result = transfer_direct(transfer->reach, transfer->write, &transfer->walk, budget);
	if (result == REACH_BY_COPY) {
		transfer->relayed = true;
		result = relay_issue(peer, transfer, budget);
	}
	if (result < 0)
		note(transfer, result);
	return transfer->status || walk_done(&transfer->walk);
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
