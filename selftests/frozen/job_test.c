// SPDX-License-Identifier: GPL-2.0
/* Today's library, in a thread, forms a job and a group of two with a peer of release 1. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kselftest_harness.h"

#include "peer.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT

#define GROUP_TAG 11
#define STAGING (8 * KIB)
#define VALUES 300

/* The job's identity gives the name of its socket, and a check that is not public. */
static void identify(struct arrival *arrival, uint64_t *name, const char *text)
{
	*name = fnv(*name, text, strlen(text) + 1);
	arrival->check = fnv(fnv(arrival->check, WORDS(strlen(text))), text, strlen(text));
}

/* Sets the variables of the other rank, and returns the name of the meeting. */
static uint64_t launch(const struct old *old, int rank, struct arrival *arrival)
{
	const struct contact *contact = &old->address.contact;
	uint64_t name = FNV_START;
	char job[32];

	*arrival = (struct arrival){ 1,
				     rank,
				     2,
				     old->address.blob.length,
				     FNV_START,
				     contact->identity.id,
				     contact->node,
				     old->address };
	snprintf(job, sizeof(job), "%jx", (uintmax_t)contact->identity.id);
	identify(arrival, &name, "memtug");
	identify(arrival, &name, job);
	forget_environment();
	SYS(setenv("MEMTUG_JOB", job, 1) | setenv("MEMTUG_SIZE", "2", 1) |
	    setenv("MEMTUG_RANK", rank ? "0" : "1", 1));
	return name;
}

static void attend(struct old *old, uint64_t name, const struct arrival *arrival)
{
	const struct roster_of_two *roster;
	int fds[3], socket = socket_call(name);
	struct welcome welcome;
	char nothing;

	packet_send(socket, arrival, sizeof(*arrival), NULL, 0);
	IDLE_UNTIL(packet_poll(socket, &welcome, sizeof(welcome), fds));
	CHECK_EQ(0, welcome.error);
	roster = memory_map(fds[0], false);
	CHECK_EQ(0, read(fds[1], &nothing, 1));
	CHECK(!roster->status && !roster->absent && !roster->spans_nodes);
	CHECK(roster->index[0].id < roster->index[1].id);
	CHECK_EQ(arrival->id, roster->index[roster->index[1].rank].id);
	CHECK_BYTES(&old->address, (const char *)roster + roster->offset[1], arrival->length);
	memcpy(&old->theirs, (const char *)roster + roster->offset[0], sizeof(old->theirs));
	CHECK_EQ(old->theirs.contact.identity.id, roster->id);
}

static void host(struct old *old, uint64_t name, const struct arrival *self)
{
	struct memory memory = memory_create(4096, false);
	struct roster_of_two *roster = (void *)memory.base;
	int fds[3], ends[2], socket, listener = socket_listen(name);
	struct arrival other;

	IDLE_UNTIL((socket = accept(listener, NULL, NULL)) >= 0);
	IDLE_UNTIL(packet_poll(socket, &other, sizeof(other), fds));
	CHECK(other.format == 1 && other.rank == 1 && other.ranks == 2);
	CHECK(other.check == self->check && other.node == self->node);
	old->theirs = other.address;
	CHECK(other.length == other.address.blob.length &&
	      other.id == other.address.contact.identity.id);

	roster->id = self->id;
	roster->index[self->id > other.id] = (struct roster_entry){ self->id, 0, 0 };
	roster->index[self->id < other.id] = (struct roster_entry){ other.id, 1, 0 };
	roster->offset[0] = offsetof(struct roster_of_two, addresses);
	roster->offset[1] = roster->offset[0] + self->length;
	memcpy(mempcpy(roster->addresses, &self->address, self->length), &other.address,
	       other.length);
	SYS(pipe(ends));
	packet_send(socket, &(struct welcome){ 0 }, sizeof(struct welcome),
		    (int[]){ memory.id.fd, ends[0] }, 2);
	close(listener);
	close(ends[1]);
}

