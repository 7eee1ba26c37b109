// SPDX-License-Identifier: GPL-2.0
/* A forked child gets an error from every handle of its parent's, however it was made. */
#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "harness.h"
#include "team.h"

#define REFUSED(call) CHECK_EQ(-EBADF, call)

PLAIN_FIXTURE(inherit)

struct handles {
	struct memtug_job *job;
	struct memtug_endpoint *endpoint;
	struct memtug_group *group;
	struct memtug_peer *peer;
	struct memtug_request *request;
	struct memtug_counter *counter;
	struct memtug_region *region;
	struct memtug_remote *remote;
	struct memtug_claim *claim;
	struct memtug_segment *segment;
	uint64_t *memory;
	char keys[2][MEMTUG_KEY_MAX];
};

static uint64_t words[2];

static void try_endpoint(struct handles *h)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_conduit *conduit;
	void *memory;

	REFUSED(memtug_endpoint_progress(h->endpoint));
	REFUSED(memtug_endpoint_wait(h->endpoint, 0));
	REFUSED(memtug_endpoint_flush(h->endpoint, 0));
	REFUSED(memtug_endpoint_fd(h->endpoint));
	REFUSED(memtug_endpoint_arm(h->endpoint));
	REFUSED(memtug_endpoint_address(h->endpoint, address, sizeof(address)));
	REFUSED(memtug_conduit_open(h->endpoint, NULL, &conduit));
	REFUSED(memtug_memory_alloc(h->endpoint, 1, NULL, &memory));
	REFUSED(memtug_peer_connect(h->peer, 0));
	REFUSED(memtug_peer_status(h->peer));
	REFUSED(memtug_peer_flush(h->peer, 0));
	REFUSED(memtug_peer_fence(h->peer));
	REFUSED(memtug_request_status(h->request));
	REFUSED(memtug_request_wait(h->request, 0));
	REFUSED(memtug_request_cancel(h->request));
	REFUSED(memtug_counter_create(h->endpoint, &h->counter));
	REFUSED(memtug_counter_read(h->counter, NULL, NULL));
	REFUSED(memtug_counter_wait(h->counter, 1, 0));
	CHECK(memtug_endpoint_background_obstacle(h->endpoint));
	memtug_endpoint_interrupt(h->endpoint);
}

static void try_messages(struct handles *h)
{
	struct iovec iov = { words, 8 };
	void *room;

	REFUSED(memtug_am_send(h->peer, 0, words, 8, NULL, NULL));
	REFUSED(memtug_am_try_send(h->peer, 0, words, 8));
	REFUSED(memtug_am_try_send(h->peer, 0, noise(0), 1000));
	REFUSED(memtug_am_reserve(h->peer, 8, &room));
	REFUSED(memtug_am_commit(h->peer, 0, 8));
	REFUSED(memtug_am_check(h->peer));
	REFUSED(memtug_tag_send(h->peer, 1, words, 8, NULL, NULL));
	REFUSED(memtug_tag_try_send(h->peer, 1, words, 8, NULL));
	REFUSED(memtug_tag_send_vector(h->peer, 1, &iov, 1, NULL, NULL));
	REFUSED(memtug_tag_send_strided(h->peer, 1, words, 8, NULL, 0, NULL, NULL));
	REFUSED(memtug_tag_send_wait(h->peer, 1, words, 8, NULL, 1, NULL));
	REFUSED(memtug_tag_send_receive(h->peer, 1, words, 8, h->peer, 1, 0, words + 1, 8, NULL,
					1));
	REFUSED(memtug_tag_receive(h->endpoint, h->peer, 1, 0, words, 8, NULL, &h->request));
	REFUSED(memtug_tag_receive_vector(h->endpoint, NULL, 1, 0, &iov, 1, NULL, &h->request));
	REFUSED(memtug_tag_receive_strided(h->endpoint, NULL, 1, 0, words, 8, NULL, 0, NULL,
					   &h->request));
	REFUSED(memtug_tag_receive_wait(h->endpoint, h->peer, 1, 0, words, 8, NULL, 1, NULL));
	REFUSED(memtug_tag_probe(h->endpoint, NULL, 1, 0, NULL, 0, NULL));
	REFUSED(memtug_claim_receive(h->claim, words, 8, NULL, &h->request));
	REFUSED(memtug_claim_receive_vector(h->claim, &iov, 1, NULL, &h->request));
	REFUSED(memtug_claim_receive_strided(h->claim, words, 8, NULL, 0, NULL, &h->request));
	memtug_am_abort(h->peer);
}

