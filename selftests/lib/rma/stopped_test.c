// SPDX-License-Identifier: GPL-2.0
/* An owner that is stopped in the middle of serving a put. */
#include <sys/mman.h>

#include "harness.h"

#define PAGE ((size_t)getpagesize())

PLAIN_FIXTURE(stopped)

struct story {
	struct blob key;
	bool trapped;
	bool over;
	uint64_t found;
};

static struct story *story;
static char *pages;

/* The owner's own store to the second page comes here. The kernel's, by cma, just fails. */
static void stop_in_the_copy(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): on Linux these are safe here. */
	mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE);
	__atomic_store_n(&story->trapped, true, __ATOMIC_RELEASE);
	kill(getpid(), SIGSTOP);
}

static void set_trap(struct node *node, void *arg)
{
	struct memtug_region *region;

	pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(memtug_region_register(node->endpoint, pages, 2 * PAGE,
				    READ_WRITE | MEMTUG_ACCESS_STABLE, &region));
	story->key = key_of(region);
	signal(SIGSEGV, stop_in_the_copy);
	CHECK(!mprotect(pages + PAGE, PAGE, PROT_READ));
}

static void keep_polling(struct node *node, void *arg)
{
	while (!__atomic_load_n(&story->over, __ATOMIC_ACQUIRE))
		memtug_endpoint_progress(node->endpoint);
	memcpy(&story->found, pages + PAGE, sizeof(story->found));
	munmap(pages, 2 * PAGE);
}

static int put(struct memtug_peer *peer, struct memtug_remote *remote, uint64_t offset,
	       uint64_t value)
{
	return memtug_put(remote, offset, &value, sizeof(value), NULL, NULL) ?:
		       memtug_peer_flush(peer, PATIENCE_MS);
}

TEST_F(stopped, holds_up_no_put_and_stores_nothing_once_it_goes_on)
{
	struct memtug_remote *remote;
	struct memtug_peer *peer;
	struct node *owner;
	int err = 0;

	SKIP_IF(cma_skip_reason());
	SKIP_IF(module_skip_reason() ? NULL : "with the module the owner takes no part");
	story = shared(sizeof(*story));
	owner = node_spawn("paths=auto");
	node_call(owner, set_trap, NULL);
	peer = connected(node_open("paths=auto"), owner);
	MUST(memtug_remote_open(peer, story->key.bytes, story->key.size, &remote));
	node_post(owner, keep_polling, NULL);
	for (int i = 0; i < 100000 && !__atomic_load_n(&story->trapped, __ATOMIC_ACQUIRE); i++) {
		MUST(put(peer, remote, 0, 1));
		err = put(peer, remote, PAGE, 1);
	}
	if (story->trapped) {
		EXPECT_EQ(0, err);
		EXPECT_EQ(0, put(peer, remote, PAGE, 2));
		node_stop(owner);
		node_continue(owner);
	}
	__atomic_store_n(&story->over, true, __ATOMIC_RELEASE);
	node_wait(owner);
	SKIP_IF(story->trapped ? NULL : "the owner never served a put: it needs rseq, and a CPU");
	EXPECT_EQ(2, story->found);
}

TEST_HARNESS_MAIN
