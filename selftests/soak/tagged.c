// SPDX-License-Identifier: GPL-2.0
/*
 * Tagged messages that are sent and received by request, counter or callback.
 *
 * The named stream's receives name their sender, the wildcard stream's do not, and the probed
 * stream's follow a probe. On that one a send may be withdrawn. Its number is then used again, so a
 * false word of either outcome shows as a repeat or a gap.
 */
#include <sys/param.h>

#include "tagged.h"

#define DEPTH 6 /* receives posted ahead */

/* The wildcard receives, in the order posted, which is the order in which they must match. */
static struct {
	uint64_t posted, judged;
	bool over[DEPTH];
	uint64_t tags[DEPTH]; /* 0 for none */
} wild;

static uint64_t length_on(enum stream stream, uint64_t name)
{
	/* Never empty, and often too long to go without the receiver's help. */
	if (stream == STREAM_BLOCKING)
		return 1 + (name % 4 ? length_of(name, ANY_LENGTH_MAX - 1) : name % ANY_LENGTH_MAX);
	return length_of(name, stream == STREAM_ANY ? ANY_LENGTH_MAX : LENGTH_MAX);
}

static bool has_immediate(uint64_t name)
{
	return name % 3 == 0;
}

void tagged_start(void)
{
	wild.posted = 0;
	wild.judged = 0;
}

static bool was_cancelled(const struct task *task, int status)
{
	if (status != -ECANCELED || !task->cancelled)
		return false;
	stat_add(STAT_CANCELS, 1);
	return true;
}

/* Returns whether it is cancelled, or may yet be. */
static bool cancel(struct task *task)
{
	int err;

	if (one_in(2))
		MUST(memtug_endpoint_progress(self.endpoint));
	err = memtug_request_cancel(task->request);
	task->cancelled = err != -EALREADY && !MUST(err);
	return task->cancelled;
}

static void sent(struct task *task, int status)
{
	send_ended(task->other, task->stream, status);
	if (status || !(task->op.flags & MEMTUG_OP_SYNC))
		return;
	if (task->stream == STREAM_NAMED &&
	    LOAD(flow_of(self.id, task->other, STREAM_NAMED)->posted) <= task->number)
		FAULT("a synchronous send to instance %u ended before its receive began",
		      task->other);
	stat_add(STAT_SYNC, 1);
}

struct task *new_send(struct peer_state *peer_state, enum stream stream, task_end_fn *end)
{
	struct task *task = task_new("tagged send", peer_state->id, end);

	task->stream = stream;
	task->number = peer_state->sent[stream];
	task->name = message_name(self.id, peer_state->id, stream, task->number);
	task->op.space = stream;
	task->op.immediate = task->name;
	task->op.flags = (has_immediate(task->name) ? MEMTUG_OP_IMMEDIATE : 0) |
			 (one_in(8) ? MEMTUG_OP_SYNC : 0);
	buffer_make_filled(&task->out, length_on(stream, task->name), task->name);
	return task;
}

static int start_send(struct memtug_peer *peer, struct task *task)
{
	uint64_t tag = tag_of(self.id, task->number);
	struct iovec parts[PARTS_MAX];

	if (one_in(8))
		return memtug_tag_send_vector(peer, tag, parts, buffer_split(&task->out, parts),
					      &task->op, task->handle);
	return memtug_tag_send(peer, tag, task->out.data, task->out.length, &task->op,
			       task->handle);
}

static void send_one(struct peer_state *peer_state, enum stream stream)
{
	struct task *task = new_send(peer_state, stream, sent);
	int err = -EAGAIN;

	peer_state->sent[stream]++;
	if (!task->op.flags && task->out.length <= memtug_endpoint_eager_limit(self.endpoint) &&
	    one_in(2)) {
		task_use_request(task);
		err = memtug_tag_try_send(peer_state->peer, tag_of(self.id, task->number),
					  task->out.data, task->out.length, &task->op);
	}
	if (err == -EAGAIN || err == -ENOBUFS)
		task_started(task, start_send(peer_state->peer, task));
	else
		task_blocked(task, err);
}

void tagged_send(struct peer_state *peer_state)
{
	enum stream stream = one_in(2) ? STREAM_NAMED : STREAM_ANY;

	for (int left = one_in(8) ? 16 : 1; left && may_send(peer_state, stream, WINDOW); left--)
		send_one(peer_state, stream);
}

