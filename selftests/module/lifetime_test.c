// SPDX-License-Identifier: GPL-2.0
/* What ends a region and what does not. Once it has ended, nothing reaches its pages. */
#include <pthread.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* A region, and a mapping through which all of it has been written. */
struct held {
	uint64_t cookie;
	struct mapping map;
};

static struct held hold(int fd, uint64_t cookie)
{
	struct held held = { cookie, map_make(fd, MEMTUG_MAP_WRITE, cookie, AREA) };

	pattern_fill(held.map.mem, AREA, SEED_OWNER, 0);
	return held;
}

static uint64_t offer(FIXTURE_DATA(region) *self, int fd)
{
	return region_make(fd, self->kind | RIGHTS_ALL, self->mem, AREA);
}

#define EXPECT_ALIVE(held)                                                                  \
	do {                                                                                \
		EXPECT_TRUE(region_holds(self->fd, (held).cookie, 0, AREA, SEED_OWNER, 0)); \
		EXPECT_EQ(0, try_read((held).map.mem));                                     \
	} while (0)

#define EXPECT_ENDED(held)                                                                    \
	do {                                                                                  \
		EXPECT_EQ(SIGBUS, try_read((held).map.mem));                                  \
		EXPECT_EQ(SIGBUS, try_write((held).map.mem + AREA - 1, 0));                   \
		EXPECT_REFUSED(ENOENT, region_get(self->fd, (held).cookie, 0, self->buf, 1)); \
		EXPECT_REFUSED(ENOENT, region_query(self->fd, (held).cookie, NULL));          \
		EXPECT_REFUSED(ENOENT, region_deregister(self->fd, (held).cookie));           \
		EXPECT_TRUE(eventually(usage_is(self->fd, 1, 1, CHARGE(AREA))));              \
	} while (0)

TEST_F(region, deregistration_through_any_descriptor_ends_it)
{
	struct held held = hold(self->fd, offer(self, self->fd));

	EXPECT_EQ(0, region_deregister(device_open(), held.cookie));
	EXPECT_TRUE(usage_is(self->fd, 1, 1, CHARGE(AREA)));
	EXPECT_ENDED(held);
}

TEST_F(region, only_the_last_close_ends_it)
{
	int fd = device_open(), copy = dup(fd);
	struct held held = hold(fd, offer(self, fd));
	struct child child;

	in_child(&child)
		child_idle();
	close(fd);
	close(copy);
	EXPECT_ALIVE(held);
	EXPECT_TRUE(child_kill(&child));
	EXPECT_ENDED(held);
}

TEST_F(region, a_close_ends_all_its_regions_and_no_others)
{
	int fd = device_open();
	struct held held = hold(fd, offer(self, fd));

	for (int i = 0; i < 10; i++)
		offer(self, fd);
	close(fd);
	EXPECT_TRUE(usage_is(self->fd, 1, 1, CHARGE(AREA)));
	EXPECT_ENDED(held);
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
}

/* In the next three, the owner registers through a descriptor that this process keeps open. */
TEST_F(region, exit_ends_it_while_another_process_holds_the_descriptor)
{
	struct child owner;
	struct held held;

	in_child(&owner)
		child_step(&owner, offer(self, self->fd));
	held = hold(self->fd, child_receive(&owner));
	child_send(&owner, 0);
	EXPECT_EQ(0, child_wait(&owner));
	EXPECT_ENDED(held);
}

TEST_F(region, a_fatal_signal_ends_it_but_a_stop_does_not)
{
	struct child owner;
	struct held held;

	in_child(&owner)
		child_step(&owner, offer(self, self->fd));
	held.cookie = child_receive(&owner);
	child_stop(&owner);
	held = hold(self->fd, held.cookie);
	EXPECT_ALIVE(held);
	EXPECT_TRUE(child_kill(&owner));
	EXPECT_ENDED(held);
}

TEST_F(region, exec_ends_it_though_the_descriptor_is_kept)
{
	struct child owner;
	struct held held;

	in_child(&owner) {
		child_step(&owner, offer(self, self->fd));
		child_exec_idle(&owner, self->fd);
	}
	held = hold(self->fd, child_receive(&owner));
	child_step(&owner, 0);
	EXPECT_ENDED(held);
	EXPECT_EQ(-ENOENT, (int)child_step(&owner, held.cookie));
	EXPECT_EQ(0, (int)child_step(&owner, self->cookie));
	EXPECT_TRUE(child_kill(&owner));
}

TEST_F(region, a_forked_child_cannot_end_it)
{
	struct held held = hold(self->fd, self->cookie);
	struct child child;

	in_child(&child) {
		EXPECT_REFUSED(EPERM, region_deregister(self->fd, self->cookie));
		offer(self, self->fd);
		close(self->fd);
		child_exec_idle(&child, device_open());
	}
	child_receive(&child);
	EXPECT_TRUE(child_kill(&child));
	EXPECT_ALIVE(held);
}

static void *offer_in_thread(void *self)
{
	static uint64_t cookie;

	cookie = offer(self, ((FIXTURE_DATA(region) *)self)->fd);
	return &cookie;
}

TEST_F(region, it_belongs_to_the_address_space_and_not_to_a_thread)
{
	pthread_t thread;
	struct held held;
	void *cookie;

	ASSERT_EQ(0, pthread_create(&thread, NULL, offer_in_thread, self));
	ASSERT_EQ(0, pthread_join(thread, &cookie));
	held = hold(self->fd, *(uint64_t *)cookie);
	EXPECT_ALIVE(held);
	EXPECT_EQ(0, region_deregister(self->fd, held.cookie));
	EXPECT_ENDED(held);
}

TEST_F(region, an_owner_that_changes_user_can_still_end_it)
{
	NEED_ROOT();
	become(STRANGER);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
	become(OWNER);
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
}

TEST_F(region, a_holder_that_dies_with_a_mapping_does_not_end_it)
{
	struct child holder;

	in_child(&holder) {
		hold(self->fd, self->cookie);
		child_step(&holder, 0);
	}
	child_receive(&holder);
	EXPECT_TRUE(child_kill(&holder));
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 0, CHARGE(AREA))));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
}

TEST_F(region, a_mapping_holds_the_module_in_but_no_pin)
{
	struct held held = hold(self->fd, self->cookie);

	NEED_NODE();
	close(self->fd);
	EXPECT_TRUE(node_pins_return_to(self->node_pins));
	EXPECT_FALSE(module_is_idle());
	EXPECT_EQ(SIGBUS, try_read(held.map.mem));
}

TEST_HARNESS_MAIN
