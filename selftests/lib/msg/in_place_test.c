// SPDX-License-Identifier: GPL-2.0
/* Handlers that read long active messages in their senders' buffers. */
#include "harness.h"

#define ID 1
#define LENGTH (4 * MIB)

struct visit {
	struct node *from, *to;
	enum memory memory;
	uint64_t offset, length;
	void (*meanwhile)(struct visit *visit); /* in the handler, between its two readings */
	unsigned char *bytes; /* in the sender */
	int send_status;
	unsigned int handled;
	bool intact; /* at the second reading */
	int verdict;
};

FIXTURE(in_place)
{
	struct visit *visit;
};

FIXTURE_VARIANT(in_place)
{
	struct route route;
};

ROUTE_VARIANT(in_place, allocator, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, TWIST_NONE);
ROUTE_VARIANT(in_place, malloc, MEMTUG_PATH_MAPPED, FROM_MALLOC, TWIST_NONE);

static void handle(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct visit *visit = arg;

	CHECK(length == visit->length && (uintptr_t)data % 8 == 0);
	CHECK(same(noise(1), data, length));
	if (visit->meanwhile)
		visit->meanwhile(visit);
	visit->intact = !memcmp(noise(1), data, length);
	visit->verdict = memtug_am_check(peer);
	visit->handled++;
}

FIXTURE_SETUP(in_place)
{
	struct visit *visit;

	test_begin();
	SKIP_IF(route_obstacle(&variant->route));
	visit = shared(sizeof(*visit));
	*visit = (struct visit){ .memory = variant->route.memory, .length = LENGTH };
	visit->from = node_spawn("");
	visit->to = node_open("");
	MUST(memtug_am_set_handler(visit->to->endpoint, ID, handle, visit));
	MUST(memtug_am_set_flags(visit->to->endpoint, ID, MEMTUG_AM_IN_PLACE));
	settle(visit->from, visit->to);
	self->visit = visit;
}

CHECKED_TEARDOWN(in_place)

static void note_end(int status, void *visit)
{
	STORE(((struct visit *)visit)->send_status, status);
}

static void post(struct node *node, void *arg)
{
	struct visit *visit = arg;
	struct memtug_op op = { .size = sizeof(op), .done = note_end, .arg = visit };

	if (visit->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(node->endpoint, LENGTH + 8, NULL, (void **)&visit->bytes));
	else
		visit->bytes = map_pages(LENGTH + 8, PROT_READ | PROT_WRITE);
	memcpy(visit->bytes + visit->offset, noise(1), visit->length);
	visit->send_status = -EINPROGRESS;
	MUST(memtug_am_send(peer_of(node, visit->to), ID, visit->bytes + visit->offset,
			    visit->length, &op, NULL));
}

/* Returns what memtug_am_check() told the handler. */
static int deliver(struct visit *visit)
{
	unsigned int before = visit->handled;

	visit->to->paused = true;
	node_call(visit->from, post, visit);
	visit->to->paused = false;
	WAIT_UNTIL(visit->handled > before);
	return visit->verdict;
}

static int send_status(struct visit *visit)
{
	WAIT_UNTIL(LOAD(visit->send_status) != -EINPROGRESS);
	return visit->send_status;
}

static void scribble(struct node *node, void *arg)
{
	struct visit *visit = arg;

	tick_for(5);
	CHECK_EQ(-EINPROGRESS, visit->send_status);
	visit->bytes[LENGTH / 2]++;
}

/* The handler's own node must make no progress while the handler waits for the sender. */
static void have_sender(struct visit *visit, node_fn *fn)
{
	visit->to->paused = true;
	node_call(visit->from, fn, visit);
	visit->to->paused = false;
}

static void change_a_byte(struct visit *visit)
{
	have_sender(visit, scribble);
}

TEST_F(in_place, the_handler_sees_the_senders_own_bytes_and_the_send_ends_after_it)
{
	self->visit->meanwhile = change_a_byte;
	self->visit->offset = 8;
	EXPECT_EQ(1, deliver(self->visit));
	EXPECT_FALSE(self->visit->intact);
	EXPECT_EQ(0, send_status(self->visit));
	node_deliver(self->visit->from, self->visit->to, MIB);
}

