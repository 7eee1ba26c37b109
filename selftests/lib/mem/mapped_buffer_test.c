// SPDX-License-Identifier: GPL-2.0
/*
 * A pointer into one of the module's mappings serves as any buffer, on every path, although the
 * kernel can neither pin its pages nor lend them to another process.
 */
#include "alias.h"
#include "harness.h"
#include "team.h"

#define LENGTH (256 * KIB)
#define ROUNDS 3 /* the choice of protocol changes from one message to the next */

FIXTURE(mapped_buffer)
{
	const char *settings;
	struct node *a, *b;
	struct memtug_peer *peer;
};

FIXTURE_VARIANT(mapped_buffer)
{
	const char *settings;
};

#define SETTINGS_VARIANT(label, text)             \
	FIXTURE_VARIANT_ADD(mapped_buffer, label) \
	{                                         \
		.settings = (text)                \
	}

SETTINGS_VARIANT(automatic, "paths=auto");
SETTINGS_VARIANT(mapped, "paths=mapped");
SETTINGS_VARIANT(device, "paths=device async_threshold=64K");
SETTINGS_VARIANT(cma, "paths=cma");
SETTINGS_VARIANT(copy, "paths=copy");
SETTINGS_VARIANT(untrusted, "trust=job");

FIXTURE_SETUP(mapped_buffer)
{
	test_begin();
	SKIP_IF(alias_skip_reason());
	self->settings = text("%s single_copy_threshold=64K group_map_threshold=64K",
			      variant->settings);
}

CHECKED_TEARDOWN(mapped_buffer)

static void open_pair(FIXTURE_DATA(mapped_buffer) *self)
{
	self->a = node_open(self->settings);
	self->b = node_open(self->settings);
	self->peer = connected(self->a, self->b);
}

TEST_F(mapped_buffer, it_serves_gets_puts_regions_and_messages)
{
	open_pair(self);
	alias_exercise(self->a, self->b, LENGTH, ROUNDS);
}

/* The registration cache knows these addresses as ordinary memory. */
TEST_F(mapped_buffer, it_may_take_the_place_of_a_buffer_that_was_sent)
{
	unsigned char *from = map_pages(LENGTH, PROT_READ | PROT_WRITE);
	unsigned char *to = map_pages(LENGTH, PROT_READ | PROT_WRITE);
	struct alias source, target;

	open_pair(self);
	alias_check_messages(self->a, from, self->b, to, LENGTH, ROUNDS);
	source = alias_create(from, LENGTH);
	alias_check_messages(self->a, from, self->b, to, LENGTH, ROUNDS);
	target = alias_create(to, LENGTH);
	alias_check_messages(self->a, from, self->b, to, LENGTH, ROUNDS);
	alias_destroy(&source);
	alias_destroy(&target);
}

static void check_collectives(struct team_member *me, unsigned char *send, unsigned char *receive,
			      uint64_t seed)
{
	memcpy(send, noise(seed + me->rank), LENGTH);
	MUST(memtug_allgather(me->group, send, receive, LENGTH));
	CHECK(same(noise(seed), receive, LENGTH) &&
	      same(noise(seed + 1), receive + LENGTH, LENGTH));
	MUST(memtug_broadcast(me->group, send, LENGTH, 1));
	CHECK(same(noise(seed + 1), send, LENGTH));
	MUST(memtug_allreduce(me->group, send, receive, LENGTH, MEMTUG_UINT8, MEMTUG_MAX));
	CHECK(same(noise(seed + 1), receive, LENGTH));
}

static void replace_buffers_between_collectives(struct team_member *me)
{
	unsigned char *pages = map_pages(3 * LENGTH, PROT_READ | PROT_WRITE);
	struct alias alias;

	check_collectives(me, pages, pages + LENGTH, 1);
	alias = alias_create(pages, 3 * LENGTH);
	check_collectives(me, pages, pages + LENGTH, 3);
	alias_destroy(&alias);
}

TEST_F(mapped_buffer, it_serves_collectives)
{
	team_run(&(struct team){ .size = 2, .settings = self->settings },
		 replace_buffers_between_collectives);
}

TEST_HARNESS_MAIN
