// SPDX-License-Identifier: GPL-2.0
/* Groups of plain peers, which are threads here, that lose connections while all stay alive. */
#include <pthread.h>

#include "kselftest_harness.h"

#include "core/endpoint.h"

#define MEMBERS 4
#define PATIENCE_MS 90000
#define SECONDS 300

struct member {
	pthread_t thread;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peers[MEMBERS];
	char address[MEMTUG_ADDRESS_MAX];
	unsigned int cuts; /* a bit for each rank whose connection it ends */
	int shrunk; /* the result of the shrink */
	unsigned int survivors; /* a bit for each */
	int remade; /* the result of making the whole group again */
};

static struct member members[MEMBERS];
static unsigned int arrivals;

/* The others may need this member's answers meanwhile. */
static void meet(struct member *me, unsigned int nth)
{
	__atomic_add_fetch(&arrivals, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&arrivals, __ATOMIC_SEQ_CST) < nth * MEMBERS)
		memtug_endpoint_wait(me->endpoint, 1);
}

static int make_group(struct member *me, struct memtug_group **group)
{
	struct memtug_group_options options = { .size = sizeof(options),
						.timeout_ms = PATIENCE_MS };
	int err = 0;

	for (int rank = 0; !err && rank < MEMBERS; rank++)
		err = memtug_peer_add(me->endpoint, members[rank].address, MEMTUG_ADDRESS_MAX,
				      &me->peers[rank]);
	return err										?:
		       memtug_group_of_peers(me->endpoint, me->peers, MEMBERS, &options, group) ?:
		       memtug_barrier(*group);
}

static int shrink(struct member *me, struct memtug_group *group)
{
	unsigned int bit = 1u << (me - members);
	struct memtug_group *survivors;

	return memtug_group_shrink(group, &survivors) ?:
		       memtug_allreduce(survivors, &bit, &me->survivors, 1, MEMTUG_UINT32,
					MEMTUG_OR);
}

static bool is_cut(const struct member *me, int rank)
{
	return (me->cuts >> rank & 1) || (members[rank].cuts >> (me - members) & 1);
}

static void remove_lost_peers(struct member *me)
{
	for (int rank = 0; rank < MEMBERS; rank++) {
		while (is_cut(me, rank) && !me->peers[rank]->link.gone)
			memtug_endpoint_wait(me->endpoint, 1);
		while (is_cut(me, rank) && memtug_peer_remove(me->peers[rank]) == -EBUSY)
			memtug_endpoint_wait(me->endpoint, 1);
	}
}

static void *run_member(void *arg)
{
	struct member *me = arg;
	struct memtug_group *group = NULL;

	me->shrunk = make_group(me, &group);
	meet(me, 1);
	for (int rank = 0; rank < MEMBERS; rank++)
		if (me->cuts >> rank & 1)
			link_fail(&me->peers[rank]->link, fail(-ECONNRESET, "the test has cut it"));
	me->shrunk = me->shrunk ?: shrink(me, group);
	meet(me, 2);
	remove_lost_peers(me);
	meet(me, 3);
	me->remade = make_group(me, &group);
	meet(me, 4);
	return NULL;
}

/* Bit 4a + b of @cuts has a end its connection to b. */
static void run_with_cuts(struct __test_metadata *_metadata, unsigned int cuts)
{
	unsigned int succeeded = 0;

	arrivals = 0;
	for (int rank = 0; rank < MEMBERS; rank++) {
		struct member *member = &members[rank];

		*member = (struct member){ .cuts = cuts >> MEMBERS * rank & 0xf };
		ASSERT_EQ(0, memtug_endpoint_open(NULL, &member->endpoint));
		ASSERT_LT(0, memtug_endpoint_address(member->endpoint, member->address,
						     sizeof(member->address)));
	}
	for (int rank = 0; rank < MEMBERS; rank++)
		ASSERT_EQ(0,
			  pthread_create(&members[rank].thread, NULL, run_member, &members[rank]));
	for (int rank = 0; rank < MEMBERS; rank++) {
		ASSERT_EQ(0, pthread_join(members[rank].thread, NULL));
		succeeded |= (unsigned int)!members[rank].shrunk << rank;
	}
	EXPECT_NE(0, succeeded);
	for (struct member *member = members; member < members + MEMBERS; member++) {
		EXPECT_EQ(member->shrunk ? 0 : succeeded, member->survivors);
		EXPECT_TRUE(!member->shrunk || member->shrunk == -ECONNRESET);
		EXPECT_EQ(0, member->remade);
		memtug_endpoint_close(member->endpoint);
	}
}

FIXTURE(cut){};
FIXTURE_SETUP(cut)
{
}
FIXTURE_TEARDOWN(cut)
{
}

TEST_F_TIMEOUT(cut, any_two_that_lose_each_other_leave_one_group_and_can_come_back, SECONDS)
{
	for (int a = 0; a < MEMBERS; a++)
		for (int b = 0; b < MEMBERS; b++)
			if (a != b)
				run_with_cuts(_metadata, 1u << (MEMBERS * a + b));
}

TEST_F_TIMEOUT(cut, so_does_a_member_that_loses_two_others, SECONDS)
{
	run_with_cuts(_metadata, 0x0006);
	run_with_cuts(_metadata, 0x3000);
}

TEST_HARNESS_MAIN