static void try_regions(struct handles *h)
{
	const struct memtug_update update = { .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	const struct memtug_piece piece = { words, 0, 8 };
	void *pointer;

	REFUSED(memtug_region_key(h->region, h->keys[0], MEMTUG_KEY_MAX));
	REFUSED(memtug_region_register(h->endpoint, words, 8, READ_WRITE, &h->region));
	REFUSED(memtug_remote_open(h->peer, h->keys[1], MEMTUG_KEY_MAX, &h->remote));
	REFUSED(memtug_remote_check(h->remote));
	REFUSED(memtug_remote_path(h->remote, MEMTUG_ACCESS_READ));
	REFUSED(memtug_remote_atomic_path(h->remote));
	REFUSED(memtug_remote_pointer(h->remote, &pointer));
	REFUSED(memtug_get(h->remote, 0, words, 8, NULL, NULL));
	REFUSED(memtug_put(h->remote, 0, words, 8, NULL, NULL));
	REFUSED(memtug_put_vector(h->remote, &piece, 1, NULL, NULL));
	REFUSED(memtug_get_strided(h->remote, &piece, NULL, 0, NULL, NULL));
	REFUSED(memtug_atomic(h->remote, &update, NULL, NULL, NULL));
	REFUSED(memtug_put_notify(h->remote, 0, words, 8, h->remote, &update, NULL, NULL));
	REFUSED(memtug_word_wait(h->endpoint, h->memory, 8, words, 0));
	CHECK(memtug_remote_obstacle(h->remote, MEMTUG_ACCESS_READ, MEMTUG_PATH_MAPPED));
}

static void try_job_and_group(struct handles *h)
{
	struct memtug_rank_info rank = { .size = sizeof(rank) };
	struct memtug_part part = { .size = sizeof(part) };

	REFUSED(memtug_job_rank(h->job));
	REFUSED(memtug_job_size(h->job));
	REFUSED(memtug_job_nodes(h->job));
	REFUSED(memtug_job_node_rank(h->job, 0, 0));
	REFUSED(memtug_job_peer(h->job, 1, &h->peer));
	REFUSED(memtug_job_rank_of(h->job, h->peer));
	REFUSED(memtug_job_locate(h->job, 1, &rank));
	REFUSED(memtug_group_create(h->job, NULL, 0, NULL, &h->group));
	REFUSED(memtug_group_rank(h->group));
	REFUSED(memtug_group_size(h->group));
	REFUSED(memtug_group_status(h->group));
	REFUSED(memtug_group_duplicate(h->group, &h->group));
	REFUSED(memtug_group_shrink(h->group, &h->group));
	REFUSED(memtug_barrier(h->group));
	REFUSED(memtug_broadcast(h->group, words, 8, 0));
	REFUSED(memtug_allreduce(h->group, words, words + 1, 1, MEMTUG_UINT64, MEMTUG_SUM));
	REFUSED(memtug_allgather(h->group, h->memory, words, 8));
	REFUSED(memtug_segment_create(h->group, 1, NULL, &h->segment));
	REFUSED(memtug_segment_part(h->segment, 1, &part));
}

static void release_all(const struct handles *h)
{
	memtug_request_free(h->request);
	memtug_counter_destroy(h->counter);
	memtug_remote_close(h->remote);
	memtug_region_deregister(h->region);
	MUST(memtug_memory_free(h->endpoint, h->memory));
	MUST(memtug_segment_destroy(h->segment));
}

static void talk_to_self(struct memtug_endpoint *endpoint)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *self;

	MUST(memtug_endpoint_address(endpoint, address, sizeof(address)));
	MUST(memtug_peer_add(endpoint, address, sizeof(address), &self));
	MUST(memtug_tag_send_wait(self, 9, words, 8, NULL, PATIENCE_MS, NULL));
	MUST(memtug_tag_receive_wait(endpoint, self, 9, 0, words, 8, NULL, PATIENCE_MS, NULL));
}

