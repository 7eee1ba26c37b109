// SPDX-License-Identifier: GPL-2.0
/* Who may use a cookie, and for what. A descriptor alone gives nobody anything. */
#include <sys/stat.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

enum operation {
	QUERY,
	GET,
	PUT,
	AS_SOURCE,
	AS_TARGET,
	MAP_READ,
	MAP_WRITE,
	NR_OPERATIONS
};

/* Try one operation on a region of @self->mem, in a way that changes no byte if it succeeds. */
static int attempt(FIXTURE_DATA(region) *self, uint64_t cookie, enum operation operation)
{
	char twin[8];
	uint64_t other;
	int ret;

	pattern_fill(twin, sizeof(twin), SEED_OWNER, 0);
	switch (operation) {
	case QUERY:
		return region_query(self->fd, cookie, NULL);
	case GET:
		return region_get(self->fd, cookie, 0, twin, sizeof(twin));
	case PUT:
		return region_put(self->fd, cookie, 0, twin, sizeof(twin));
	case MAP_READ:
	case MAP_WRITE:
		return map_try(self->fd, operation == MAP_WRITE ? MEMTUG_MAP_WRITE : 0, cookie, 0,
			       1);
	default:
		other = region_make(self->fd, RIGHTS_RW, twin, sizeof(twin));
		ret = operation == AS_SOURCE ?
			      region_to_region(self->fd, cookie, other, sizeof(twin)) :
			      region_to_region(self->fd, other, cookie, sizeof(twin));
		region_deregister(self->fd, other);
		return ret;
	}
}

/* Whether every operation gives @expected. */
static bool all_give(FIXTURE_DATA(region) *self, uint64_t cookie, int expected)
{
	bool all = true;

	for (enum operation operation = QUERY; operation < NR_OPERATIONS; operation++) {
		int ret = attempt(self, cookie, operation);

		if (ret != expected) {
			fprintf(stderr, "# operation %d gave %d\n", operation, ret);
			all = false;
		}
	}
	return all;
}

TEST_F(region, each_operation_needs_its_right)
{
	enum {
		R = MEMTUG_REGION_READ,
		W = MEMTUG_REGION_WRITE,
		M = MEMTUG_REGION_MAP,
		NO = -EACCES
	};
	static const struct {
		uint32_t rights;
		int results[NR_OPERATIONS];
	} matrix[] = {
		/* query, get, put, source, target, map, map for writing */
		{ R, { 0, 0, NO, 0, NO, NO, NO } },	{ W, { 0, NO, 0, NO, 0, NO, NO } },
		{ R | W, { 0, 0, 0, 0, 0, NO, NO } },	{ R | M, { 0, 0, NO, 0, NO, 0, NO } },
		{ R | W | M, { 0, 0, 0, 0, 0, 0, 0 } },
	};

	for (size_t row = 0; row < ARRAY_SIZE(matrix); row++) {
		uint64_t cookie = region_make(self->fd, self->kind | matrix[row].rights, self->mem,
					      AREA);

		for (enum operation operation = QUERY; operation < NR_OPERATIONS; operation++) {
			EXPECT_EQ(matrix[row].results[operation], attempt(self, cookie, operation))
			TH_LOG("rights %#x, operation %d", matrix[row].rights, operation);
		}
		if (!(matrix[row].rights & W))
			EXPECT_REFUSED(EACCES, region_put(self->fd, cookie, 0, self->buf, AREA));
		if (!(matrix[row].rights & R))
			EXPECT_REFUSED(EACCES, region_get(self->fd, cookie, 0, self->buf, AREA));
	}
}

