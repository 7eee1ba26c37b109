// SPDX-License-Identifier: GPL-2.0
/*
 * A seeded mix of tagged calls, against a model that is two lists.
 *
 * With one order of messages and one of receives, the pairs do not depend on how the two orders
 * interleave. So the model need not know when a message arrives, as long as one sender at a time
 * has any on their way, and none has when a probe or a cancellation looks.
 */
#include "harness.h"

#define SENDERS 3
#define OPEN_MAX 60
#define TINY "eager_threshold=1K inline_threshold=100 credits=2 fast_box_size=4K max_fragments=5"

struct list {
	struct tag_op *items[OPEN_MAX];
	unsigned int count;
};

struct pair {
	struct tag_op *send, *receive;
};

FIXTURE(model)
{
	struct node *to, *senders[SENDERS];
	struct node *sending; /* the one whose messages may still be on their way */
	struct list messages, receives;
	struct pair *pairs;
	uint64_t paired, serial, state;
};

FIXTURE_VARIANT(model)
{
	uint64_t seed;
	const char *settings;
};

FIXTURE_VARIANT_ADD(model, defaults){ 1, "" };
FIXTURE_VARIANT_ADD(model, tiny){ 2, TINY " paths=copy" };
FIXTURE_VARIANT_ADD(model, low_limit){ 3, "unexpected_limit=64K fast_box_count=1" };
FIXTURE_VARIANT_ADD(model, bare){ 5, "unexpected_limit=0 max_regions=2 piece_size=1K" };
FIXTURE_VARIANT_ADD(model, rendezvous){ 4, TINY " single_copy_threshold=2K paths=cma,copy" };

FIXTURE_SETUP(model)
{
	test_begin();
	self->to = node_open(variant->settings);
	self->senders[0] = self->to;
	self->senders[1] = node_open(variant->settings);
	self->senders[2] = node_open("");
	self->state = variant->seed;
}

CHECKED_TEARDOWN(model)

typedef FIXTURE_DATA(model) model_t;
typedef void step_fn(model_t *self);

static uint64_t below(model_t *self, uint64_t limit)
{
	return random_next(&self->state) % limit;
}

/* Few enough values to collide, in bits far enough apart to spread over any table. */
static uint64_t some_bits(model_t *self)
{
	uint64_t bits = below(self, 32);

	return (bits & 3) | (bits & 4) << 29 | (bits & 8) << 29 | (bits & 16) << 59;
}

static uint64_t some_length(model_t *self)
{
	static const uint64_t limits[] = { 1, 60, 60, 60, 2 * KIB, 2 * KIB, 40 * KIB, 300 * KIB };

	return below(self, limits[below(self, ARRAY_SIZE(limits))]);
}

static struct tag_op some_receive(model_t *self)
{
	struct tag_op plan = { .node = self->to };
	uint64_t kind = below(self, 4);

	plan.peer = below(self, 2) ? self->senders[below(self, SENDERS)] : NULL;
	plan.tag = some_bits(self);
	plan.ignore = kind == 0 ? ANY_TAG : kind == 1 ? 0 : some_bits(self);
	plan.space = below(self, 8) ? 0 : MEMTUG_TAG_SPACES - 1;
	plan.length = below(self, 2) ? 300 * KIB : some_length(self);
	plan.pieces = below(self, 4) ? 0 : below(self, 9);
	return plan;
}

static bool matches(const struct tag_op *send, const struct tag_op *receive)
{
	return send->space == receive->space && (!receive->peer || receive->peer == send->node) &&
	       !((send->tag ^ receive->tag) & ~receive->ignore);
}

static struct tag_op *take(struct list *list, unsigned int index)
{
	struct tag_op *tag_op = list->items[index];

	list->count--;
	memmove(list->items + index, list->items + index + 1,
		(list->count - index) * sizeof(*list->items));
	return tag_op;
}

static int oldest_message(const model_t *self, const struct tag_op *receive)
{
	for (unsigned int i = 0; i < self->messages.count; i++)
		if (matches(self->messages.items[i], receive))
			return (int)i;
	return -1;
}

static void pair_up(model_t *self, struct tag_op *send, struct tag_op *receive)
{
	self->pairs[self->paired++] = (struct pair){ send, receive };
}

static void let_arrive(model_t *self)
{
	if (self->sending)
		node_deliver(self->sending, self->to, 0);
	self->sending = NULL;
}

static void send_one(model_t *self)
{
	struct tag_op plan = { .peer = self->to, .immediate = ++self->serial }, *send;

	if (self->messages.count == OPEN_MAX)
		return;
	if (!self->sending || !below(self, 6)) {
		let_arrive(self);
		self->sending = self->senders[below(self, SENDERS)];
	}
	plan.node = self->sending;
	plan.tag = some_bits(self);
	plan.length = some_length(self);
	plan.flags = below(self, 5) ? 0 : MEMTUG_OP_SYNC;
	plan.space = below(self, 8) ? 0 : MEMTUG_TAG_SPACES - 1;
	plan.pieces = below(self, 4) ? 0 : below(self, 9);
	plan.memory = below(self, 16) ? FROM_MALLOC : FROM_ALLOCATOR;
	send = tag_op_send(&plan);
	for (unsigned int i = 0; i < self->receives.count; i++) {
		if (matches(send, self->receives.items[i])) {
			pair_up(self, send, take(&self->receives, i));
			return;
		}
	}
	self->messages.items[self->messages.count++] = send;
}

