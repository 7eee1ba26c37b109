// SPDX-License-Identifier: GPL-2.0
/*
 * Blocking calls that are given short time-outs and no pointer for a request.
 *
 * Their buffers are the caller's again when they return: a send's is spoilt at once, and that of a
 * receive which gave up is watched. A withdrawn send's number is used again, so a false word of
 * either outcome shows as a repeat or a gap.
 */
#include <signal.h>
#include <sys/time.h>

#include "tagged.h"

static int short_timeout_ms(void)
{
	return one_in(8);
}

static void count_send(struct peer_state *peer_state, int status)
{
	peer_state->sent[STREAM_BLOCKING]++;
	send_ended(peer_state->id, STREAM_BLOCKING, status);
}

/* The caller has seen to the accounts. */
static void send_returned(struct task *task, int status)
{
}

/* Returns null if the stream must wait. */
static struct task *new_blocking_send(struct peer_state *peer_state)
{
	struct task *task;

	if (peer_state->in_doubt || !may_send(peer_state, STREAM_BLOCKING, WINDOW))
		return NULL;
	task = new_send(peer_state, STREAM_BLOCKING, send_returned);
	task_use_request(task);
	return task;
}

void blocking_send(struct peer_state *peer_state)
{
	struct task *task;
	int err;

	if (peer_state->in_doubt) {
		err = blocking_flush(peer_state, 0);
		succeeded(err == -ETIMEDOUT ? 0 : err, peer_state->id, "flush");
	}
	task = new_blocking_send(peer_state);
	if (!task)
		return;
	err = memtug_tag_send_wait(peer_state->peer, tag_of(self.id, task->number), task->out.data,
				   task->out.length, &task->op, short_timeout_ms(), NULL);
	task_blocked(task, 0);
	peer_state->in_doubt = err == -EINPROGRESS;
	stat_add(STAT_DOUBTS, peer_state->in_doubt);
	if (err != -EINPROGRESS && err != -ETIMEDOUT)
		count_send(peer_state, err);
}

int blocking_flush(struct peer_state *peer_state, int timeout_ms)
{
	int err = memtug_peer_flush(peer_state->peer, timeout_ms);

	if (err == -ETIMEDOUT || !peer_state->in_doubt)
		return err;
	peer_state->in_doubt = false;
	if (err != -ECANCELED)
		count_send(peer_state, err);
	return 0;
}

static void receive_returned(struct task *task, int status)
{
	uint64_t tag = task->envelope.tag;

	if (status == -ECANCELED && task->cancelled) {
		if (tag)
			buffer_quarantine(&task->in, "the buffer of a receive that gave up");
		stat_add(STAT_TAKEN_BACK, tag != 0);
	} else if (check_receive(task, status)) {
		take_in_order(tag_sender(tag), STREAM_BLOCKING, tag_number(tag));
	}
}

static struct task *new_blocking_receive(uint32_t from)
{
	struct task *task = task_new("blocking receive", from, receive_returned);

	task_use_request(task);
	task->stream = STREAM_BLOCKING;
	task->op.space = STREAM_BLOCKING;
	buffer_make(&task->in, ANY_LENGTH_MAX, 1);
	return task;
}

void blocking_receive(struct peer_state *peer_state)
{
	bool named = one_in(4);
	struct task *task = new_blocking_receive(named ? peer_state->id : 0);
	int err = memtug_tag_receive_wait(self.endpoint, named ? peer_state->peer : NULL, 0,
					  ALL_BITS, task->in.data, task->in.length, &task->op,
					  one_in(4) && short_timeout_ms(), NULL);

	CHECK(err != -EINPROGRESS);
	task_blocked(task, err);
}

/* Both halves have one peer, or an error would leave open whether a healthy one got the send. */
void blocking_exchange(struct peer_state *peer_state)
{
	struct task *send = new_blocking_send(peer_state), *receive;
	int err;

	if (!send)
		return;
	receive = new_blocking_receive(peer_state->id);
	send->op.envelope = &receive->envelope;
	err = memtug_tag_send_receive(peer_state->peer, tag_of(self.id, send->number),
				      send->out.data, send->out.length, peer_state->peer, 0,
				      ALL_BITS, receive->in.data, receive->in.length, &send->op,
				      short_timeout_ms());
	task_blocked(send, 0);
	/* The send goes on, and so still depends on this instance. */
	if (err == -ETIMEDOUT || err == -EINPROGRESS)
		peer_state->sent[STREAM_BLOCKING]++;
	else
		count_send(peer_state, err);
	/* A failed send hides how the receive ended, but no message of this stream is empty. */
	if (err == -EINPROGRESS || (err != -ETIMEDOUT && receive->envelope.received))
		err = 0;
	task_blocked(receive, err);
	stat_add(STAT_EXCHANGES, !err);
}

static void interrupt(int number)
{
	memtug_endpoint_interrupt(self.endpoint);
}

/* Nothing is sent in this space. An interrupt that ended two waits would be an error in the next. */
void blocking_interrupt(struct peer_state *peer_state)
{
	struct memtug_op op = { .size = sizeof(op), .space = STREAMS };
	struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART };
	struct itimerval timer = { .it_value.tv_usec = 1 + random_below(1 << random_below(12)) };

	SYS(sigaction(SIGALRM, &action, NULL));
	if (one_in(2))
		interrupt(0);
	else
		SYS(setitimer(ITIMER_REAL, &timer, NULL));
	CHECK_EQ(-EINTR, memtug_tag_receive_wait(self.endpoint, NULL, 0, 0, NULL, 0, &op,
						 MEMTUG_FOREVER, NULL));
	stat_add(STAT_INTERRUPTS, 1);
}