static void cancellable_ended(struct task *task, int status)
{
	struct peer_state *peer_state = peer_state_of(task->other);

	peer_state->cancellable = false;
	if (was_cancelled(task, status))
		return;
	peer_state->sent[STREAM_PROBED]++;
	sent(task, status);
}

void tagged_send_cancellable(struct peer_state *peer_state)
{
	struct task *task;
	int err;

	if (peer_state->cancellable || !may_send(peer_state, STREAM_PROBED, WINDOW))
		return;
	peer_state->cancellable = true;
	task = new_send(peer_state, STREAM_PROBED, cancellable_ended);
	task_use_request(task);
	if (one_in(4)) {
		task_blocked(task,
			     memtug_tag_send_wait(peer_state->peer, tag_of(self.id, task->number),
						  task->out.data, task->out.length, &task->op,
						  random_below(2), task->handle));
		return;
	}
	err = start_send(peer_state->peer, task);
	if (!err && one_in(2))
		cancel(task);
	task_started(task, err);
}

static void check_envelope(const struct memtug_envelope *envelope, enum stream stream,
			   uint64_t name)
{
	const struct peer_state *peer_state = peer_state_of(tag_sender(envelope->tag));

	CHECK(!peer_state || peer_state->peer == envelope->peer);
	CHECK_EQ(length_on(stream, name), envelope->length);
	CHECK_EQ(has_immediate(name), !!(envelope->flags & MEMTUG_ENVELOPE_IMMEDIATE));
	CHECK_EQ(has_immediate(name) ? name : 0, envelope->immediate);
}

bool check_receive(struct task *task, int status)
{
	const struct memtug_envelope *envelope = &task->envelope;
	uint32_t from = tag_sender(envelope->tag);
	uint64_t name = message_name(from, self.id, task->stream, tag_number(envelope->tag));
	uint32_t sender = task->other ?: from ?: self.id;

	if (was_cancelled(task, status) ||
	    (status != -EMSGSIZE && !succeeded(status, sender, task->what)))
		return false;
	CHECK(!task->other || task->other == from);
	check_envelope(envelope, task->stream, name);
	CHECK_EQ(envelope->length > task->in.length ? -EMSGSIZE : 0, status);
	CHECK_EQ(MIN(envelope->length, task->in.length), envelope->received);
	expect_pattern(task->what, from, task->in.data, name, 0, envelope->received);
	count_received(from, task->stream);
	stat_add(STAT_TAGGED, 1);
	CHECK(envelope->path < PATHS);
	stat_add(STAT_MESSAGE_PATH + envelope->path, 1);
	return true;
}

/* The buffer is sometimes too short, and sometimes too long. */
static struct task *new_receive(uint32_t from, enum stream stream, uint64_t length,
				task_end_fn *end)
{
	struct task *task = task_new("tagged receive", from, end);

	task->stream = stream;
	task->op.space = stream;
	buffer_make(&task->in, one_in(8) ? random_below(2 * length + 1) : length, 1);
	return task;
}

/* Returns whether the receive stays posted. */
static bool post(struct task *task, struct memtug_peer *source, uint64_t tag, uint64_t ignore)
{
	struct iovec parts[PARTS_MAX];
	bool stays;
	int err;

	task->open_ended = true;
	task->handle = &task->request;
	if (one_in(8))
		err = memtug_tag_receive_vector(self.endpoint, source, tag, ignore, parts,
						buffer_split(&task->in, parts), &task->op,
						task->handle);
	else
		err = memtug_tag_receive(self.endpoint, source, tag, ignore, task->in.data,
					 task->in.length, &task->op, task->handle);
	stays = !err && !(one_in(8) && cancel(task));
	task_started(task, err);
	return stays;
}

static void named_ended(struct task *task, int status)
{
	peer_state_of(task->other)->receiving--;
	if (check_receive(task, status))
		check_order(task->other, STREAM_NAMED, task->number,
			    tag_number(task->envelope.tag));
}

