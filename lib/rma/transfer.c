// SPDX-License-Identifier: BSD-2-Clause
/* Driving one get, put or atomic along the best path that works. */
#include "mem/cma.h"
#include "rma/rma_emul.h"

int transfer_direct(struct rkey *rkey, bool write, struct iov_iter *iter, int64_t *budget)
{
	struct memtug_piece pieces[PIECES_MAX];

	while (!iov_iter_done(iter) && *budget > 0) {
		uint64_t bytes = min_u64(*budget, MOVE_MAX);
		struct iov_iter ahead = *iter;
		unsigned int count = iov_iter_take(&ahead, pieces, &bytes);
		int result = rkey_move(rkey, write, pieces, count);

		if (result)
			return result;
		*iter = ahead;
		rkey_count(rkey, write, bytes);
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
	int result = rkey_update(&flag->remote->rkey, &flag->update, flag->fetched);

	if (!result)
		link_notify(&peer->link, SLEEP_WATCHING);
	return result;
}

static int step_data(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = RKEY_EMULATE;

	if (!transfer->relayed)
		result = transfer_direct(transfer->rkey, transfer->write, &transfer->iter, budget);
	if (result != RKEY_EMULATE)
		return result;
	transfer->relayed = true;
	return relay_issue(peer, transfer, budget);
}

/* After data that the owner has yet to copy, the flag must go the same way. */
static int step_flag(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = transfer->relayed ? RKEY_EMULATE : flag_apply(peer, &transfer->flag);

	if (result == RKEY_EMULATE)
		result = relay_issue_flag(peer, transfer);
	if (!result) {
		transfer->flag_due = false;
		budget_spend(budget, 0);
	}
	return result;
}

bool transfer_step(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	int result = iov_iter_done(&transfer->iter) ? 0 : step_data(peer, transfer, budget);

	if (result >= 0 && transfer->flag_due && !transfer->status && iov_iter_done(&transfer->iter))
		result = step_flag(peer, transfer, budget);
	if (result < 0)
		note(transfer, result);
	return transfer->status || (iov_iter_done(&transfer->iter) && !transfer->flag_due);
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
