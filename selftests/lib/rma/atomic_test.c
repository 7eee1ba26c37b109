// SPDX-License-Identifier: GPL-2.0
/* Atomics and notifications on each path. */
#include "harness.h"

#define LENGTH (600 * KIB)

FIXTURE(atomic)
{
	struct ends ends;
	struct target *target;
	struct memtug_remote *remote;
	uint64_t word; /* the offset of one that is aligned, though the region is not */
};

ROUTE_VARIANTS(atomic);
ROUTE_VARIANT(atomic, copy_untrusted, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_UNTRUSTED);
OWN_ROUTE_VARIANTS(atomic);

FIXTURE_SETUP(atomic)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
	self->target = target_create(self->ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	self->remote = ends_reach(&self->ends, self->target);
	self->word = target_word(self->target);
}

CHECKED_TEARDOWN(atomic)

static int apply(struct memtug_remote *remote, struct memtug_update update, void *fetched)
{
	struct memtug_request *request;
	int result = memtug_atomic(remote, &update, fetched, NULL, &request);

	explicit_bzero(&update, sizeof(update));
	return result ?: finish(request);
}

static struct memtug_update adding(uint64_t offset, uint32_t width)
{
	return (struct memtug_update){ offset, 1, 0, MEMTUG_ATOMIC_ADD, width };
}

static uint64_t read_word(const void *at, unsigned int width)
{
	uint32_t half;
	uint64_t whole;

	return width == 4 ? *(uint32_t *)memcpy(&half, at, 4) : *(uint64_t *)memcpy(&whole, at, 8);
}

static void update_model(struct target *target, const struct memtug_update *update)
{
	uint64_t old = read_word(target->model + update->offset, update->width);
	uint64_t compare = update->width == 4 ? (uint32_t)update->compare : update->compare;
	const uint64_t results[] = {
		[MEMTUG_ATOMIC_ADD] = old + update->operand,
		[MEMTUG_ATOMIC_AND] = old & update->operand,
		[MEMTUG_ATOMIC_OR] = old | update->operand,
		[MEMTUG_ATOMIC_XOR] = old ^ update->operand,
		[MEMTUG_ATOMIC_SWAP] = update->operand,
		[MEMTUG_ATOMIC_COMPARE_SWAP] = old == compare ? update->operand : old,
	};
	uint32_t half = (uint32_t)results[update->op];

	memcpy(target->model + update->offset,
	       update->width == 4 ? (const void *)&half : &results[update->op], update->width);
}

TEST_F(atomic, every_operation_and_width_changes_its_word_alone)
{
	uint64_t state = 1;

	for (unsigned int i = 0; i < 6 * 16; i++) {
		struct memtug_update update = { .op = i / 16, .width = i & 1 ? 4 : 8 };
		unsigned char fetched[16] __attribute__((aligned(8))) = {};
		uint64_t old;

		update.offset = self->word + random_next(&state) % 8 * update.width;
		old = read_word(self->target->model + update.offset, update.width);
		update.operand = random_next(&state);
		update.compare = old ^ (i & 2 ? UINT64_C(1) << 40 : 0) ^ (i & 4 ? 1 : 0);
		ASSERT_EQ(0, apply(self->remote, update, i & 8 ? fetched : NULL));
		EXPECT_EQ(i & 8 ? old : 0, read_word(fetched, update.width));
		EXPECT_TRUE(all_zero(fetched + update.width, 8));
		update_model(self->target, &update);
	}
	EXPECT_TRUE(target_intact(self->target));
}