TEST_F(in_place, a_short_or_unaligned_message_is_a_copy_and_so_is_any_unless_asked)
{
	struct visit *visit = self->visit;
	const struct visit plain = *visit;

	for (int which = 0; which < 3; which++) {
		*visit = plain;
		visit->length = which == 0 ? KIB : LENGTH;
		visit->offset = which == 1 ? 4 : 0;
		ASSERT_EQ(0, memtug_am_set_flags(visit->to->endpoint, ID,
						 which != 2 ? MEMTUG_AM_IN_PLACE : 0));
		EXPECT_EQ(0, deliver(visit));
		EXPECT_EQ(0, send_status(visit));
	}
	EXPECT_EQ(-EINVAL, memtug_am_set_flags(visit->to->endpoint, MEMTUG_AM_IDS, 0));
	EXPECT_EQ(-EINVAL, memtug_am_set_flags(visit->to->endpoint, ID, MEMTUG_AM_IN_PLACE << 1));
}

TEST_F(in_place, a_buffer_that_cannot_be_mapped_is_copied)
{
	struct visit *visit = self->visit;

	visit->to = node_open("paths=cma,copy");
	node_exit(visit->from);
	visit->from = node_spawn("");
	MUST(memtug_am_set_handler(visit->to->endpoint, ID, handle, visit));
	MUST(memtug_am_set_flags(visit->to->endpoint, ID, MEMTUG_AM_IN_PLACE));
	EXPECT_EQ(0, deliver(visit));
	EXPECT_EQ(0, send_status(visit));
}

TEST_F(in_place, the_message_waits_for_its_handler_and_keeps_its_place)
{
	struct visit *visit = self->visit;
	uint64_t before = visit->to->received;

	MUST(memtug_am_set_handler(visit->to->endpoint, ID, NULL, NULL));
	node_call(visit->from, post, visit);
	node_send(visit->from, visit->to, 3, 8);
	WAIT_UNTIL(visit->to->logged[MEMTUG_LOG_WARNING]);
	tick_for(5);
	EXPECT_EQ(before, visit->to->received);
	MUST(memtug_am_set_handler(visit->to->endpoint, ID, handle, visit));
	WAIT_UNTIL(visit->to->received > before);
	EXPECT_TRUE(visit->handled == 1 && visit->intact);
	EXPECT_EQ(0, send_status(visit));
}

static void close_and_reuse(struct node *node, void *arg)
{
	struct visit *visit = arg;

	node_close(node);
	if (visit->memory == FROM_MALLOC)
		memset(visit->bytes, 0, LENGTH);
}

static void close_sender(struct visit *visit)
{
	have_sender(visit, close_and_reuse);
}

TEST_F(in_place, the_check_tells_that_the_sender_closed_under_the_handler)
{
	self->visit->meanwhile = close_sender;
	EXPECT_EQ(-ESTALE, deliver(self->visit));
	EXPECT_EQ(-ECANCELED, send_status(self->visit));
}

static void kill_sender(struct visit *visit)
{
	node_kill(visit->from);
}

TEST_F(in_place, a_sender_killed_under_the_handler_raises_no_signal)
{
	struct visit *visit = self->visit;
	int verdict;

	visit->meanwhile = kill_sender;
	verdict = deliver(visit);
	EXPECT_TRUE(verdict == -ESTALE || (verdict == 1 && visit->intact));
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(visit->to, visit->from)));
}

static void unmap_a_page(struct node *node, void *visit)
{
	SYS(munmap(((struct visit *)visit)->bytes + MIB, page_size()));
}

static void make_a_hole(struct visit *visit)
{
	have_sender(visit, unmap_a_page);
}

TEST_F(in_place, the_check_never_vouches_for_a_hole)
{
	struct visit *visit = self->visit;
	int verdict;

	visit->meanwhile = make_a_hole;
	verdict = deliver(visit);
	EXPECT_EQ(visit->intact ? 1 : -EFAULT, verdict);
}

TEST_HARNESS_MAIN
