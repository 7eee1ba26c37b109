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
static const char *short_run_obstacle(void)
{
	return scaled(100, 0) < 100 ? "needs no module, so it is left to a run at full scale" :
				      NULL;
}

/* Leave as much again, so as not to be the one who pushes the node over. */
static const char *memory_obstacle(void)
{
	uint64_t available = KIB * proc_number("/proc/meminfo", "MemAvailable");

	return available < 2 * LENGTH ? "needs 4 GiB of available memory" : NULL;
}

static const char *size_obstacle(const struct route *route)
{
	if (route->memory == FROM_ALLOCATOR)
		return short_run_obstacle() ?: memory_obstacle();
	return route->path < MEMTUG_PATH_CMA ? NULL : short_run_obstacle();
}

FIXTURE_SETUP(large)
{
	test_begin();
	SKIP_IF(route_obstacle(&variant->route));
	SKIP_IF(size_obstacle(&variant->route));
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

static void offer(struct node *node, void *arg)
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

static void withdraw(struct node *node, void *arg)
{
	struct side *side = arg;

	memtug_region_deregister(side->target.region);
	if (side->memory == FROM_MALLOC)
		SYS(munmap(side->bytes, SPAN));
}

TEST_F(large, two_gibibytes_and_a_byte_are_got_and_put)
{
	struct side *far = shared(sizeof(*far)), near = { .seed = 10 };
	struct memtug_remote *remote;

	*far = (struct side){ .memory = variant->route.memory, .seed = near.seed };
	far->target = (struct target){ .owner = self->ends.owner, .access = READ_WRITE };
	node_call(self->ends.owner, offer, far);
	remote = ends_reach(&self->ends, &far->target);
	EXPECT_EQ(LENGTH, memtug_remote_length(remote));

	near.bytes = map_aliases();
	ASSERT_EQ(0, memtug_get(remote, 0, near.bytes, LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_flush(self->ends.peer, MEMTUG_FOREVER));
	verify(NULL, &near);

	near.seed = 20;
	far->seed = near.seed;
	fill(NULL, &near);
	ASSERT_EQ(0, memtug_put(remote, 0, near.bytes, LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_flush(self->ends.peer, MEMTUG_FOREVER));
	node_call(self->ends.owner, verify, far);
	EXPECT_EQ((int)variant->route.path, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	node_call(self->ends.owner, withdraw, far);
	munmap(near.bytes, SPAN);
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

ROUTE_VARIANT(large_tagged, mapped, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, TWIST_NONE);
ROUTE_VARIANT(large_tagged, cma, MEMTUG_PATH_CMA, FROM_MALLOC, TWIST_NONE);
ROUTE_VARIANT(large_tagged, copy, MEMTUG_PATH_COPY, FROM_MALLOC, TWIST_NONE);

FIXTURE_SETUP(large_tagged)
{
	test_begin();
	SKIP_IF(size_obstacle(&variant->route) ?: route_obstacle(&variant->route));
	ends_open(&self->ends, &variant->route);
}

CHECKED_TEARDOWN(large_tagged)

struct haul {
	struct side side;
	struct node *to;
};

static void send_it(struct node *node, void *arg)
{
	struct haul *haul = arg;

	offer(node, &haul->side);
	MUST(memtug_tag_send_wait(peer_of(node, haul->to), 0, haul->side.bytes, LENGTH, NULL,
				  MEMTUG_FOREVER, NULL));
	withdraw(node, &haul->side);
}

TEST_F(large_tagged, two_gibibytes_and_a_byte_are_sent_and_received)
{
	struct haul *haul = shared(sizeof(*haul));
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found };
	struct side near = { .bytes = map_aliases(), .seed = 10 };

	haul->side = (struct side){ .memory = variant->route.memory, .seed = near.seed };
	haul->to = self->ends.initiator;
	node_post(self->ends.owner, send_it, haul);
	ASSERT_EQ(0, memtug_tag_receive_wait(haul->to->endpoint, NULL, 0, 0, near.bytes,
					     LENGTH + 100, &op, MEMTUG_FOREVER, NULL));
	EXPECT_TRUE(found.length == LENGTH && found.received == LENGTH);
	EXPECT_EQ(variant->route.path, found.path);
	verify(NULL, &near);
	munmap(near.bytes, SPAN);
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

	SKIP_IF(short_run_obstacle() ?: memory_obstacle());
	side.bytes = map_aliases();
	fill(NULL, &side);
	ASSERT_EQ(0, memtug_am_set_handler(receiver->endpoint, 0, verify_message, receiver));
	ASSERT_EQ(0, memtug_am_send(peer_of(sender, receiver), 0, side.bytes, LENGTH, NULL, NULL));
	EXPECT_EQ(0, flush(peer_of(sender, receiver)));
	WAIT_UNTIL(receiver->received);
	munmap(side.bytes, SPAN);
}

TEST_HARNESS_MAIN
