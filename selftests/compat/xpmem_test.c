// SPDX-License-Identifier: GPL-2.0
/* libxpmem: what attachments show, how they end, and the errors of each call. */
#include "client.h"
#include "fixture.h"

RUN_ON_LIVE_REGIONS;

TEST_F(region, built_against_the_makers_header)
{
	SKIP_UNLESS(!*WHY_NOT_THE_MAKERS_HEADERS, WHY_NOT_THE_MAKERS_HEADERS);
	EXPECT_EQ(1, XPMEM_PERMIT_MODE);
}

TEST_F(region, the_version_is_that_of_xpmem)
{
	EXPECT_EQ(0x27004, xpmem_version());
}

TEST_F(region, another_process_loads_and_stores_through_an_attachment)
{
	int64_t segid = make(self->mem + PAGE, 4 * PAGE, 0600);
	struct child peer;

	ASSERT_LT(0, segid);
	in_child(&peer) {
		int64_t apid = get(segid, XPMEM_RDWR);
		char *view = attach(apid, PAGE, PAGE + 1);

		EXPECT_LT(0, apid);
		EXPECT_TRUE(pattern_holds(view, 2 * PAGE, SEED_OWNER, 2 * PAGE));
		pattern_fill(view, 2 * PAGE, SEED_LATER, 0);
		EXPECT_EQ(0, xpmem_detach(view + 2 * PAGE - 1));
		EXPECT_FALSE(is_mapped(view));
		EXPECT_EQ(0, xpmem_release(apid));
	}
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_TRUE(pattern_holds(self->mem + 2 * PAGE, 2 * PAGE, SEED_LATER, 0));
	EXPECT_TRUE(pattern_holds_around(self->mem, AREA, SEED_OWNER, 2 * PAGE, 2 * PAGE));
	EXPECT_EQ(0, xpmem_remove(segid));
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 0, 0)));
}

/* As the MPI libraries do: a wide window on the whole address space, cached for good. */
TEST_F(region, a_window_over_holes_follows_the_owner)
{
	const uint64_t alignment = 8 * MIB, start = to_u64(self->mem) & -alignment;
	int64_t segid = make(NULL, XPMEM_MAXADDR_SIZE, 0666);
	struct child peer;

	in_child(&peer) {
		int64_t apid =
			outcome(xpmem_get(segid, XPMEM_RDWR, XPMEM_PERMIT_MODE, (void *)0666));
		char *view = attach(apid, start, 2 * alignment) + (to_u64(self->mem) - start);

		EXPECT_TRUE(pattern_holds(view, AREA, SEED_OWNER, 0));
		child_step(&peer, 0);
		EXPECT_EQ(SIGBUS, try_read(view));
		child_step(&peer, 0);
		EXPECT_TRUE(pattern_holds(view, AREA, SEED_LATER, 0));
	}
	child_receive(&peer);
	ASSERT_EQ(0, munmap(self->mem, AREA));
	child_step(&peer, 0);
	memory_replace(self->mem, AREA, SEED_LATER);
	child_send(&peer, 0);
	EXPECT_EQ(0, child_wait(&peer));
}

TEST_F(region, a_read_only_permit_gives_a_read_only_attachment)
{
	char *view = attach(get(make(self->mem, AREA, 0600), XPMEM_RDONLY), 0, AREA);

	EXPECT_TRUE(pattern_holds(view, AREA, SEED_OWNER, 0));
	EXPECT_EQ(SIGSEGV, try_write(view, 0));
	EXPECT_EQ(-1, mprotect(view, AREA, PROT_READ | PROT_WRITE));
}

TEST_F(region, a_fixed_attachment_replaces_memory_but_no_attachment_nor_its_own_source)
{
	int64_t apid = get(make(self->mem, AREA, 0600), XPMEM_RDWR);

	EXPECT_REFUSED(EINVAL, try_attach(apid, (off_t)PAGE, 2 * PAGE, self->mem + 2 * PAGE));
	EXPECT_REFUSED(EINVAL, try_attach(apid, (off_t)PAGE, 2 * PAGE, self->mem));
	EXPECT_REFUSED(EINVAL, try_attach(apid, 0, PAGE, self->buf + 1));
	EXPECT_REFUSED(EINVAL, try_attach(apid, 0, PAGE, to_pointer(KERNEL_ADDRESS)));

	EXPECT_TRUE(attaches_at(apid, 0, 2 * PAGE, self->buf + PAGE));
	EXPECT_EQ(-EINVAL, try_attach(apid, 0, 2 * PAGE, self->buf));
	EXPECT_EQ(-EINVAL, try_attach(apid, 0, PAGE, self->buf + 2 * PAGE));
	EXPECT_TRUE(attaches_at(apid, 2 * (off_t)PAGE, PAGE, self->buf + 3 * PAGE));
	EXPECT_TRUE(pattern_holds(self->buf + PAGE, 3 * PAGE, SEED_OWNER, 0));
	EXPECT_TRUE(pattern_holds_around(self->buf, AREA, SEED_PEER, PAGE, 3 * PAGE));
}

TEST_F(region, release_detaches_what_is_under_its_permit_and_no_more)
{
	int64_t segid = make(self->mem, AREA, 0600);
	int64_t apid = get(segid, XPMEM_RDWR), other = get(segid, XPMEM_RDWR);
	char *first = attach(apid, 0, AREA), *kept = attach(other, 0, AREA);
	char *second = attach(apid, 0, PAGE);

	EXPECT_EQ(0, xpmem_release(apid));
	EXPECT_FALSE(is_mapped(first));
	EXPECT_FALSE(is_mapped(second));
	EXPECT_TRUE(pattern_holds(kept, AREA, SEED_OWNER, 0));
	EXPECT_EQ(-ENOENT, outcome(xpmem_release(apid)));
	EXPECT_EQ(-ENOENT, try_attach(apid, 0, PAGE, NULL));
}

