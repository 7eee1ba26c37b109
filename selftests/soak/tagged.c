// SPDX-License-Identifier: GPL-2.0
/*
 * Tagged messages. A tag holds the sender's life and the sequence number.
 *
 * The named lane's receives name their sender, the wildcard lane's do not, and the probed lane's
 * follow a probe. On that one a send may be withdrawn. Its number is then used again, so a false
 * word of either outcome shows as a repeat or a gap.
 */
#include <sys/param.h>

#include "rank.h"

#define WINDOW 32
#define DEPTH 6 /* receives posted ahead */
#define ANY_LENGTH_MAX (300 * KIB)
#define NUMBER_BITS 36
#define ALL_BITS UINT64_MAX

/* The wildcard receives, in the order posted, which is the order in which they must match. */
static struct {
	uint64_t posted, judged;
	bool over[DEPTH];
	uint64_t tags[DEPTH]; /* 0 for none */
} wild;

static uint64_t tag_of(uint32_t from, uint64_t number)
{
	return (uint64_t)from << NUMBER_BITS | number;
}

static uint32_t tag_sender(uint64_t tag)
{
	return tag >> NUMBER_BITS;
}

static uint64_t tag_number(uint64_t tag)
{
	return tag & ((UINT64_C(1) << NUMBER_BITS) - 1);
}

static uint64_t length_on(enum lane lane, uint64_t name)
{
	return length_of(name, lane == LANE_ANY ? ANY_LENGTH_MAX : LENGTH_MAX);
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
	tally(TALLY_CANCELS, 1);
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
	send_ended(task->other, task->lane, status);
	if (status || !(task->op.flags & MEMTUG_OP_SYNC))
		return;
	if (task->lane == LANE_NAMED &&
	    LOAD(flow_of(self.id, task->other, LANE_NAMED)->posted) <= task->number)
		FAULT("a synchronous send to life %u ended before its receive began", task->other);
	tally(TALLY_SYNC, 1);
}

static struct task *new_send(struct contact *contact, enum lane lane, task_end_fn *end)
{
	struct task *task = task_new("tagged send", contact->id, end);

	task->lane = lane;
	task->number = contact->sent[lane];
	task->name = message_name(self.id, contact->id, lane, task->number);
	task->op.space = lane;
	task->op.immediate = task->name;
	task->op.flags = (has_immediate(task->name) ? MEMTUG_OP_IMMEDIATE : 0) |
			 (one_in(8) ? MEMTUG_OP_SYNC : 0);
	buffer_make_filled(&task->out, length_on(lane, task->name), task->name);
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

static void send_one(struct contact *contact, enum lane lane)
{
	struct task *task = new_send(contact, lane, sent);
	int err = -EAGAIN;

	contact->sent[lane]++;
	if (!task->op.flags && task->out.length <= memtug_endpoint_eager_limit(self.endpoint) &&
	    one_in(2)) {
		task_use_request(task);
		err = memtug_tag_try_send(contact->peer, tag_of(self.id, task->number),
					  task->out.data, task->out.length, &task->op);
	}
	if (err == -EAGAIN || err == -ENOBUFS)
		task_started(task, start_send(contact->peer, task));
	else
		task_blocked(task, err);
}

void tagged_send(struct contact *contact)
{
	enum lane lane = one_in(2) ? LANE_NAMED : LANE_ANY;

	for (int left = one_in(8) ? 16 : 1; left && may_send(contact, lane, WINDOW); left--)
		send_one(contact, lane);
}

static void offer_ended(struct task *task, int status)
{
	struct contact *contact = contact_of(task->other);

	contact->offering = false;
	if (was_cancelled(task, status))
		return;
	contact->sent[LANE_PROBED]++;
	sent(task, status);
}

void tagged_offer(struct contact *contact)
{
	struct task *task;
	int err;

	if (contact->offering || !may_send(contact, LANE_PROBED, WINDOW))
		return;
	contact->offering = true;
	task = new_send(contact, LANE_PROBED, offer_ended);
	task_use_request(task);
	if (one_in(4)) {
		task_blocked(task,
			     memtug_tag_send_wait(contact->peer, tag_of(self.id, task->number),
						  task->out.data, task->out.length, &task->op,
						  dice(2), task->handle));
		return;
	}
	err = start_send(contact->peer, task);
	if (!err && one_in(2))
		cancel(task);
	task_started(task, err);
}

static void check_envelope(const struct memtug_envelope *envelope, enum lane lane, uint64_t name)
{
	const struct contact *contact = contact_of(tag_sender(envelope->tag));

	CHECK(!contact || contact->peer == envelope->peer);
	CHECK_EQ(length_on(lane, name), envelope->length);
	CHECK_EQ(has_immediate(name), !!(envelope->flags & MEMTUG_ENVELOPE_IMMEDIATE));
	CHECK_EQ(has_immediate(name) ? name : 0, envelope->immediate);
}

/* Returns whether the receive got a message. */
static bool check_receive(struct task *task, int status)
{
	const struct memtug_envelope *envelope = &task->envelope;
	uint32_t from = tag_sender(envelope->tag);
	uint64_t name = message_name(from, self.id, task->lane, tag_number(envelope->tag));

	if (was_cancelled(task, status) || (status != -EMSGSIZE && !succeeded(status,
									      task->other  ?:
										      from ?:
											     self.id,
									      task->what)))
		return false;
	CHECK(!task->other || task->other == from);
	check_envelope(envelope, task->lane, name);
	CHECK_EQ(envelope->length > task->in.length ? -EMSGSIZE : 0, status);
	CHECK_EQ(MIN(envelope->length, task->in.length), envelope->received);
	expect_pattern(task->what, from, task->in.data, name, 0, envelope->received);
	INCREMENT(flow_of(from, self.id, task->lane)->received);
	tally(TALLY_TAGGED, 1);
	CHECK(envelope->path < PATHS);
	tally(TALLY_MESSAGE_PATH + envelope->path, 1);
	return true;
}

/* The buffer is sometimes too short, and sometimes too long. */
static struct task *new_receive(uint32_t from, enum lane lane, uint64_t length, task_end_fn *end)
{
	struct task *task = task_new("tagged receive", from, end);

