// SPDX-License-Identifier: GPL-2.0
/*
 * Transfers of 2 GiB + 1 byte, more than one system call moves or an int counts.
 *
 * To spare the node's memory, the long range on each side is one small memfd mapped over and over,
 * then a tail of its own. Every byte is really moved. The period divides no power of two and the
 * tail starts before the kernel's limit for one call, so a slip at either shows in the data.
 */
#include "harness.h"

#define LENGTH (2 * GIB + 1)
#define PERIOD (3 * MIB)
#define TAIL_START ((2 * GIB - MIB) / PERIOD * PERIOD)
#define TAIL (LENGTH - TAIL_START)
#define SPAN (TAIL_START + PERIOD)

struct side {
	enum memory memory;
	unsigned char *bytes;
	uint64_t seed;
	struct target target;
};

FIXTURE(large)
{
	struct ends ends;
};

ROUTE_VARIANTS(large);

/* The length cannot be scaled down, so a short run keeps only what needs the module. */
static const char *short_run_skip_reason(void)
{
	return scaled(100, 0) < 100 ? "needs no module, so it is left to a run at full scale" :
				      NULL;
}

/* Leave as much again, so as not to be the one who pushes the node over. */
static const char *memory_skip_reason(void)
{
	uint64_t available = KIB * proc_number("/proc/meminfo", "MemAvailable");

	return available < 2 * LENGTH ? "needs 4 GiB of available memory" : NULL;
}

static const char *size_skip_reason(const struct route *route)
{
	if (route->memory == FROM_ALLOCATOR)
		return short_run_skip_reason() ?: memory_skip_reason();
	return route->path < MEMTUG_PATH_CMA ? NULL : short_run_skip_reason();
}

FIXTURE_SETUP(large)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	SKIP_IF(size_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
}

CHECKED_TEARDOWN(large)

static unsigned char *map_aliases(void)
{
	unsigned char *bytes = map_pages(SPAN, PROT_NONE);
	int fd = (int)SYS(memfd_create("aliased", 0));

	SYS(ftruncate(fd, 2 * PERIOD));
	for (uint64_t at = 0; at < SPAN; at += PERIOD)
		SYS(mmap(bytes + at, PERIOD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
			 at < TAIL_START ? 0 : PERIOD));
	close(fd);
	return bytes;
}

static void fill(struct node *node, void *arg)
{
	struct side *side = arg;

	for (uint64_t at = 0; at < (side->memory == FROM_MALLOC ? 1 : TAIL_START); at += PERIOD)
		memcpy(side->bytes + at, noise(side->seed), PERIOD);
	memcpy(side->bytes + TAIL_START, noise(side->seed + 1), TAIL);
}

static void verify(struct node *node, void *arg)
{
	struct side *side = arg;

	for (uint64_t at = 0; at < (side->memory == FROM_MALLOC ? 1 : TAIL_START); at += PERIOD)
		CHECK(same(noise(side->seed), side->bytes + at, PERIOD));
	CHECK(same(noise(side->seed + 1), side->bytes + TAIL_START, TAIL));
	CHECK(all_zero(side->bytes + LENGTH, 100));
}

static void register_side(struct node *node, void *arg)
{
	struct side *side = arg;

	if (side->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(node->endpoint, LENGTH, NULL, (void **)&side->bytes));
	else
		side->bytes = map_aliases();
	fill(node, side);
	MUST(memtug_region_register(node->endpoint, side->bytes, LENGTH, READ_WRITE,
				    &side->target.region));
	side->target.key = key_of(side->target.region);
}

static void deregister_side(struct node *node, void *arg)
{
	struct side *side = arg;

	memtug_region_deregister(side->target.region);
	if (side->memory == FROM_MALLOC)
		SYS(munmap(side->bytes, SPAN));
}

