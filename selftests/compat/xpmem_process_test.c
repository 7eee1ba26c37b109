// SPDX-License-Identifier: GPL-2.0
/* libxpmem: users and modes, threads and forks. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "client.h"
#include "fixture.h"

RUN_ON_LIVE_REGIONS;

#define NR_THREADS 3

/* What the calling process can get and attach. */
enum reach {
	NONE,
	READS,
	WRITES
};

static int reach(int64_t segid)
{
	int64_t reader = get(segid, XPMEM_RDONLY), writer = get(segid, XPMEM_RDWR);
	char *view;

	if (reader < 0)
		return reader == -EACCES && writer == -EACCES ? NONE : -1;
	view = attach(writer < 0 ? reader : writer, 0, PAGE);
	if (!pattern_holds(view, PAGE, SEED_OWNER, 0))
		return -1;
	if (writer < 0)
		return writer == -EACCES ? READS : -1;
	return try_write(view, *view) ? -1 : WRITES;
}

TEST_F(region, the_owners_bits_bind_the_owners_user)
{
	EXPECT_EQ(WRITES, reach(make(self->mem, AREA, 0600)));
	EXPECT_EQ(READS, reach(make(self->mem, AREA, 0566)));
	EXPECT_EQ(NONE, reach(make(self->mem, AREA, 0266)));
	EXPECT_EQ(NONE, reach(make(self->mem, AREA, 0)));
	EXPECT_EQ(0, xpmem_remove(make(self->mem, AREA, 0)));
}

TEST_F(region, root_passes_any_mode_but_only_of_its_own_segments)
{
	int64_t segid = make(self->mem, AREA, 0666);

	NEED_ROOT();
	as_root() {
		int64_t own = make(self->mem, AREA, 0);

		EXPECT_EQ(WRITES, reach(own));
		EXPECT_EQ(NONE, reach(segid));
	}
}

TEST_F(region, the_other_bits_count_only_as_far_as_the_setting_says)
{
	static const struct {
		const char *setting;
		unsigned int mode;
		int group, others;
	} matrix[] = {
		{ "", 0666, NONE, NONE },	  { "group", 0666, WRITES, NONE },
		{ "group", 0640, READS, NONE },	  { "group", 0460, READS, NONE },
		{ "group", 0620, NONE, NONE },	  { "anyone", 0666, WRITES, WRITES },
		{ "anyone", 0644, READS, READS }, { "anyone", 0660, WRITES, NONE },
		{ "anyone", 0664, READS, READS }, { "anyone", 0646, READS, READS },
		{ "anyone", 0606, NONE, NONE },	  { "anyone", 0600, NONE, NONE },
	};
	const uid_t stranger = user_id(STRANGER);
	struct child owner;

	NEED_ROOT();
	for (size_t row = 0; row < ARRAY_SIZE(matrix); row++) {
		int64_t segid;

		in_child(&owner) {
			become(OWNER);
			setenv("MEMTUG_EXPORT_USERS", matrix[row].setting, 1);
			child_send(&owner, make(self->mem, AREA, matrix[row].mode));
			child_idle();
		}
		segid = (int64_t)child_receive(&owner);
		become_ids(stranger, stranger, user_id(OWNER), 0);
		EXPECT_EQ(matrix[row].group, reach(segid))
		TH_LOG("the group, in row %zu", row);
		become(STRANGER);
		EXPECT_EQ(matrix[row].others, reach(segid))
		TH_LOG("others, in row %zu", row);
		EXPECT_TRUE(child_kill(&owner));
	}
}

TEST_F(region, where_grants_are_forbidden_a_segment_is_its_owners_alone)
{
	int64_t segid;

	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("allow_grants"), 0));
	setenv("MEMTUG_EXPORT_USERS", "anyone", 1);
	segid = make(self->mem, AREA, 0666);
	ASSERT_EQ(0, node_set(PARAMETER("allow_grants"), 1));
	EXPECT_EQ(WRITES, reach(segid));
	become(STRANGER);
	EXPECT_EQ(NONE, reach(segid));
}

TEST_F(region, a_process_that_is_not_dumpable_is_told_to_fall_back)
{
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 0));
	EXPECT_EQ(-EACCES, outcome(xpmem_version()));
	EXPECT_REFUSED(EACCES, make(self->mem, AREA, 0600));
}

TEST_F(region, a_forked_child_inherits_nothing_and_disturbs_nothing)
{
	int64_t segid = make(self->mem, AREA, 0600), apid = get(segid, XPMEM_RDWR);
	char *view = attach(apid, 0, AREA);
	struct child child;

	in_child(&child) {
		EXPECT_FALSE(is_mapped(view));
		EXPECT_EQ(0, xpmem_detach(view));
		EXPECT_EQ(-EACCES, try_attach(apid, 0, PAGE, NULL));
		EXPECT_EQ(-EACCES, outcome(xpmem_release(apid)));
		EXPECT_EQ(-EACCES, outcome(xpmem_remove(segid)));
		EXPECT_EQ(WRITES, reach(make(self->mem, AREA, 0600)));

		/* Its parent's memory, at the same address. */
		pattern_fill(self->mem, AREA, SEED_LATER, 0);
		EXPECT_TRUE(attaches_at(get(segid, XPMEM_RDWR), 0, AREA, self->mem));
		EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_OWNER, 0));
	}
	EXPECT_EQ(0, child_wait(&child));
	pattern_fill(self->mem, AREA, SEED_OTHER, 0);
	EXPECT_TRUE(pattern_holds(view, AREA, SEED_OTHER, 0));
	EXPECT_EQ(0, xpmem_release(apid));
}

TEST_F(region, a_child_may_close_every_descriptor_first)
{
	int64_t segid = make(self->mem, AREA, 0600);
	struct child child;

	in_child(&child) {
		closefrom(3);
		EXPECT_EQ(WRITES, reach(segid));
	}
	EXPECT_EQ(0, child_wait(&child));
}

struct churn {
	char *mem;
	int64_t shared_apid;
	atomic_bool over;
	atomic_uint rounds;
	atomic_uint failures;
};

static bool use_every_call(char *mem, int64_t shared_apid)
{
	int64_t segid = make(mem, AREA, 0600), apid = get(segid, XPMEM_RDWR);
	char *own = attach(apid, 0, AREA), *shared = attach(shared_apid, PAGE, PAGE);

	return pattern_holds(own, 64, SEED_OWNER, 0) &&
	       pattern_holds(shared, 64, SEED_OWNER, PAGE) && !xpmem_detach(shared) &&
	       !xpmem_release(apid) && !xpmem_remove(segid);
}

static void *churn(void *arg)
{
	struct churn *state = arg;

	while (!state->over) {
		state->failures += !use_every_call(state->mem, state->shared_apid);
		state->rounds++;
	}
	return NULL;
}

TEST_F(region, threads_use_every_call_while_another_forks)
{
	int64_t segid = make(self->mem, AREA, 0600);
	struct churn state = { .mem = self->mem, .shared_apid = get(segid, XPMEM_RDWR) };
	pthread_t threads[NR_THREADS];
	struct child child;

	for (int i = 0; i < NR_THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, churn, &state));
	for (unsigned int i = 0; i < scaled(20) || state.rounds < scaled(400); i++) {
		in_child(&child)
			EXPECT_TRUE(use_every_call(self->mem, get(segid, XPMEM_RDONLY)));
		ASSERT_EQ(0, child_wait(&child));
	}
	state.over = true;
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(0, state.failures + 0);
	EXPECT_TRUE(eventually(usage_is(self->fd, 2, 0, 0)));
}

TEST_HARNESS_MAIN
