// SPDX-License-Identifier: GPL-2.0
/* Handlers that read long active messages in their senders' buffers. */
#include "harness.h"

#define ID 1
#define LENGTH (4 * MIB)

struct exchange {
	struct node *from, *to;
	enum memory memory;
	uint64_t offset, length;
	void (*meanwhile)(struct exchange *exchange); /* in the handler, between its two readings */
	unsigned char *bytes; /* in the sender */
	int send_status;
	unsigned int handled;
	bool intact; /* at the second reading */
	int verdict;
};

FIXTURE(in_place)
{
	struct exchange *exchange;
};

FIXTURE_VARIANT(in_place)
{
	struct route route;
};

ROUTE_VARIANT(in_place, allocator, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, ROUTE_PLAIN);
ROUTE_VARIANT(in_place, malloc, MEMTUG_PATH_MAPPED, FROM_MALLOC, ROUTE_PLAIN);

static void handle(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct exchange *exchange = arg;

	CHECK(length == exchange->length && (uintptr_t)data % 8 == 0);
	CHECK(same(noise(1), data, length));
	if (exchange->meanwhile)
		exchange->meanwhile(exchange);
	exchange->intact = !memcmp(noise(1), data, length);
	exchange->verdict = memtug_am_check(peer);
	exchange->handled++;
}

FIXTURE_SETUP(in_place)
{
	struct exchange *exchange;

	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	exchange = shared(sizeof(*exchange));
	*exchange = (struct exchange){ .memory = variant->route.memory, .length = LENGTH };
	exchange->from = node_spawn("");
	exchange->to = node_open("");
	MUST(memtug_am_set_handler(exchange->to->endpoint, ID, handle, exchange));
	MUST(memtug_am_set_flags(exchange->to->endpoint, ID, MEMTUG_AM_IN_PLACE));
	settle(exchange->from, exchange->to);
	self->exchange = exchange;
}

CHECKED_TEARDOWN(in_place)

static void note_end(int status, void *exchange)
{
	STORE(((struct exchange *)exchange)->send_status, status);
}

static void post(struct node *node, void *arg)
{
	struct exchange *exchange = arg;
	struct memtug_op op = { .size = sizeof(op), .done = note_end, .arg = exchange };

	if (exchange->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(node->endpoint, LENGTH + 8, NULL,
					 (void **)&exchange->bytes));
	else
		exchange->bytes = map_pages(LENGTH + 8, PROT_READ | PROT_WRITE);
	memcpy(exchange->bytes + exchange->offset, noise(1), exchange->length);
	exchange->send_status = -EINPROGRESS;
	MUST(memtug_am_send(peer_of(node, exchange->to), ID, exchange->bytes + exchange->offset,
			    exchange->length, &op, NULL));
}

/* Returns what memtug_am_check() told the handler. */
static int deliver(struct exchange *exchange)
{
	unsigned int before = exchange->handled;

	exchange->to->paused = true;
	node_call(exchange->from, post, exchange);
	exchange->to->paused = false;
	WAIT_UNTIL(exchange->handled > before);
	return exchange->verdict;
}

static int send_status(struct exchange *exchange)
{
	WAIT_UNTIL(LOAD(exchange->send_status) != -EINPROGRESS);
	return exchange->send_status;
}

static void scribble(struct node *node, void *arg)
{
	struct exchange *exchange = arg;

	tick_for(5);
	CHECK_EQ(-EINPROGRESS, exchange->send_status);
	exchange->bytes[LENGTH / 2]++;
}

/* The handler's own node must make no progress while the handler waits for the sender. */
static void have_sender(struct exchange *exchange, node_fn *fn)
{
	exchange->to->paused = true;
	node_call(exchange->from, fn, exchange);
	exchange->to->paused = false;
}

static void change_a_byte(struct exchange *exchange)
{
	have_sender(exchange, scribble);
}

TEST_F(in_place, the_handler_sees_the_senders_own_bytes_and_the_send_ends_after_it)
{
	self->exchange->meanwhile = change_a_byte;
	self->exchange->offset = 8;
	EXPECT_EQ(1, deliver(self->exchange));
	EXPECT_FALSE(self->exchange->intact);
	EXPECT_EQ(0, send_status(self->exchange));
	node_deliver(self->exchange->from, self->exchange->to, MIB);
}