	task->lane = lane;
	task->op.space = lane;
	buffer_make(&task->in, one_in(8) ? dice(2 * length + 1) : length, 1);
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
	contact_of(task->other)->receiving--;
	if (check_receive(task, status))
		check_order(task->other, LANE_NAMED, task->number, tag_number(task->envelope.tag));
}

void tagged_receive(struct contact *contact)
{
	uint64_t number = contact->posted;
	uint64_t name = message_name(contact->id, self.id, LANE_NAMED, number);
	struct flow *flow = flow_of(contact->id, self.id, LANE_NAMED);
	/* A gap in a dead sender's numbers would leave exact tags unmatched. */
	bool exact = !is_doomed(contact->id) && one_in(2);
	struct task *task;

	if (contact->receiving == DEPTH)
		return;
	contact->receiving++;
	task = new_receive(contact->id, LANE_NAMED, length_on(LANE_NAMED, name), named_ended);
	task->number = number;
	STORE(flow->posted, MAX(flow->posted, number + 1));
	if (post(task, contact->peer, tag_of(contact->id, number), exact ? 0 : ALL_BITS))
		contact->posted++;
}

static void wild_ended(struct task *task, int status)
{
	wild.tags[task->number % DEPTH] = check_receive(task, status) ? task->envelope.tag : 0;
	wild.over[task->number % DEPTH] = true;
	while (wild.judged < wild.posted && wild.over[wild.judged % DEPTH]) {
		uint64_t tag = wild.tags[wild.judged++ % DEPTH];

		if (tag)
			take_in_order(tag_sender(tag), LANE_ANY, tag_number(tag));
	}
}

void tagged_receive_any(struct contact *contact)
{
	struct task *task;

	if (wild.posted - wild.judged == DEPTH)
		return;
	task = new_receive(0, LANE_ANY, ANY_LENGTH_MAX, wild_ended);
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
	struct task *task = new_receive(from, LANE_PROBED, found->length, probed_ended);
	int err;

	check_envelope(found, LANE_PROBED, message_name(from, self.id, LANE_PROBED, number));
	task->number = number;
	if (claim) {
		take_in_order(from, LANE_PROBED, number);
		task_started_and_awaited(task, MUST(memtug_claim_receive(claim, task->in.data,
									 task->in.length, &task->op,
									 task->handle)));
		return;
	}
	/* Its sender may withdraw it first. */
	task_use_request(task);
	err = memtug_tag_receive_wait(self.endpoint, found->peer, found->tag, 0, task->in.data,
				      task->in.length, &task->op, dice(3), task->handle);
	if (err != -ETIMEDOUT)
		take_in_order(from, LANE_PROBED, number);
	task_blocked(task, err);
}

void tagged_probe(struct contact *contact)
{
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found, .space = LANE_PROBED };
	struct memtug_peer *source = one_in(2) ? contact->peer : NULL;
	struct memtug_claim *claim = NULL;
	int err = memtug_tag_probe(self.endpoint, source, 0, ALL_BITS, &op, one_in(32),
				   one_in(2) ? &claim : NULL);

	if (err == -ETIMEDOUT || !succeeded(err, source ? contact->id : self.id, "probe"))
		return;
	tally(TALLY_PROBES, 1);
	receive_probed(&found, claim);
}