TEST_F(atomic, bad_input_changes_nothing)
{
	uint64_t word = self->word, end = word + LENGTH - 8, fetched;
	struct target *readable = target_create(self->ends.owner, self->target->memory, 64,
						MEMTUG_ACCESS_READ);
	struct memtug_update update = adding(word, 8);
	struct memtug_remote *remote = ends_reach(&self->ends, readable);

	for (uint32_t width = 0; width <= 16; width++)
		if (width != 4 && width != 8)
			EXPECT_EQ(-EINVAL, apply(self->remote, adding(word, width), NULL));
	EXPECT_EQ(-EINVAL, apply(self->remote, adding(word + 4, 8), NULL));
	EXPECT_EQ(-EINVAL, apply(self->remote, adding(word + 2, 4), NULL));
	EXPECT_EQ(-EINVAL, apply(self->remote, adding(0, 8), NULL));
	EXPECT_EQ(-ERANGE, apply(self->remote, adding(end, 8), NULL));
	EXPECT_EQ(-ERANGE, apply(self->remote, adding(word - 8, 8), NULL));
	EXPECT_EQ(-EINVAL, memtug_atomic(NULL, &update, NULL, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_atomic(self->remote, NULL, NULL, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_remote_atomic_path(NULL));
	update.op = MEMTUG_ATOMIC_COMPARE_SWAP + 1;
	EXPECT_EQ(-EINVAL, apply(self->remote, update, NULL));
	EXPECT_EQ(-EACCES, apply(remote, adding(target_word(readable), 8), &fetched));
	EXPECT_EQ(-EACCES, memtug_remote_atomic_path(remote));
	EXPECT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(target_intact(self->target) && target_intact(readable));
}

TEST_F(atomic, a_write_only_region_takes_those_that_do_not_fetch)
{
	struct target *target = target_create(self->ends.owner, self->target->memory, 64,
					      MEMTUG_ACCESS_WRITE);
	struct memtug_update update = adding(target_word(target), 8);
	struct memtug_remote *remote;
	uint64_t fetched;
	int result = memtug_remote_open(self->ends.peer, target->key.bytes, target->key.size,
					&remote);

	/* The module cannot map pages for writing alone. */
	if (variant->route.path == MEMTUG_PATH_MAPPED && result == -EOPNOTSUPP)
		remote = target_open(node_open(""), target);
	else
		ASSERT_EQ(0, result);
	EXPECT_EQ(-EACCES, apply(remote, update, &fetched));
	EXPECT_EQ(0, apply(remote, update, NULL));
	update_model(target, &update);
	EXPECT_TRUE(target_intact(target));
}

TEST_F(atomic, the_query_tells_whether_the_owner_is_needed)
{
	bool mapped = variant->route.path == MEMTUG_PATH_MAPPED;
	struct memtug_update update = adding(self->word, 8);
	struct memtug_request *request;

	EXPECT_EQ(mapped ? MEMTUG_PATH_MAPPED : MEMTUG_PATH_COPY,
		  memtug_remote_atomic_path(self->remote));
	node_pause(self->ends.owner);
	ASSERT_EQ(0, memtug_atomic(self->remote, &update, NULL, NULL, &request));
	tick_for(5);
	EXPECT_EQ(mapped ? 0 : -EINPROGRESS, memtug_request_status(request));
	self->ends.owner->paused = false;
	EXPECT_EQ(0, finish(request));
}

TEST_F(atomic, a_withdrawn_region_is_stale_and_stays_as_it_was)
{
	struct memtug_update update = adding(self->word, 8);
	uint64_t fetched;

	target_deregister(self->target);
	EXPECT_EQ(-ESTALE, apply(self->remote, update, &fetched));
	EXPECT_EQ(-ESTALE, apply(self->remote, update, NULL));
	EXPECT_EQ(-ESTALE, memtug_remote_atomic_path(self->remote));
	EXPECT_TRUE(target_intact(self->target));
}

TEST_F(atomic, fences_order_it_among_gets_and_puts)
{
	struct memtug_update update = adding(self->word, 8);
	unsigned char *seen = scratch(LENGTH);
	uint64_t fetched;

	ASSERT_EQ(0, memtug_put(self->remote, 0, noise(5), LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_fence(self->ends.peer));
	ASSERT_EQ(0, memtug_atomic(self->remote, &update, &fetched, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_fence(self->ends.peer));
	ASSERT_EQ(0, memtug_get(self->remote, 0, seen, LENGTH, NULL, NULL));
	ASSERT_EQ(0, flush(self->ends.peer));
	EXPECT_EQ(read_word(noise(5) + self->word, 8), fetched);
	EXPECT_EQ(fetched + 1, read_word(seen + self->word, 8));
}

TEST_F(atomic, thousands_in_flight_each_fetch_a_value_of_their_own)
{
	struct memtug_update update = adding(self->word, 8);
	uint64_t count = scaled(2000, 300), first = read_word(self->target->model + self->word, 8);
	uint64_t *fetched = scratch(count * sizeof(*fetched));
	bool *seen = scratch(count);

	for (uint64_t i = 0; i < count; i++)
		MUST(memtug_atomic(self->remote, &update, &fetched[i], NULL, NULL));
	ASSERT_EQ(0, flush(self->ends.peer));
	for (uint64_t i = 0; i < count; i++) {
		ASSERT_TRUE(fetched[i] - first < count && !seen[fetched[i] - first]);
		seen[fetched[i] - first] = true;
	}
}

static int notify(FIXTURE_DATA(atomic) *self, struct memtug_remote *data, uint64_t offset,
		  uint64_t length, struct memtug_remote *flag, struct memtug_update update)
{
	struct memtug_request *request;

	return memtug_put_notify(data, offset, noise(1), length, flag, &update, NULL, &request) ?:
		       finish(request);
}

TEST_F(atomic, a_notification_that_fails_leaves_its_word_and_its_bytes)
{
	struct target *gone = target_create(self->ends.owner, self->target->memory, MIB,
					    READ_WRITE);
	struct target *foreign = target_create(node_open(""), FROM_ALLOCATOR, 64, READ_WRITE);
	struct memtug_remote *stale = ends_reach(&self->ends, gone), *remote = self->remote;
	struct memtug_update update = adding(self->word, 8);

	target_deregister(gone);
	EXPECT_EQ(-ESTALE, notify(self, stale, 0, MIB, remote, update));
	EXPECT_EQ(-ERANGE, notify(self, remote, 100, LENGTH, remote, update));
	EXPECT_EQ(-EINVAL, notify(self, remote, 100, 100, remote, adding(self->word + 1, 8)));
	EXPECT_EQ(-ERANGE, notify(self, remote, 100, 100, remote, adding(self->word + LENGTH, 8)));
	EXPECT_EQ(-EINVAL, notify(self, remote, 100, 100, NULL, update));
	EXPECT_EQ(-EINVAL, notify(self, NULL, 100, 100, remote, update));
	EXPECT_EQ(-EXDEV, notify(self, remote, 100, 100, target_open(self->ends.initiator, foreign),
				 adding(target_word(foreign), 8)));
	EXPECT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(target_intact(self->target));

	EXPECT_EQ(0, notify(self, remote, 100, 0, remote, update));
	update_model(self->target, &update);
	EXPECT_TRUE(target_intact(self->target));
}

TEST_F(atomic, a_notification_outlives_both_its_remotes)
{
	struct target *data = target_create(self->ends.owner, self->target->memory, MIB,
					    READ_WRITE);
	struct memtug_remote *remote = ends_reach(&self->ends, data);
	struct memtug_update update = adding(self->word, 8);

	ASSERT_EQ(0,
		  memtug_put_notify(remote, 0, noise(1), MIB, self->remote, &update, NULL, NULL));
	memtug_remote_close(remote);
	memtug_remote_close(self->remote);
	ASSERT_EQ(0, flush(self->ends.peer));
	memcpy(data->model, noise(1), MIB);
	update_model(self->target, &update);
	EXPECT_TRUE(target_intact(data) && target_intact(self->target));
}

FIXTURE(across)
{
	struct ends ends;
	struct target *target;
};

ROUTE_VARIANTS(across);

FIXTURE_SETUP(across)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	self->ends.route = variant->route;
	self->ends.owner = node_spawn("");
	self->ends.initiator = node_open(text("paths=%s", memtug_path_name(variant->route.path)));
	self->ends.peer = connected(self->ends.initiator, self->ends.owner);
	self->target = target_create(self->ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	memset(self->target->model, 0, LENGTH);
	target_rewrite(self->target);
}

CHECKED_TEARDOWN(across)

struct contest {
	struct target *target;
	uint64_t adds; /* by each peer, to each of the two words */
	uint64_t owners_adds;
	bool over;
};

static void add_as_owner(struct node *node, void *arg)
{
	struct contest *contest = arg;
	unsigned char *word = contest->target->bytes + target_word(contest->target);

	while (!LOAD(contest->over)) {
		for (int i = 0; i < 100; i++, contest->owners_adds++) {
			INCREMENT(*(uint64_t *)word);
			INCREMENT(*(uint32_t *)(word + 8));
		}
		MUST(memtug_endpoint_progress(node->endpoint));
	}
}

static void add_as_peer(struct node *node, void *arg)
{
	struct contest *contest = arg;
	struct memtug_remote *remote = target_open(node, contest->target);
	uint64_t word = target_word(contest->target), adds = contest->adds;
	struct memtug_update wide = adding(word, 8), narrow = adding(word + 8, 4);

	for (uint64_t i = 0; i < adds; i++) {
		MUST(memtug_atomic(remote, &wide, NULL, NULL, NULL));
		MUST(memtug_atomic(remote, &narrow, NULL, NULL, NULL));
		if (i % 1000 == 0)
			MUST(memtug_endpoint_progress(node->endpoint));
	}
	MUST(memtug_endpoint_flush(node->endpoint, PATIENCE_MS));
}

TEST_F(across, the_owner_and_peers_on_different_paths_lose_no_update)
{
	struct node *others[] = { node_spawn(""), node_spawn("paths=copy") };
	struct contest *contest = shared(sizeof(*contest));
	struct memtug_update total = adding(target_word(self->target), 8);

	*contest = (struct contest){ .target = self->target, .adds = scaled(5000, 500) };
	node_post(self->ends.owner, add_as_owner, contest);
	for (int i = 0; i < 2; i++)
		node_post(others[i], add_as_peer, contest);
	add_as_peer(self->ends.initiator, contest);
	for (int i = 0; i < 2; i++)
		node_wait(others[i]);
	STORE(contest->over, true);
	node_wait(self->ends.owner);

	total.operand = 3 * contest->adds + contest->owners_adds;
	update_model(self->target, &total);
	total.offset += 8;
	total.width = 4;
	update_model(self->target, &total);
	EXPECT_TRUE(target_intact(self->target));
}

TEST_F(across, the_owners_death_is_an_error_and_no_signal)
{
	struct memtug_remote *remote = ends_reach(&self->ends, self->target);
	uint64_t fetched, count = 0;
	int result;

	node_end_soon(self->ends.owner, END_BY_SIGKILL);
	WAIT_UNTIL((result = apply(remote, adding(target_word(self->target), 8), &fetched)) ||
		   fetched != count++);
	EXPECT_TRUE(result == -ESTALE || result == -ECONNRESET) TH_LOG("It gave %d", result);
	EXPECT_EQ(SIGKILL, node_reap(self->ends.owner));
}

struct watch {
	struct target *data, *flag;
	uint64_t rounds, checked;
};

static uint64_t length_in(uint64_t round)
{
	return round % 3 ? round * 7919 % (LENGTH - 100) : round % 50;
}

static void await_notifications(struct node *node, void *arg)
{
	struct watch *watch = arg;
	const void *word = watch->flag->bytes + target_word(watch->flag);
	uint64_t value = 0;

	while (value < watch->rounds) {
		MUST(memtug_word_wait(node->endpoint, word, 4, &value, PATIENCE_MS));
		CHECK(same(noise(value), watch->data->bytes + 100, length_in(value)));
		STORE(watch->checked, value);
	}
}

/* The flag is in the same region, or in allocator memory, whose path may be the quicker. */
TEST_F(across, whoever_sees_a_notification_finds_the_bytes_in_place)
{
	struct watch *watch = shared(sizeof(*watch));

	for (int apart = 0; apart < 2; apart++) {
		bool both = apart && variant->route.path != MEMTUG_PATH_MAPPED;
		struct node *from = node_open(text("paths=%s%s", both ? "mapped," : "",
						   memtug_path_name(variant->route.path)));
		struct memtug_remote *data = target_open(from, self->target), *flag = data;
		struct memtug_update update = { .op = MEMTUG_ATOMIC_SWAP, .width = 4 };

		*watch = (struct watch){ self->target, self->target, scaled(40, 6), 0 };
		if (apart) {
			watch->flag = target_create(self->ends.owner, FROM_ALLOCATOR, 64,
						    READ_WRITE);
			memset(watch->flag->model, 0, 64);
			target_rewrite(watch->flag);
			flag = target_open(from, watch->flag);
		}
		update.offset = target_word(watch->flag);
		node_post(self->ends.owner, await_notifications, watch);
		for (update.operand = 1; update.operand <= watch->rounds; update.operand++) {
			MUST(memtug_put_notify(data, 100, noise(update.operand),
					       length_in(update.operand), flag, &update, NULL,
					       NULL));
			WAIT_UNTIL(LOAD(watch->checked) == update.operand);
		}
		node_flush(from);
	}
}

PAIR_FIXTURE(word)

TEST_F(word, a_wait_checks_its_arguments_and_only_its_own_width)
{
	struct memtug_endpoint *endpoint = self->to->endpoint;
	uint32_t words[4] __attribute__((aligned(8))) = { 5, 6 };
	uint64_t value = 5;

	EXPECT_EQ(-EINVAL, memtug_word_wait(NULL, words, 4, &value, 0));
	EXPECT_EQ(-EINVAL, memtug_word_wait(endpoint, NULL, 4, &value, 0));
	EXPECT_EQ(-EINVAL, memtug_word_wait(endpoint, words, 4, NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_word_wait(endpoint, words, 2, &value, 0));
	EXPECT_EQ(-EINVAL, memtug_word_wait(endpoint, words, 0, &value, 0));
	EXPECT_EQ(-EINVAL, memtug_word_wait(endpoint, words + 1, 8, &value, 0));
	EXPECT_EQ(-ETIMEDOUT, memtug_word_wait(endpoint, words, 4, &value, 0));
	EXPECT_EQ(-ETIMEDOUT, memtug_word_wait(endpoint, words, 4, &value, 15));
	EXPECT_EQ(5, value);
	EXPECT_EQ(0, memtug_word_wait(endpoint, words, 8, &value, 0));
	EXPECT_EQ(read_word(words, 8), value);
}

static void store_once_parent_sleeps(struct node *node, void *word)
{
	usleep(30000);
	IDLE_UNTIL(is_asleep(getppid()));
	STORE(*(uint64_t *)word, UINT64_C(1) << 63);
}

/* Nothing wakes the waiter, so one that slept out its time would see the store only then. */
TEST_F(word, a_sleeping_wait_sees_a_plain_store_outside_any_region)
{
	uint64_t *word = shared(sizeof(*word)), value = 0;
	int64_t start = now_ms();

	node_post(node_fork(), store_once_parent_sleeps, word);
	EXPECT_EQ(0, memtug_word_wait(self->to->endpoint, word, 8, &value, PATIENCE_MS));
	EXPECT_EQ(UINT64_C(1) << 63, value);
	EXPECT_LT(now_ms() - start, PATIENCE_MS / 10);
}

TEST_HARNESS_MAIN