void tagged_receive(struct peer_state *peer_state)
{
	uint64_t number = peer_state->posted;
	uint64_t name = message_name(peer_state->id, self.id, STREAM_NAMED, number);
	struct flow *flow = flow_of(peer_state->id, self.id, STREAM_NAMED);
	/* A gap in a dead sender's numbers would leave exact tags unmatched. */
	bool exact = !is_victim(peer_state->id) && one_in(2);
	struct task *task;

	if (peer_state->receiving == DEPTH)
		return;
	peer_state->receiving++;
	task = new_receive(peer_state->id, STREAM_NAMED, length_on(STREAM_NAMED, name),
			   named_ended);
	task->number = number;
	STORE(flow->posted, MAX(flow->posted, number + 1));
	if (post(task, peer_state->peer, tag_of(peer_state->id, number), exact ? 0 : ALL_BITS))
		peer_state->posted++;
}

static void wild_ended(struct task *task, int status)
{
	wild.tags[task->number % DEPTH] = check_receive(task, status) ? task->envelope.tag : 0;
	wild.over[task->number % DEPTH] = true;
	while (wild.judged < wild.posted && wild.over[wild.judged % DEPTH]) {
		uint64_t tag = wild.tags[wild.judged++ % DEPTH];

		if (tag)
			take_in_order(tag_sender(tag), STREAM_ANY, tag_number(tag));
	}
}

void tagged_receive_any(struct peer_state *peer_state)
{
	struct task *task;

	if (wild.posted - wild.judged == DEPTH)
		return;
	task = new_receive(0, STREAM_ANY, ANY_LENGTH_MAX, wild_ended);
	task->number = wild.posted++;
	wild.over[task->number % DEPTH] = false;
	post(task, NULL, 0, ALL_BITS);
}

static void probed_ended(struct task *task, int status)
{
	if (check_receive(task, status))
		CHECK_EQ(task->number, tag_number(task->envelope.tag));
}

static void receive_probed(const struct memtug_envelope *found, struct memtug_claim *claim)
{
	uint32_t from = tag_sender(found->tag);
	uint64_t number = tag_number(found->tag);
	struct task *task = new_receive(from, STREAM_PROBED, found->length, probed_ended);
	int err;

	check_envelope(found, STREAM_PROBED, message_name(from, self.id, STREAM_PROBED, number));
	task->number = number;
	if (claim) {
		take_in_order(from, STREAM_PROBED, number);
		task_started_and_awaited(task, MUST(memtug_claim_receive(claim, task->in.data,
									 task->in.length, &task->op,
									 task->handle)));
		return;
	}
	/* Its sender may withdraw it first. */
	task_use_request(task);
	err = memtug_tag_receive_wait(self.endpoint, found->peer, found->tag, 0, task->in.data,
				      task->in.length, &task->op, random_below(3), task->handle);
	if (err != -ETIMEDOUT)
		take_in_order(from, STREAM_PROBED, number);
	task_blocked(task, err);
}

void tagged_probe(struct peer_state *peer_state)
{
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found, .space = STREAM_PROBED };
	struct memtug_peer *source = one_in(2) ? peer_state->peer : NULL;
	struct memtug_claim *claim = NULL;
	int err = memtug_tag_probe(self.endpoint, source, 0, ALL_BITS, &op, one_in(32),
				   one_in(2) ? &claim : NULL);

	if (err == -ETIMEDOUT || !succeeded(err, source ? peer_state->id : self.id, "probe"))
		return;
	stat_add(STAT_PROBES, 1);
	receive_probed(&found, claim);
}

static void leftover_ended(struct task *task, int status)
{
	CHECK(check_receive(task, status));
	CHECK(!task->envelope.peer);
	stat_add(STAT_LEFTOVERS, 1);
}

/* A sender may die after a send has ended and before it has counted that, so none was waited for. */
void tagged_receive_leftovers(uint32_t from)
{
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found, .space = STREAM_NAMED };
	struct memtug_claim *claim;
	int err;

	while (!(err = memtug_tag_probe(self.endpoint, NULL, tag_of(from, 0), tag_number(ALL_BITS),
					&op, 0, &claim))) {
		struct task *task = new_receive(from, STREAM_NAMED, found.length, leftover_ended);

		task_started(task, MUST(memtug_claim_receive(claim, task->in.data, task->in.length,
							     &task->op, task->handle)));
	}
	CHECK_EQ(-ETIMEDOUT, err);
}

bool tagged_messages_wait(void)
{
	struct memtug_op op = { .size = sizeof(op) };

	for (op.space = 0; op.space < STREAMS; op.space++)
		if (!memtug_tag_probe(self.endpoint, NULL, 0, ALL_BITS, &op, 0, NULL))
			return true;
	return false;
}