TEST_F(in_place, a_short_or_unaligned_message_is_a_copy_and_so_is_any_unless_asked)
{
	struct exchange *exchange = self->exchange;
	const struct exchange plain = *exchange;

	for (int which = 0; which < 3; which++) {
		*exchange = plain;
		exchange->length = which == 0 ? KIB : LENGTH;
		exchange->offset = which == 1 ? 4 : 0;
		ASSERT_EQ(0, memtug_am_set_flags(exchange->to->endpoint, ID,
						 which != 2 ? MEMTUG_AM_IN_PLACE : 0));
		EXPECT_EQ(0, deliver(exchange));
		EXPECT_EQ(0, send_status(exchange));
	}
	EXPECT_EQ(-EINVAL, memtug_am_set_flags(exchange->to->endpoint, MEMTUG_AM_IDS, 0));
	EXPECT_EQ(-EINVAL,
		  memtug_am_set_flags(exchange->to->endpoint, ID, MEMTUG_AM_IN_PLACE << 1));
}

TEST_F(in_place, a_buffer_that_cannot_be_mapped_is_copied)
{
	struct exchange *exchange = self->exchange;

	exchange->to = node_open("paths=cma,copy");
	node_exit(exchange->from);
	exchange->from = node_spawn("");
	MUST(memtug_am_set_handler(exchange->to->endpoint, ID, handle, exchange));
	MUST(memtug_am_set_flags(exchange->to->endpoint, ID, MEMTUG_AM_IN_PLACE));
	EXPECT_EQ(0, deliver(exchange));
	EXPECT_EQ(0, send_status(exchange));
}

TEST_F(in_place, the_message_waits_for_its_handler_while_others_go_past)
{
	struct exchange *exchange = self->exchange;
	uint64_t before = exchange->to->received;

	MUST(memtug_am_set_handler(exchange->to->endpoint, ID, NULL, NULL));
	node_call(exchange->from, post, exchange);
	node_send(exchange->from, exchange->to, 3, 8);
	WAIT_UNTIL(exchange->to->logged[MEMTUG_LOG_WARNING]);
	WAIT_UNTIL(exchange->to->received == before + 3);
	EXPECT_EQ(0, exchange->handled);
	MUST(memtug_am_set_handler(exchange->to->endpoint, ID, handle, exchange));
	WAIT_UNTIL(exchange->handled);
	EXPECT_TRUE(exchange->handled == 1 && exchange->intact);
	EXPECT_EQ(0, send_status(exchange));
}

static void close_and_reuse(struct node *node, void *arg)
{
	struct exchange *exchange = arg;

	node_close(node);
	if (exchange->memory == FROM_MALLOC)
		memset(exchange->bytes, 0, LENGTH);
}

static void close_sender(struct exchange *exchange)
{
	have_sender(exchange, close_and_reuse);
}

TEST_F(in_place, the_check_tells_that_the_sender_closed_under_the_handler)
{
	self->exchange->meanwhile = close_sender;
	EXPECT_EQ(-ESTALE, deliver(self->exchange));
	EXPECT_EQ(-ECANCELED, send_status(self->exchange));
}

static void kill_sender(struct exchange *exchange)
{
	node_kill(exchange->from);
}

TEST_F(in_place, a_sender_killed_under_the_handler_raises_no_signal)
{
	struct exchange *exchange = self->exchange;
	int verdict;

	exchange->meanwhile = kill_sender;
	verdict = deliver(exchange);
	EXPECT_TRUE(verdict == -ESTALE || (verdict == 1 && exchange->intact));
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(exchange->to, exchange->from)));
}

static void unmap_a_page(struct node *node, void *exchange)
{
	SYS(munmap(((struct exchange *)exchange)->bytes + MIB, page_size()));
}

static void make_a_hole(struct exchange *exchange)
{
	have_sender(exchange, unmap_a_page);
}

TEST_F(in_place, the_check_never_vouches_for_a_hole)
{
	struct exchange *exchange = self->exchange;
	int verdict;

	exchange->meanwhile = make_a_hole;
	verdict = deliver(exchange);
	EXPECT_EQ(exchange->intact ? 1 : -EFAULT, verdict);
}

TEST_HARNESS_MAIN