static void post(model_t *self, const struct tag_op *plan)
{
	int index = oldest_message(self, plan);

	if (index >= 0)
		pair_up(self, take(&self->messages, index), tag_op_receive(plan));
	else if (self->receives.count < OPEN_MAX)
		self->receives.items[self->receives.count++] = tag_op_receive(plan);
}

static void receive_one(model_t *self)
{
	struct tag_op plan = some_receive(self);

	post(self, &plan);
}

static void probe_one(model_t *self)
{
	struct tag_op plan = some_receive(self);
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found, .space = plan.space };
	struct memtug_peer *source = plan.peer ? peer_of(self->to, plan.peer) : NULL;
	int index = oldest_message(self, &plan);

	let_arrive(self);
	CHECK_EQ(index < 0 ? -ETIMEDOUT : 0,
		 memtug_tag_probe(self->to->endpoint, source, plan.tag, plan.ignore, &op, 0,
				  below(self, 2) ? &plan.claim : NULL));
	if (index >= 0)
		CHECK_EQ(self->messages.items[index]->immediate, found.immediate);
	if (plan.claim)
		post(self, &plan);
}

static void cancel_receive(model_t *self)
{
	struct tag_op *receive;

	if (!self->receives.count)
		return;
	let_arrive(self);
	receive = take(&self->receives, below(self, self->receives.count));
	CHECK_EQ(0, tag_op_cancel(receive));
	CHECK_EQ(-ECANCELED, outcome(receive));
}

/* Whether the send is still open is the library's choice, unless it is synchronous. */
static void cancel_send(model_t *self)
{
	unsigned int index;
	struct tag_op *send;

	if (!self->messages.count)
		return;
	index = below(self, self->messages.count);
	send = self->messages.items[index];
	if (tag_op_cancel(send))
		CHECK(!(send->flags & MEMTUG_OP_SYNC));
	else
		CHECK_EQ(-ECANCELED, outcome(take(&self->messages, index)));
}

static void progress_one(model_t *self)
{
	MUST(memtug_endpoint_progress(self->senders[below(self, SENDERS)]->endpoint));
}

static void check_pair(model_t *self, const struct pair *pair)
{
	CHECK_EQ(pair->send->length > pair->receive->length ? -EMSGSIZE : 0,
		 outcome(pair->receive));
	CHECK_EQ(pair->send->immediate, pair->receive->envelope.immediate);
	CHECK(pair->receive->envelope.peer == peer_of(self->to, pair->send->node));
	CHECK_EQ(0, outcome(pair->send));
}

TEST_F(model, every_message_goes_to_the_receive_that_two_lists_would_give_it)
{
	static step_fn *const steps[] = {
		send_one,  send_one,	   send_one,	receive_one,  receive_one,
		probe_one, cancel_receive, cancel_send, progress_one, progress_one,
	};
	uint64_t count = scaled(12000, 1000), checked = 0;

	self->pairs = scratch((count + OPEN_MAX) * sizeof(*self->pairs));
	for (uint64_t i = 0; i < count; i++) {
		/* Tides, so that each list is long at times and empty at others. */
		if (!below(self, 4))
			(i / 500 % 2 ? send_one : receive_one)(self);
		else
			steps[below(self, ARRAY_SIZE(steps))](self);
		while (checked + 100 < self->paired)
			check_pair(self, &self->pairs[checked++]);
	}
	while (self->messages.count)
		receive_one(self);
	while (checked < self->paired)
		check_pair(self, &self->pairs[checked++]);
	while (self->receives.count)
		cancel_receive(self);
	EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
	EXPECT_GT(self->paired, count / 5);
}

/* No model can say which wins. But a message arrives, in its turn, if and only if its send says so. */
TEST_F(model, cancellations_that_cross_their_matches_lose_and_repeat_nothing)
{
	uint64_t count = scaled(1500, 200), posted = 0, arrived = 0;
	struct tag_op **sends = scratch(count * sizeof(*sends));
	struct tag_op **receives = scratch(2 * count * sizeof(*receives));

	for (uint64_t i = 0; i < count; i++) {
		sends[i] = SEND(self->senders[1], self->to, .length = some_length(self),
				.immediate = i + 1, .flags = below(self, 2) * MEMTUG_OP_SYNC);
		if (below(self, 2))
			receives[posted++] = RECEIVE(self->to, .length = 300 * KIB);
		for (uint64_t calls = below(self, 8); calls; calls--)
			progress_one(self);
		if (below(self, 2))
			tag_op_cancel(sends[i - below(self, i < 8 ? i + 1 : 8)]);
	}
	for (uint64_t i = 0; i < count; i++) {
		if (arrived == posted)
			receives[posted++] = RECEIVE(self->to, .length = 300 * KIB);
		if (outcome(sends[i]))
			CHECK_EQ(-ECANCELED, sends[i]->status);
		else
			CHECK_EQ(i + 1, immediate_of(receives[arrived++]));
	}
	settle(self->senders[1], self->to);
	EXPECT_FALSE(holds(self->to, 0, 0));
	EXPECT_TRUE(arrived > 0 && arrived < count);
	EXPECT_TRUE(arrived == posted || receives[arrived]->status == -EINPROGRESS);
}

TEST_HARNESS_MAIN