/* Once more after it has an endpoint of its own, and so a number of its own. */
static void try_everything(struct handles *h)
{
	struct memtug_endpoint *own;

	for (int round = 0; round < 2; round++) {
		try_endpoint(h);
		try_messages(h);
		try_regions(h);
		try_job_and_group(h);
		release_all(h);
		memtug_group_destroy(h->group);
		MUST(memtug_peer_remove(h->peer));
		MUST(memtug_job_leave(h->job));
		MUST(memtug_endpoint_open(NULL, &own));
		talk_to_self(own);
	}
	_exit(0);
}

/* With enough traffic that every fast path is open. */
static void exchange(struct handles *h, int count)
{
	for (int i = 0; i < count; i++) {
		MUST(memtug_tag_send_receive(h->peer, 1, words, 8, h->peer, 1, 0, words + 1, 8,
					     NULL, PATIENCE_MS));
		MUST(memtug_get(h->remote, 0, words + 1, 8, NULL, NULL));
	}
	MUST(memtug_peer_flush(h->peer, PATIENCE_MS));
	MUST(memtug_barrier(h->group));
}

static void make_handles(struct team_member *me, struct handles *h)
{
	char key[MEMTUG_KEY_MAX] = "";

	*h = (struct handles){ .job = me->job, .endpoint = me->endpoint, .group = me->group };
	MUST(memtug_job_peer(h->job, !me->rank, &h->peer));
	MUST(memtug_counter_create(h->endpoint, &h->counter));
	MUST(memtug_segment_create(h->group, 1, NULL, &h->segment));
	MUST(memtug_memory_alloc(h->endpoint, 8, NULL, (void **)&h->memory));
	MUST(memtug_region_register(h->endpoint, h->memory, 8, READ_WRITE, &h->region));
	MUST(memtug_region_key(h->region, key, sizeof(key)));
	MUST(memtug_allgather(h->group, key, h->keys, sizeof(key)));
	MUST(memtug_remote_open(h->peer, h->keys[!me->rank], sizeof(key), &h->remote));
	MUST(memtug_tag_send(h->peer, 2, words, 8, NULL, &h->request));
	MUST(memtug_tag_probe(h->endpoint, h->peer, 2, 0, NULL, PATIENCE_MS, &h->claim));
	exchange(h, 100);
}

static void check_child(pid_t pid)
{
	int status;

	SYS(waitpid(pid, &status, 0));
	CHECK_EQ(0, status);
}

static void fork_and_try(struct team_member *me)
{
	struct handles h;

	make_handles(me, &h);
	if (!me->rank) {
		pid_t pid = (pid_t)SYS(me->team->arg ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) :
						       fork());

		if (!pid)
			try_everything(&h);
		check_child(pid);
	}
	exchange(&h, 2);
	release_all(&h);
}

TEST_F(inherit, every_call_fails_after_a_fork)
{
	team_run(&(struct team){ .size = 2 }, fork_and_try);
	team_run(&(struct team){ .size = 2, .endpoint_flags = MEMTUG_ENDPOINT_SHARED },
		 fork_and_try);
}

TEST_F(inherit, every_call_fails_after_a_clone_that_runs_no_handlers)
{
	team_run(&(struct team){ .size = 2, .arg = "clone" }, fork_and_try);
}

static pid_t fork_as_pid_1(void)
{
	SYS(unshare(CLONE_NEWPID));
	return (pid_t)SYS(fork());
}

static void be_a_parent_with_pid_1(void)
{
	struct memtug_endpoint *endpoint;
	char *memory;
	pid_t pid;

	MUST(memtug_endpoint_open(NULL, &endpoint));
	MUST(memtug_memory_alloc(endpoint, 1, NULL, (void **)&memory));
	*memory = 7;
	pid = fork_as_pid_1();
	CHECK_EQ(1, getpid());
	if (!pid) {
		REFUSED(memtug_endpoint_progress(endpoint));
		_exit(memtug_memory_free(endpoint, memory) || memtug_endpoint_close(endpoint));
	}
	check_child(pid);
	CHECK_EQ(7, *memory);
	talk_to_self(endpoint);
	_exit(0);
}

TEST_F(inherit, a_child_with_its_parents_pid_is_still_a_child)
{
	pid_t pid;

	SKIP_IF(namespace_skip_reason(CLONE_NEWPID));
	pid = (pid_t)SYS(fork());
	if (!pid) {
		enter_namespaces(0, false);
		pid = fork_as_pid_1();
		if (!pid)
			be_a_parent_with_pid_1();
		check_child(pid);
		_exit(0);
	}
	check_child(pid);
}

TEST_HARNESS_MAIN