static void *greet_other_rank(void *options)
{
	struct memtug_peer *peer;
	struct memtug_job *job;
	int rank;

	MUST(memtug_job_join(options, &job));
	rank = memtug_job_rank(job);
	MUST(memtug_job_peer(job, !rank, &peer));
	CHECK_EQ(!rank, memtug_job_rank_of(job, peer));
	MUST(memtug_tag_send_wait(peer, 7, &rank, sizeof(rank), NULL, PATIENCE_MS, NULL));
	MUST(memtug_tag_receive_wait(memtug_job_endpoint(job), peer, 8, 0, NULL, 0, NULL,
				     PATIENCE_MS, NULL));
	MUST(memtug_job_leave(job));
	return NULL;
}

static void be_greeted(struct old *old, int listener, pthread_t thread, int their_rank)
{
	int rank;

	old_answer(old, listener);
	old_expect_value(old, TAGGED, 0, &rank, sizeof(rank));
	CHECK_EQ(their_rank, rank);
	old->send(old, TAGGED, 0, WORDS(8));
	CHECK(!pthread_join(thread, NULL));
}

static void meet_as(int rank)
{
	struct old *old = old_create(NULL);
	int listener = socket_listen(old->address.contact.identity.id);
	struct arrival arrival;
	uint64_t name = launch(old, rank, &arrival);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, greet_other_rank, NULL));
	(rank ? attend : host)(old, name, &arrival);
	be_greeted(old, listener, thread, !rank);
}

TEST(an_old_rank_holds_the_meeting)
{
	meet_as(0);
}

TEST(an_old_rank_attends_the_meeting)
{
	meet_as(1);
}

static int calls;

/* The old peer is rank 1. Cards go round first, and then addresses. */
static int allgather(const void *mine, void *all, size_t size, void *arg)
{
	struct old *old = arg;
	const struct contact *contact = &old->address.contact;
	const struct job_card *theirs = mine;
	struct job_card card = { .format = 1,
				 .rank = 1,
				 .ranks = 2,
				 .length = old->address.blob.length,
				 .id = contact->identity.id,
				 .node = contact->node };

	if (!calls) {
		CHECK(size == sizeof(card) && theirs->format == 1 && !theirs->error);
		CHECK(!theirs->rank && theirs->ranks == 2 && theirs->node == card.node);
	} else {
		memcpy(&old->theirs, mine, size);
	}
	memcpy(mempcpy(all, mine, size), calls ? (void *)&old->address : &card, size);
	CHECK(INCREMENT(calls) <= 2);
	return 0;
}

TEST(an_old_rank_joins_through_an_allgather)
{
	struct old *old = old_create(NULL);
	int listener = socket_listen(old->address.contact.identity.id);
	pthread_t thread;

	forget_environment();
	CHECK(!pthread_create(&thread, NULL, greet_other_rank,
			      SIZED(memtug_job_options, .allgather = allgather,
				    .allgather_arg = old, .ranks = 2)));
	IDLE_UNTIL(LOAD(calls) == 2);
	be_greeted(old, listener, thread, 0);
}

static void *be_member_0(void *peers)
{
	struct memtug_endpoint *endpoint = memtug_peer_context(*(struct memtug_peer **)peers);
	int32_t values[VALUES], one = 5;
	struct memtug_group *group;

	for (int i = 0; i < VALUES; i++)
		values[i] = i;
	MUST(memtug_group_of_peers(endpoint, peers, 2,
				   SIZED(memtug_group_options, .tag = GROUP_TAG,
					 .timeout_ms = PATIENCE_MS,
					 .place = AT_EDGE(memtug_place, 0, 1, 2, 3)),
				   &group));
	MUST(memtug_barrier(group));
	MUST(memtug_allreduce(group, &one, &one, 1, MEMTUG_INT32, MEMTUG_PRODUCT));
	CHECK_EQ(35, one);
	MUST(memtug_allreduce(group, values, values, VALUES, MEMTUG_INT32, MEMTUG_SUM));
	for (int i = 0; i < VALUES; i++)
		CHECK_EQ(1001 * i, values[i]);
	CHECK_EQ(-ECONNABORTED, memtug_barrier(group));
	memtug_group_destroy(group);
	return NULL;
}

