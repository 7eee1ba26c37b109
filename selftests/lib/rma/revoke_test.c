// SPDX-License-Identifier: GPL-2.0
/* Once deregistering or closing has returned, no put lands, whenever it began. */
#include <signal.h>
#include <sys/syscall.h>

#include "harness.h"
#include "team.h"
#include "trace.h"

#define LENGTH (64 * KIB)
#define HELD_MS 30
#define CROWD 65

FIXTURE(revoke)
{
	struct node *owner, *writer;
	struct target *target;
};

FIXTURE_VARIANT(revoke)
{
	bool closing;
	bool unheard; /* the owner has made no progress since the writer connected */
	bool no_membarrier;
};

FIXTURE_VARIANT_ADD(revoke, deregister){};
FIXTURE_VARIANT_ADD(revoke, close){ .closing = true };
FIXTURE_VARIANT_ADD(revoke, unheard){ .unheard = true };
FIXTURE_VARIANT_ADD(revoke, no_membarrier){ .no_membarrier = true };

FIXTURE_SETUP(revoke)
{
	test_begin();
	self->owner = node_fork();
	if (variant->no_membarrier)
		node_deny(self->owner, SYS_membarrier, EPERM);
	MUST(node_start(self->owner, ""));
	self->target = target_create(self->owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	if (variant->unheard)
		node_pause(self->owner);
}

CHECKED_TEARDOWN(revoke)

static void deregister(struct node *owner, void *target)
{
	target_deregister(target);
}

static void close_endpoint(struct node *owner, void *target)
{
	node_close(owner);
}

/* Has the owner take the region back, and returns whether that waits. */
static bool revoking_waits(FIXTURE_DATA(revoke) *self, bool closing)
{
	node_post(self->owner, closing ? close_endpoint : deregister, self->target);
	tick_for(HELD_MS);
	return LOAD(self->owner->finished) != self->owner->posted;
}

static void put_from(struct node *writer, const struct target *target, const void *data)
{
	int err = memtug_put(target_open(writer, target), 0, data, LENGTH, NULL, NULL);

	CHECK(!err || err == -ESTALE || err == -ECONNRESET);
}

static void *source;

static void stop_and_mend(int number)
{
	raise(SIGSTOP);
	mprotect(source, LENGTH, PROT_READ);
}

/* A buffer whose second half calls @handler. */
static void *trapped_source(void (*handler)(int number))
{
	source = map_pages(LENGTH, PROT_READ);
	SYS(mprotect((char *)source + LENGTH / 2, LENGTH / 2, PROT_NONE));
	SYS(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = handler }, NULL));
	return source;
}

static void put_and_stop_half_way(struct node *writer, void *target)
{
	put_from(writer, target, trapped_source(stop_and_mend));
}

static void start_put(FIXTURE_DATA(revoke) *self, node_fn *put)
{
	int status;

	self->writer = node_spawn("paths=mapped");
	node_post(self->writer, put, self->target);
	SYS(waitpid(self->writer->pid, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
}

TEST_F(revoke, waits_for_a_mapped_put_until_it_goes_on)
{
	start_put(self, put_and_stop_half_way);
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	node_continue(self->writer);
	node_wait(self->owner);
	node_wait(self->writer);
}

TEST_F(revoke, waits_for_a_mapped_put_until_its_process_dies)
{
	start_put(self, put_and_stop_half_way);
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	node_kill(self->writer);
	node_wait(self->owner);
}

/* Behind the C library's back, so that it keeps the sockets. It lives as long as the owner does. */
static void clone_a_child_and_put(struct node *writer, void *arg)
{
	struct target *target = arg;

	target_open(writer, target);
	if (!SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))) {
		while (LOAD(target->owner->pid) > 0 && !kill(target->owner->pid, 0))
			usleep(20000);
		_exit(0);
	}
	put_and_stop_half_way(writer, target);
}

TEST_F(revoke, does_not_wait_for_a_dead_writer_whose_child_lives)
{
	start_put(self, clone_a_child_and_put);
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	node_kill(self->writer);
	node_wait(self->owner);
}

static void arm_and_pause(struct node *owner, void *unused)
{
	while (memtug_endpoint_arm(owner->endpoint))
		memtug_endpoint_progress(owner->endpoint);
	owner->paused = true;
}