TEST_F(region, memory_that_took_the_place_of_an_unmapped_attachment_is_left_alone)
{
	int64_t segid = make(self->mem, AREA, 0600);
	int64_t apid = get(segid, XPMEM_RDWR), other = get(segid, XPMEM_RDWR);
	char *views[3] = { attach(apid, 0, AREA), attach(apid, 0, AREA), attach(apid, 0, AREA) };

	memory_replace(views[0], AREA, SEED_LATER);
	memory_replace(views[1], AREA, SEED_LATER);
	ASSERT_EQ(0, munmap(views[2], AREA));
	EXPECT_TRUE(attaches_at(other, 0, AREA, views[2]));

	EXPECT_EQ(-EINVAL, outcome(xpmem_detach(views[0])));
	EXPECT_EQ(0, xpmem_release(apid));
	EXPECT_TRUE(pattern_holds(views[0], AREA, SEED_LATER, 0));
	EXPECT_TRUE(pattern_holds(views[1], AREA, SEED_LATER, 0));
	EXPECT_TRUE(pattern_holds(views[2], AREA, SEED_OWNER, 0));
}

TEST_F(region, removal_or_the_owners_death_cuts_peers_off)
{
	struct child owner;

	for (int dies = 0; dies <= 1; dies++) {
		int64_t segid, apid;
		char *view;

		in_child(&owner) {
			segid = make(self->mem, AREA, 0600);
			child_step(&owner, segid);
			child_step(&owner, xpmem_remove(segid));
		}
		segid = (int64_t)child_receive(&owner);
		apid = get(segid, XPMEM_RDWR);
		view = attach(apid, 0, AREA);
		EXPECT_EQ(0, try_write(view, 0));
		EXPECT_EQ(-EACCES, outcome(xpmem_remove(segid)));
		EXPECT_TRUE(dies ? child_kill(&owner) : !child_step(&owner, 0));

		EXPECT_EQ(SIGBUS, try_read(view));
		EXPECT_EQ(-ENOENT, get(segid, XPMEM_RDONLY));
		EXPECT_EQ(-ENOENT, try_attach(apid, 0, PAGE, NULL));
		EXPECT_EQ(0, xpmem_detach(view));
		EXPECT_EQ(0, xpmem_release(apid));
		EXPECT_TRUE(dies || child_kill(&owner));
	}
}

TEST_F(region, make_refuses_bad_types_modes_and_ranges)
{
	EXPECT_REFUSED(EINVAL, outcome(xpmem_make(self->mem, AREA, 0, (void *)0600)));
	EXPECT_REFUSED(EINVAL, outcome(xpmem_make(self->mem, AREA, 2, (void *)0600)));
	EXPECT_REFUSED(EINVAL, make(self->mem, AREA, 01600));
	EXPECT_REFUSED(EINVAL, make(self->mem, AREA, ~(UINTPTR_MAX >> 1) | 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem, 0, 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem + 1, PAGE, 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem, PAGE + 1, 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem, XPMEM_MAXADDR_SIZE, 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem, -PAGE, 0600));
	EXPECT_REFUSED(EINVAL, make(self->mem, SIZE_MAX / 2 + 1, 0600));
	EXPECT_REFUSED(EINVAL, make(to_pointer(KERNEL_ADDRESS), PAGE, 0600));
	EXPECT_LT(0, make(NULL, to_u64(self->mem), 0777));
}

TEST_F(region, bad_ids_and_flags_are_refused)
{
	int64_t segid = make(self->mem, AREA, 0600), apid = get(segid, 0);
	const int64_t ids[] = { 0, -1, INT64_MIN, 1, INT64_MAX, segid ^ 1, apid + 1 };

	ASSERT_LT(0, apid);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		int error = ids[i] > 0 ? ENOENT : EINVAL;

		EXPECT_REFUSED(error, get(ids[i], XPMEM_RDWR));
		EXPECT_REFUSED(error, outcome(xpmem_remove(ids[i])));
		EXPECT_REFUSED(error, outcome(xpmem_release(ids[i])));
		EXPECT_REFUSED(error, try_attach(ids[i], 0, PAGE, NULL));
	}
	EXPECT_REFUSED(EINVAL, get(segid, XPMEM_RDONLY | XPMEM_RDWR));
	EXPECT_REFUSED(EINVAL, get(segid, 4));
	EXPECT_REFUSED(EINVAL, outcome(xpmem_get(segid, XPMEM_RDWR, 0, NULL)));
	EXPECT_EQ(0, xpmem_remove(segid));
	EXPECT_REFUSED(ENOENT, outcome(xpmem_remove(segid)));
}

TEST_F(region, attach_and_detach_refuse_bad_offsets_sizes_and_addresses)
{
	int64_t apid = get(make(self->mem, AREA, 0600), XPMEM_RDWR);
	int64_t all = get(make(NULL, XPMEM_MAXADDR_SIZE, 0600), XPMEM_RDWR);

	EXPECT_REFUSED(EINVAL, try_attach(apid, 1, PAGE, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(apid, -(off_t)PAGE, PAGE, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(apid, 0, 0, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(apid, 0, AREA + 1, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(apid, (off_t)AREA, 1, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(apid, (off_t)PAGE, -PAGE, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(all, 0, XPMEM_MAXADDR_SIZE, NULL));
	EXPECT_REFUSED(EINVAL, try_attach(all, INT64_C(1) << 62, PAGE, NULL));

	EXPECT_REFUSED(EINVAL, outcome(xpmem_detach(self->mem)));
	EXPECT_EQ(0, xpmem_detach(NULL));
}

TEST_HARNESS_MAIN