TEST_F(large, two_gibibytes_and_a_byte_are_got_and_put)
{
	struct side *owner = shared(sizeof(*owner)), local = { .seed = 10 };
	struct memtug_remote *remote;

	*owner = (struct side){ .memory = variant->route.memory, .seed = local.seed };
	owner->target = (struct target){ .owner = self->ends.owner, .access = READ_WRITE };
	node_call(self->ends.owner, register_side, owner);
	remote = ends_reach(&self->ends, &owner->target);
	EXPECT_EQ(LENGTH, memtug_remote_length(remote));

	local.bytes = map_aliases();
	ASSERT_EQ(0, memtug_get(remote, 0, local.bytes, LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_flush(self->ends.peer, MEMTUG_FOREVER));
	verify(NULL, &local);

	local.seed = 20;
	owner->seed = local.seed;
	fill(NULL, &local);
	ASSERT_EQ(0, memtug_put(remote, 0, local.bytes, LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_flush(self->ends.peer, MEMTUG_FOREVER));
	node_call(self->ends.owner, verify, owner);
	EXPECT_EQ((int)variant->route.path, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	node_call(self->ends.owner, deregister_side, owner);
	munmap(local.bytes, SPAN);
}

/* The module's paths take the same chunks as these, and would be very slow under emulation. */
FIXTURE(large_tagged)
{
	struct ends ends;
};

FIXTURE_VARIANT(large_tagged)
{
	struct route route;
};

ROUTE_VARIANT(large_tagged, mapped, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, ROUTE_PLAIN);
ROUTE_VARIANT(large_tagged, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(large_tagged, copy, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_PLAIN);

FIXTURE_SETUP(large_tagged)
{
	test_begin();
	SKIP_IF(size_skip_reason(&variant->route) ?: route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
}

CHECKED_TEARDOWN(large_tagged)

struct sender {
	struct side side;
	struct node *to;
};

static void send_it(struct node *node, void *arg)
{
	struct sender *sender = arg;

	register_side(node, &sender->side);
	MUST(memtug_tag_send_wait(peer_of(node, sender->to), 0, sender->side.bytes, LENGTH, NULL,
				  MEMTUG_FOREVER, NULL));
	deregister_side(node, &sender->side);
}

TEST_F(large_tagged, two_gibibytes_and_a_byte_are_sent_and_received)
{
	struct sender *sender = shared(sizeof(*sender));
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found };
	struct side local = { .bytes = map_aliases(), .seed = 10 };

	sender->side = (struct side){ .memory = variant->route.memory, .seed = local.seed };
	sender->to = self->ends.initiator;
	node_post(self->ends.owner, send_it, sender);
	ASSERT_EQ(0, memtug_tag_receive_wait(sender->to->endpoint, NULL, 0, 0, local.bytes,
					     LENGTH + 100, &op, MEMTUG_FOREVER, NULL));
	EXPECT_TRUE(found.length == LENGTH && found.received == LENGTH);
	EXPECT_EQ(variant->route.path, found.path);
	verify(NULL, &local);
	munmap(local.bytes, SPAN);
}

PLAIN_FIXTURE(large_message)

static void verify_message(struct memtug_peer *peer, const void *data, uint64_t length, void *node)
{
	CHECK_EQ(LENGTH, length);
	for (uint64_t at = 0; at < TAIL_START; at += PERIOD)
		CHECK(same(noise(0), (const char *)data + at, PERIOD));
	CHECK(same(noise(1), (const char *)data + TAIL_START, TAIL));
	((struct node *)node)->received++;
}

/* The receiver has to hold all of it. */
TEST_F(large_message, two_gibibytes_and_a_byte_arrive_whole)
{
	struct node *sender = node_open(""), *receiver = node_open("");
	struct side side = {};

	SKIP_IF(short_run_skip_reason() ?: memory_skip_reason());
	side.bytes = map_aliases();
	fill(NULL, &side);
	ASSERT_EQ(0, memtug_am_set_handler(receiver->endpoint, 0, verify_message, receiver));
	ASSERT_EQ(0, memtug_am_send(peer_of(sender, receiver), 0, side.bytes, LENGTH, NULL, NULL));
	EXPECT_EQ(0, flush(peer_of(sender, receiver)));
	WAIT_UNTIL(receiver->received);
	munmap(side.bytes, SPAN);
}

TEST_HARNESS_MAIN