/* Each of the crowd sends a wake-up, and one look at the sockets serves only so many. */
TEST_F(revoke, waits_for_a_writer_whose_hello_is_behind_a_crowd)
{
	struct memtug_peer *crowd[CROWD];

	self->owner->paused = false;
	for (int i = 0; i < CROWD; i++) {
		struct node *node = node_open("");

		crowd[i] = connected(node, self->owner);
		node_pause(node);
	}
	node_call(self->owner, arm_and_pause, NULL);
	for (int i = 0; i < CROWD; i++)
		stream_send(crowd[i], 8);
	start_put(self, put_and_stop_half_way);
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	node_kill(self->writer);
	node_wait(self->owner);
}

static void register_with_one_peer(FIXTURE_DATA(revoke) *self)
{
	self->owner = node_spawn("max_peers=1");
	self->target = target_create(self->owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	connected(node_open(""), self->owner);
	node_pause(self->owner);
}

TEST_F(revoke, waits_for_a_writer_whose_connection_is_refused)
{
	register_with_one_peer(self);
	start_put(self, put_and_stop_half_way);
	self->owner->paused = false;
	WAIT_UNTIL(LOAD(self->owner->logged[MEMTUG_LOG_WARNING]));
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	node_kill(self->writer);
	node_wait(self->owner);
}

TEST_F(revoke, does_not_wait_for_a_put_to_another_region)
{
	struct target *other = target_create(self->owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);

	start_put(self, put_and_stop_half_way);
	target_deregister(other);
	node_kill(self->writer);
}

static void put_traced(struct node *writer, void *target)
{
	trace_me();
	put_from(writer, target, noise(1));
}

TEST_F(revoke, waits_for_a_put_by_cma_that_has_checked_its_token)
{
	SKIP_IF(cma_skip_reason() ?: trace_prepare());
	self->writer = node_spawn("paths=cma");
	/* With no /proc, its hazard word is the one in its lane. */
	if (variant->unheard)
		node_deny(self->writer, SYS_openat, ENOENT);
	node_post(self->writer, put_traced, self->target);
	trace_attach(self->writer);
	/* The first call only tries the path. */
	for (int calls = 0; calls < 2;)
		calls += trace_step(self->writer) == SYS_process_vm_writev;
	EXPECT_TRUE(revoking_waits(self, variant->closing));
	trace_detach(self->writer);
	node_wait(self->owner);
	node_wait(self->writer);
	node_kill(self->writer);
}

PLAIN_FIXTURE(ranks)

static struct {
	struct blob key;
	struct team_member *writer;
	bool ready, begun, going_on, dies;
} * story;

static void linger_and_mend(int number)
{
	STORE(story->begun, true);
	usleep(HELD_MS * 1000);
	STORE(story->going_on, true);
	if (story->dies)
		team_die(story->writer);
	mprotect(source, LENGTH, PROT_READ);
}

static void write_slowly(struct team_member *me)
{
	struct memtug_remote *remote;
	struct memtug_peer *owner;

	story->writer = me;
	IDLE_UNTIL(LOAD(story->ready));
	MUST(memtug_job_peer(me->job, 0, &owner));
	MUST(memtug_remote_open(owner, story->key.bytes, story->key.size, &remote));
	memtug_put(remote, 0, trapped_source(linger_and_mend), LENGTH, NULL, NULL);
}

/* The owner makes no progress, so it has no link to the writer until it deregisters. */
static void revoke_under_a_rank(struct team_member *me)
{
	struct memtug_region *region;
	void *memory;

	if (me->rank) {
		write_slowly(me);
		return;
	}
	MUST(memtug_memory_alloc(me->endpoint, LENGTH, NULL, &memory));
	MUST(memtug_region_register(me->endpoint, memory, LENGTH, READ_WRITE, &region));
	story->key = key_of(region);
	STORE(story->ready, true);
	IDLE_UNTIL(LOAD(story->begun));
	memtug_region_deregister(region);
	CHECK(LOAD(story->going_on));
}

TEST_F(ranks, deregistering_waits_for_a_rank_until_it_goes_on_or_dies)
{
	for (int dies = 0; dies < 2; dies++) {
		story = shared(sizeof(*story));
		story->dies = dies;
		team_run(&(struct team){ .size = 2, .ungrouped = true }, revoke_under_a_rank);
	}
}

TEST_HARNESS_MAIN
