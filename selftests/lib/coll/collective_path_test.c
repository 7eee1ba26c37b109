// SPDX-License-Identifier: GPL-2.0
/* Every collective, on groups of every size and on every path. */
#include "coll_case.h"
#include "harness.h"

FIXTURE(path){};

FIXTURE_VARIANT(path)
{
	int size;
	struct route route;
};

#define PATH_VARIANT(ranks, label, ...)                      \
	FIXTURE_VARIANT_ADD(path, label##_##ranks)           \
	{                                                    \
		.size = (ranks), .route = { __VA_ARGS__, 0 } \
	}

#define PATH_VARIANTS(ranks)                                                       \
	PATH_VARIANT(ranks, mapped_allocator, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR); \
	PATH_VARIANT(ranks, mapped_malloc, MEMTUG_PATH_MAPPED, FROM_MALLOC);       \
	PATH_VARIANT(ranks, device, MEMTUG_PATH_DEVICE, FROM_MALLOC);              \
	PATH_VARIANT(ranks, cma, MEMTUG_PATH_CMA, FROM_MALLOC);                    \
	PATH_VARIANT(ranks, copy, MEMTUG_PATH_COPY, FROM_ALLOCATOR)

PATH_VARIANTS(1);
PATH_VARIANTS(2);
PATH_VARIANTS(3);
PATH_VARIANTS(7);
PATH_VARIANTS(16);
PATH_VARIANTS(64);

FIXTURE_SETUP(path)
{
	const struct route *route = &variant->route;
	bool by_module = route->path == MEMTUG_PATH_DEVICE ||
			 (route->path == MEMTUG_PATH_MAPPED && route->memory == FROM_MALLOC);

	test_begin();
	SKIP_IF(route_skip_reason(route) ?: team_skip_reason(variant->size));
	if (!by_module && variant->size != 2 && scaled(100, 1) < 100)
		SKIP(return, "a run that is scaled down leaves this size to the module's paths");
}

CHECKED_TEARDOWN(path)

static void check_lengths(struct team_member *me)
{
	const struct route *route = me->team->arg;
	struct memtug_endpoint *allocator = route->memory == FROM_ALLOCATOR ? me->endpoint : NULL;
	bool maps = route->path == MEMTUG_PATH_MAPPED && me->size > 1;

	coll_case_run_all(me->group, 1, NULL);
	CHECK_EQ(0, group_info(me->group).mapped);
	coll_case_run_all(me->group, me->size < 16 ? 5001 : 151, allocator);
	/* Twice each, less the barriers, the scans and the all-to-alls in place. */
	CHECK_EQ(maps ? 15 + (me->size <= COLL_ALL_KINDS_MAX) * 9 : 0,
		 group_info(me->group).mapped);
}

static void check_short_lengths(struct team_member *me)
{
	const struct route *route = me->team->arg;

	coll_case_run_all(me->group, 0, NULL);
	coll_case_run_all(me->group, 8, route->memory == FROM_ALLOCATOR ? me->endpoint : NULL);
	coll_case_run_all(me->group, 9, NULL);
	CHECK_EQ(0, group_info(me->group).mapped);
}

static void run_on_path(const FIXTURE_VARIANT(path) * variant, void (*play)(struct team_member *me))
{
	struct team team = {
		.size = variant->size,
		.settings = text("paths=%s " COLL_SMALL_BUFFERS,
				 memtug_path_name(variant->route.path)),
		.arg = &variant->route,
	};

	team_run(&team, play);
}

TEST_F(path, every_collective_gives_the_right_result)
{
	run_on_path(variant, check_lengths);
}

TEST_F(path, empty_and_short_collectives_map_nothing)
{
	SKIP_IF(variant->size < 16 ? NULL : "it is too slow for a group of this size");
	SKIP_IF(scaled(100, 1) < 100 ? "it runs only at the full MEMTUG_TEST_SCALE" : NULL);
	run_on_path(variant, check_short_lengths);
}

PLAIN_FIXTURE(module)

/* The module takes a dying owner's pages away under its readers. */
static void die_while_mapped(struct team_member *me)
{
	struct coll_case cc = { .group = me->group, .kind = MEMTUG_ALLREDUCE, .count = 200000 };
	int err;

	MUST(coll_case_run(&cc));
	CHECK_EQ(1, group_info(me->group).mapped);
	team_barrier(me, me->size);
	cc.salt = 1;
	coll_case_prepare(&cc);
	if (me->rank)
		team_die_in(me, 20000);
	do
		err = memtug_collective_run(me->group, &cc.args);
	while (!err);
	CHECK_EQ(-ECONNRESET, coll_case_finish(&cc, err));
}

TEST_F(module, a_death_while_its_buffers_are_read_is_an_error_and_no_signal)
{
	SKIP_IF(module_skip_reason());
	team_run(&(struct team){ .size = 2, .settings = COLL_EARLY_MAPPING }, die_while_mapped);
}

TEST_HARNESS_MAIN
