// SPDX-License-Identifier: GPL-2.0
/* A long region that is mostly untouched takes memory only where peers use it, on every path. */
#include "harness.h"

#define LENGTH GIB
#define PLACE (LENGTH / 3)
#define PIECE (40 * KIB)

struct sparse {
	int protection;
	int flags;
	unsigned int access;
	struct target target;
	uint64_t resident;
};

FIXTURE(sparse)
{
	struct ends ends;
};

FIXTURE_VARIANT(sparse)
{
	struct route route;
};

ROUTE_VARIANT(sparse, mapped, MEMTUG_PATH_MAPPED, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(sparse, device, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(sparse, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(sparse, copy, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(sparse, copy_untrusted, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_UNTRUSTED);
MODULE_ROUTE_VARIANTS(sparse);

FIXTURE_SETUP(sparse)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
}

CHECKED_TEARDOWN(sparse)

static void offer(struct node *node, void *arg)
{
	struct sparse *sparse = arg;
	struct target *target = &sparse->target;
	int fd = sparse->flags & MAP_ANONYMOUS ? -1 : (int)SYS(memfd_create("sparse", 0));

	CHECK(fd < 0 || !ftruncate(fd, LENGTH));
	target->bytes = mmap(NULL, LENGTH, sparse->protection, sparse->flags | MAP_NORESERVE, fd,
			     0);
	CHECK(target->bytes != MAP_FAILED);
	CHECK(fd < 0 || !close(fd));
	MUST(memtug_region_register(node->endpoint, target->bytes, LENGTH, sparse->access,
				    &target->region));
	target->key = key_of(target->region);
}

static void measure_and_withdraw(struct node *node, void *arg)
{
	struct sparse *sparse = arg;
	unsigned char *pages = scratch(LENGTH / page_size());

	SYS(mincore(sparse->target.bytes, LENGTH, pages));
	for (uint64_t i = 0; i < LENGTH / page_size(); i++)
		sparse->resident += (pages[i] & 1) * page_size();
	memtug_region_deregister(sparse->target.region);
	SYS(munmap(sparse->target.bytes, LENGTH));
}

/* Returns how much of such a region is in memory after a get, and a put if it takes one. */
static uint64_t resident_after_use(struct ends *ends, int protection, int flags)
{
	struct sparse *sparse = shared(sizeof(*sparse));
	unsigned char *bytes = noise_copy(1, PIECE);
	struct memtug_remote *remote;

	*sparse = (struct sparse){
		.protection = protection,
		.flags = flags,
		.access = protection & PROT_WRITE ? READ_WRITE : MEMTUG_ACCESS_READ,
		.target.owner = ends->owner,
	};
	node_call(ends->owner, offer, sparse);
	remote = target_open(ends->initiator, &sparse->target);
	MUST(memtug_get(remote, PLACE, bytes, PIECE, NULL, NULL));
	MUST(flush(ends->peer));
	CHECK(all_zero(bytes, PIECE));
	if (protection & PROT_WRITE) {
		MUST(memtug_put(remote, PLACE, noise(2), PIECE, NULL, NULL));
		MUST(flush(ends->peer));
		MUST(memtug_get(remote, PLACE, bytes, PIECE, NULL, NULL));
		MUST(flush(ends->peer));
		CHECK(same(noise(2), bytes, PIECE));
	}
	CHECK_EQ(ends->route.path, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	memtug_remote_close(remote);
	node_call(ends->owner, measure_and_withdraw, sparse);
	return sparse->resident;
}

/* The place of the get and the last page may each be a huge page, of up to 32 MiB. */
TEST_F(sparse, a_small_get_or_put_commits_little)
{
	static const int kinds[] = { MAP_PRIVATE | MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		EXPECT_GE(LENGTH / 8, resident_after_use(&self->ends, PROT_READ, kinds[i]));
		EXPECT_GE(LENGTH / 8,
			  resident_after_use(&self->ends, PROT_READ | PROT_WRITE, kinds[i]));
	}
}

TEST_HARNESS_MAIN