TEST_F(region, a_cookie_works_for_its_user_and_those_it_names)
{
	enum {
		NO = -EPERM
	};
	static const uint32_t grants[] = {
		0,
		MEMTUG_REGION_GRANT_USER,
		MEMTUG_REGION_GRANT_GROUP,
		MEMTUG_REGION_GRANT_USER | MEMTUG_REGION_GRANT_GROUP,
	};
	const uid_t owner = user_id(OWNER), friend = user_id(FRIEND), other = user_id(STRANGER);
	const struct {
		const char *name;
		uid_t real, effective;
		gid_t gid, extra_group;
		int results[ARRAY_SIZE(grants)];
	} matrix[] = {
		/* The region names: nobody, the friend, the friend's group, both. */
		{ "the owner's user", owner, owner, other, 0, { 0, 0, 0, 0 } },
		{ "effectively the owner's user", other, owner, other, 0, { 0, 0, 0, 0 } },
		{ "only really the owner's user", owner, other, other, 0, { NO, NO, NO, NO } },
		{ "the owner's group", other, other, owner, owner, { NO, NO, NO, NO } },
		{ "the friend", friend, friend, other, 0, { NO, 0, NO, 0 } },
		{ "only really the friend", friend, other, other, 0, { NO, NO, NO, NO } },
		{ "the friend's group", other, other, friend, 0, { NO, NO, 0, 0 } },
		{ "also in the friend's group", other, other, other, friend, { NO, NO, 0, 0 } },
		{ "a stranger", other, other, other, 0, { NO, NO, NO, NO } },
		{ "root", 0, 0, 0, 0, { NO, NO, NO, NO } },
	};
	int64_t cookies[ARRAY_SIZE(grants)];
	struct child holder;

	NEED_ROOT();
	for (size_t i = 0; i < ARRAY_SIZE(grants); i++)
		cookies[i] = region_register_for(self->fd, self->kind | RIGHTS_ALL | grants[i],
						 self->mem, AREA, friend);
	for (size_t row = 0; row < ARRAY_SIZE(matrix); row++) {
		in_child(&holder) {
			become_ids(matrix[row].real, matrix[row].effective, matrix[row].gid,
				   matrix[row].extra_group);
			if (!matrix[row].effective)
				root_enter();
			for (size_t i = 0; i < ARRAY_SIZE(grants); i++) {
				EXPECT_TRUE(all_give(self, cookies[i], matrix[row].results[i]))
				TH_LOG("%s, with grants %#x", matrix[row].name, grants[i]);
				EXPECT_EQ(-EPERM, region_deregister(self->fd, cookies[i]));
			}
		}
		EXPECT_EQ(0, child_wait(&holder));
	}
	EXPECT_UNTOUCHED();
}

TEST_F(region, a_grant_adds_no_right)
{
	uint32_t flags = self->kind | MEMTUG_REGION_READ | MEMTUG_REGION_GRANT_USER;
	int64_t cookie = region_register_for(self->fd, flags, self->mem, AREA, user_id(FRIEND));
	struct child friend;

	NEED_ROOT();
	in_child(&friend) {
		become(FRIEND);
		EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
		EXPECT_EQ(-EACCES, region_put(self->fd, cookie, 0, self->buf, AREA));
	}
	EXPECT_EQ(0, child_wait(&friend));
	EXPECT_UNTOUCHED();
}

TEST_F(region, a_grant_to_anyone_lets_a_stranger_use_the_region_but_not_end_it)
{
	uint32_t flags = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_ANYONE;
	uint64_t cookie = region_make(self->fd, flags, self->mem, AREA);
	struct child stranger;

	NEED_ROOT();
	in_child(&stranger) {
		become(STRANGER);
		EXPECT_TRUE(all_give(self, cookie, 0));
		EXPECT_EQ(-EPERM, region_deregister(self->fd, cookie));
	}
	EXPECT_EQ(0, child_wait(&stranger));
}

TEST_F(region, a_read_only_grant_leaves_writing_to_the_owners_user)
{
	static const int results[NR_OPERATIONS] = {
		[PUT] = -EACCES, [AS_TARGET] = -EACCES, [MAP_WRITE] = -EACCES
	};
	uint32_t flags = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_ANYONE |
			 MEMTUG_REGION_GRANT_READ_ONLY;
	uint64_t cookie = region_make(self->fd, flags, self->mem, AREA);
	struct memtug_ioc_query query;
	struct child stranger;

	NEED_ROOT();
	in_child(&stranger) {
		become(STRANGER);
		for (enum operation operation = QUERY; operation < NR_OPERATIONS; operation++)
			EXPECT_EQ(results[operation], attempt(self, cookie, operation));
		ASSERT_EQ(0, region_query(self->fd, cookie, &query));
		EXPECT_EQ(flags & ~MEMTUG_REGION_WRITE, query.region_flags);
	}
	EXPECT_EQ(0, child_wait(&stranger));
	EXPECT_TRUE(all_give(self, cookie, 0));
	ASSERT_EQ(0, region_query(self->fd, cookie, &query));
	EXPECT_EQ(flags, query.region_flags);
}

TEST_F(region, a_grant_must_name_someone)
{
	uint32_t flags = self->kind | RIGHTS_RW;

	EXPECT_REFUSED(EINVAL, region_register_for(self->fd, flags | MEMTUG_REGION_GRANT_USER,
						   self->mem, AREA, -1));
	EXPECT_REFUSED(EINVAL, region_register_for(self->fd, flags | MEMTUG_REGION_GRANT_GROUP,
						   self->mem, AREA, -1));
}