static uint64_t mix(uint64_t id, uint64_t value)
{
	id = (id ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return id ^ id >> 29;
}

/* One allgather of the founding, as member 1: sends @size bytes, which member 0's then replace. */
static void confer(struct old *old, void *block, size_t size)
{
	uint64_t id = mix(mix(GROUP_TAG, old->theirs.contact.identity.id),
			  old->address.contact.identity.id);
	uint64_t tag = mix(id, 0) & INT64_MAX;
	struct record record;
	char message[256];

	memcpy(mempcpy(message, block, size), &tag, sizeof(tag));
	old->send(old, TAGGED, GROUP_SPACE, message, size + sizeof(tag));
	record = old_expect(old, TAGGED, GROUP_SPACE);
	CHECK_EQ(2 * size + sizeof(tag), record.length);
	CHECK_BYTES(message, record.data + size, size + sizeof(tag));
	memcpy(block, record.data, size);
}

static const struct board *found(struct old *old, const struct memory *board)
{
	struct profile profile = { 1, 1, 0, { 0, 1, 2, 3 }, STAGING, 64 * KIB, 0, 1, 1, { 0 } };
	struct key key = old_key(old, board->base, sizeof(struct board) + 2 * STAGING, board);
	const struct board *theirs;

	confer(old, &profile, sizeof(profile));
	CHECK(profile.oldest_layout == 1 && !profile.neighbour && profile.place[3] == 3);
	key.access = MEMTUG_ACCESS_READ;
	confer(old, &key, sizeof(key));
	CHECK_EQ(sizeof(struct board) + 2 * STAGING, key.length);
	theirs = memory_map(key.arena.fd, false);
	confer(old, &key, 0);
	return theirs;
}

/* One round, in which each member shows the other all of its elements. Returns the other's. */
static const int32_t *play(struct old *old, struct board *own, const struct board *theirs,
			   struct signature signature, const int32_t *values)
{
	uint64_t round = own->finished + 1, length = signature.count * signature.width;
	const struct flag *answer = &theirs->raised[round & 1];
	struct flag *flag = &own->raised[round & 1];
	bool in_flag = length <= sizeof(flag->payload);

	memcpy(in_flag ? flag->payload : own->areas + (round & 1) * STAGING, values, length);
	flag->signature = signature;
	STORE(flag->round, round);
	old_wake(old);
	IDLE_UNTIL(LOAD(answer->round) == round);
	CHECK_BYTES(&signature, &answer->signature, sizeof(signature));
	STORE(own->finished, round);
	return (const int32_t *)(in_flag ? answer->payload : theirs->areas + (round & 1) * STAGING);
}

static void be_member_1(struct old *old)
{
	struct signature product = { 1, 0, 4, MEMTUG_ALLREDUCE, MEMTUG_INT32, MEMTUG_PRODUCT, 0 };
	struct signature sum = { VALUES, 0, 4, MEMTUG_ALLREDUCE, MEMTUG_INT32, MEMTUG_SUM, 0 };
	struct memory memory = memory_create(sizeof(struct board) + 2 * STAGING, false);
	const struct board *theirs = found(old, &memory);
	struct board *own = (void *)memory.base;
	int32_t values[VALUES], seven = 7;

	for (int i = 0; i < VALUES; i++)
		values[i] = 1000 * i;
	play(old, own, theirs, (struct signature){ .kind = MEMTUG_BARRIER }, values);
	CHECK_EQ(5, *play(old, own, theirs, product, &seven));
	CHECK_EQ(VALUES - 1, play(old, own, theirs, sum, values)[VALUES - 1]);

	/* It gives up before the fourth collective. */
	own->culprit = 1;
	STORE(own->doom, 4 << 8 | ECONNABORTED);
	old_wake(old);
}

TEST(an_old_member_takes_part_in_collectives)
{
	struct memtug_endpoint *live = open_pinned(NULL);
	struct old *old = old_create(live);
	struct memtug_peer *peers[2];
	pthread_t thread;

	old_meet(old);
	old_call(old);
	MUST(memtug_peer_add(live, &old->theirs, sizeof(old->theirs), &peers[0]));
	memtug_peer_set_context(peers[0], live);
	peers[1] = old->handle;
	old->live = NULL;
	CHECK(!pthread_create(&thread, NULL, be_member_0, peers));
	be_member_1(old);
	CHECK(!pthread_join(thread, NULL));
	MUST(memtug_endpoint_close(live));
}

TEST_HARNESS_MAIN
