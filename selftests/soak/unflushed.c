// SPDX-License-Identifier: GPL-2.0
/*
 * Sends with no request, counter or callback, which a close follows at once. Unless that reports a
 * loss they count as ended, and the next checkpoint waits for each to arrive.
 */
#include "tagged.h"

#define BURST_MAX 48

static struct task *sends[INSTANCES * BURST_MAX];
static size_t count;

static void ended(struct task *task, int status)
{
	if (status)
		return;
	send_ended(task->other, task->stream, 0);
	stat_add(STAT_UNFLUSHED, 1);
}

/* With @eager, it leaves out what waits for a receive, so that most such closes lose nothing. */
static void send_one(struct peer_state *peer_state, bool eager)
{
	struct task *task = new_send(peer_state, STREAM_ANY, ended);
	int err;

	task_use_request(task);
	if (eager && (task->out.length > KIB || (task->op.flags & MEMTUG_OP_SYNC))) {
		task_blocked(task, -ECANCELED);
		return;
	}
	peer_state->sent[STREAM_ANY]++;
	err = memtug_tag_send(peer_state->peer, tag_of(self.id, task->number), task->out.data,
			      task->out.length, &task->op, NULL);
	if (succeeded(err, peer_state->id, task->what))
		sends[count++] = task;
	else
		task_blocked(task, err);
}

void unflushed_send(void)
{
	bool eager = one_in(2);

	for (struct peer_state *to = self.peers; to < self.peers + INSTANCES; to++) {
		if (!to->peer || is_victim(to->id))
			continue;
		for (int left = random_below(one_in(4) ? BURST_MAX : 4); left; left--)
			send_one(to, eager);
	}
}

void unflushed_end(int close_status)
{
	stat_add(STAT_LOSSES, close_status != 0);
	while (count)
		task_blocked(sends[--count], close_status);
}