/* The grandchild is process 1 of a container, and root there. */
TEST_F(region, a_cookie_works_across_containers_of_one_user)
{
	const int namespaces = CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS;
	struct child outer, inner;

	NEED_CONTAINERS();
	in_child(&outer) {
		ASSERT_EQ(0, enter_container(0, namespaces));
		in_child(&inner) {
			int fd = device_open();

			EXPECT_EQ(1, getpid());
			EXPECT_TRUE(all_give(self, self->cookie, 0));
			child_step(&outer,
				   region_make(fd, self->kind | RIGHTS_RW, self->buf, AREA));
		}
		EXPECT_EQ(0, child_wait(&inner));
	}
	EXPECT_TRUE(region_holds(self->fd, child_receive(&outer), 0, AREA, SEED_PEER, 0));
	child_send(&outer, 0);
	EXPECT_EQ(0, child_wait(&outer));
}

TEST_F(region, taking_the_owners_id_in_a_container_gains_nothing)
{
	uid_t owner = user_id(OWNER);
	struct child stranger;

	NEED_ROOT();
	NEED_CONTAINERS();
	in_child(&stranger) {
		become(STRANGER);
		ASSERT_EQ(0, enter_container(owner, 0));
		EXPECT_EQ(owner, geteuid());
		EXPECT_TRUE(all_give(self, self->cookie, -EPERM));
	}
	EXPECT_EQ(0, child_wait(&stranger));
}

TEST_F(region, a_grant_is_read_in_the_owners_namespace)
{
	const uint32_t flags = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_USER;
	uid_t friend = user_id(FRIEND);
	struct child owner;
	uint64_t cookie;

	NEED_ROOT();
	NEED_CONTAINERS();
	in_child(&owner) {
		ASSERT_EQ(0, enter_container(friend, 0));
		EXPECT_REFUSED(EINVAL, region_register_for(self->fd, flags, self->mem, AREA, 0));
		child_step(&owner, region_register_for(self->fd, flags, self->mem, AREA, friend));
	}
	cookie = child_receive(&owner);
	EXPECT_TRUE(all_give(self, cookie, 0));
	become(FRIEND);
	EXPECT_TRUE(all_give(self, cookie, -EPERM));
	EXPECT_TRUE(child_kill(&owner));
}

TEST_F(region, anyone_can_open_the_device_and_that_grants_nothing)
{
	int fd = device_open();
	struct stat status;

	ASSERT_EQ(0, fstat(fd, &status));
	EXPECT_EQ(S_IFCHR | 0666, status.st_mode);
	EXPECT_EQ(-1, read(self->fd, self->buf, 1));
	EXPECT_EQ(-1, write(self->fd, self->buf, 1));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_SHARED, self->fd, 0));
	EXPECT_EQ(MAP_FAILED,
		  mmap(NULL, PAGE, PROT_READ, MAP_SHARED, self->fd, (off_t)(self->cookie & -PAGE)));
	EXPECT_UNTOUCHED();
}

TEST_F(region, a_passed_descriptor_registers_the_receivers_own_memory)
{
	struct child receiver;
	uint64_t cookie;
	int fd;

	in_child(&receiver) {
		fd = child_receive_fd(&receiver);
		pattern_fill(self->mem, AREA, SEED_OTHER, 0);
		EXPECT_EQ(-EPERM, region_deregister(fd, child_receive(&receiver)));
		child_step(&receiver, region_make(fd, self->kind | RIGHTS_RW, self->mem, AREA));
	}
	fd = device_open();
	child_send_fd(&receiver, fd);
	cookie = child_step(&receiver, region_make(fd, self->kind | RIGHTS_RW, self->mem, AREA));

	EXPECT_TRUE(region_holds(fd, cookie, 0, AREA, SEED_OTHER, 0));
	EXPECT_EQ(0, region_put(fd, cookie, 0, self->buf, AREA));
	EXPECT_REFUSED(EPERM, region_deregister(fd, cookie));
	EXPECT_TRUE(child_kill(&receiver));
}

/* The other half of this, a descriptor that keeps no region alive, is in lifetime_test.c. */
TEST_F(region, a_descriptor_kept_across_exec_lends_no_identity)
{
	struct child stranger;

	NEED_ROOT();
	in_child(&stranger) {
		become(STRANGER);
		child_exec_idle(&stranger, self->fd);
	}
	child_receive(&stranger);
	EXPECT_EQ(-EPERM, (int)child_step(&stranger, self->cookie));
	EXPECT_TRUE(child_kill(&stranger));
}

TEST_F(region, proc_does_not_show_the_cookie)
{
	static const char *const files[] = { "maps", "smaps", "status" };
	struct mapping map = map_make(self->fd, MEMTUG_MAP_SCRATCH, self->cookie, AREA);

	ASSERT_EQ(0, try_read(map.mem));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		EXPECT_FALSE(text_shows(file_read("/proc/self/%s", files[i]), self->cookie));
	EXPECT_FALSE(text_shows(file_read("/proc/self/fdinfo/%d", self->fd), self->cookie));
}

TEST_HARNESS_MAIN
