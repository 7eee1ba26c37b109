// SPDX-License-Identifier: GPL-2.0
/*
 * Each allocation of the library fails in turn, on either side of a connection: both endpoints are
 * in this process. A call must then work, with the right data, or give an error and a message.
 * alloc_group_test.c does the same for jobs and groups.
 */
#include <sys/mman.h>

#include "harness.h"

#include "fault_inject.h"
#include "fault_sweep.h"

#define LENGTH_MAX (300 * KIB)
#define LENGTHS 3
#define AM_ID 1
#define QUEUED 12 /* more than the library searches without an index */
#define REQUESTS_MAX (2 * QUEUED)

/* Side 0 sends, gets and puts. Closing an endpoint frees its regions, remotes and memory. */
struct pair {
	struct memtug_endpoint *endpoint[2];
	struct memtug_peer *peer[2]; /* each side's handle of the other */
	unsigned char *buffer[2];
	uint64_t lengths[LENGTHS]; /* in the ring, in several fragments, and by rendezvous */
	uint64_t longest;
	struct memtug_request *requests[REQUESTS_MAX];
	unsigned int request_count;
	unsigned int handled;
};

FIXTURE(alloc){};

FIXTURE_VARIANT(alloc)
{
	const char *settings[5];
	unsigned int flags;
	bool from_allocator;
	bool remote;
};

FIXTURE_VARIANT_ADD(alloc, best_path){ .settings = { "single_copy_threshold=64K" } };
FIXTURE_VARIANT_ADD(alloc, allocator){
	.settings = { "mapped_threshold=64K" },
	.from_allocator = true,
};
FIXTURE_VARIANT_ADD(alloc, copy_shared){
	.settings = { "paths=copy" },
	.flags = MEMTUG_ENDPOINT_SHARED,
};
FIXTURE_VARIANT_ADD(alloc, conduit){
	.settings = { "node=alone", "rma_threshold=44K", "close_timeout_ms=0", LOOPBACK_CONDUIT },
	.remote = true,
};

FIXTURE_SETUP(alloc)
{
	test_begin();
	SKIP_IF(variant->remote ? conduit_skip_reason() : NULL);
}

CHECKED_TEARDOWN(alloc)

struct scenario {
	const FIXTURE_VARIANT(alloc) * variant;
	int (*run)(struct pair *pair);
	bool with_connect; /* connecting may fail too */
};

static int progress(struct pair *pair)
{
	int work = 0;

	for (int side = 0; side < 2; side++) {
		int result = pair->endpoint[side] ?
				     CHECKED(memtug_endpoint_progress(pair->endpoint[side])) :
				     0;

		if (result < 0)
			return result;
		work += result;
	}
	if (!work)
		usleep(20);
	return 0;
}

/* Makes progress on both sides for as long as @call, which must not block, times out. */
#define TRY_WAIT(pair, call)                                                                  \
	do {                                                                                  \
		int result;                                                                   \
		WAIT_WITH((void)0, (result = progress(pair) ?: CHECKED(call)) != -ETIMEDOUT); \
		if (result < 0)                                                               \
			return result;                                                        \
	} while (0)

static struct memtug_request **next_request(struct pair *pair)
{
	CHECK(pair->request_count < REQUESTS_MAX);
	return &pair->requests[pair->request_count++];
}

/* One error is enough, since the other side of a failed transfer may never end. */
static int test_requests(struct pair *pair)
{
	int pending = 0;

	for (unsigned int i = 0; i < pair->request_count; i++) {
		int result = CHECKED(memtug_request_wait(pair->requests[i], 0));

		if (result == -ETIMEDOUT)
			pending = result;
		else if (result)
			return result;
	}
	return pending;
}

static void free_requests(struct pair *pair)
{
	while (pair->request_count) {
		memtug_request_free(pair->requests[--pair->request_count]);
		pair->requests[pair->request_count] = NULL;
	}
}

static int wait_all(struct pair *pair)
{
	TRY_WAIT(pair, test_requests(pair));
	free_requests(pair);
	return 0;
}

static void open_pair(struct pair *pair, const FIXTURE_VARIANT(alloc) * variant)
{
	static unsigned char buffers[2][LENGTH_MAX] __attribute__((aligned(8)));
	const struct memtug_options options = {
		.size = sizeof(options),
		.flags = variant->flags,
		.settings = variant->settings,
	};

	/* A run on a conduit is slow, and each frame of a message adds one. */
	pair->longest = variant->remote ? 48 * KIB : LENGTH_MAX;
	memcpy(pair->lengths, (uint64_t[]){ 8, 40 * KIB, pair->longest }, sizeof(pair->lengths));
	for (int side = 0; side < 2; side++) {
		void *buffer = buffers[side];

		MUST(memtug_endpoint_open(&options, &pair->endpoint[side]));
		if (variant->from_allocator)
			MUST(memtug_memory_alloc(pair->endpoint[side], pair->longest, NULL,
						 &buffer));
		pair->buffer[side] = buffer;
	}
	memcpy(pair->buffer[0], noise(0), pair->longest);
}

static int connect_pair(struct pair *pair)
{
	struct blob address;

	for (int side = 0; side < 2; side++) {
		address.size = MUST(memtug_endpoint_address(pair->endpoint[!side], address.bytes,
							    sizeof(address.bytes)));
		TRY(memtug_peer_add(pair->endpoint[side], address.bytes, address.size,
				    &pair->peer[side]));
	}
	TRY_WAIT(pair, memtug_peer_connect(pair->peer[0], 0));
	return 0;
}

static int run_scenario(const void *arg, long nth)
{
	const struct scenario *scenario = arg;
	struct pair pair = {};
	int err;

	open_pair(&pair, scenario->variant);
	fault_arm(scenario->with_connect ? nth : 0);
	err = connect_pair(&pair);
	if (!scenario->with_connect)
		fault_arm(nth);
	err = err ?: scenario->run(&pair);
	for (int side = 0; side < 2; side++) {
		int lost = memtug_endpoint_close(pair.endpoint[side]);

		CHECK(!lost || err);
	}
	free_requests(&pair);
	return err;
}

static int lose_peer(struct pair *pair)
{
	MUST(memtug_endpoint_close(pair->endpoint[1]));
	pair->endpoint[1] = NULL;
	WAIT_WITH(progress(pair), memtug_peer_status(pair->peer[0]));
	reset_last_error();
	CHECK(memtug_am_send(pair->peer[0], AM_ID, NULL, 0, NULL, NULL) < 0);
	CHECK(*memtug_last_error());
	return 0;
}

TEST_F(alloc, connecting_and_losing_a_peer)
{
	fault_sweep(run_scenario, &(struct scenario){ variant, lose_peer, true });
}

static void handle_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct pair *pair = arg;

	CHECK_EQ(pair->lengths[pair->handled++], length);
	CHECK(same(noise(0), data, length));
}

static int test_handled(struct pair *pair, unsigned int count)
{
	return pair->handled == count ? 0 : memtug_peer_connect(pair->peer[1], 0) ?: -ETIMEDOUT;
}

static int send_active(struct pair *pair)
{
	MUST(memtug_am_set_handler(pair->endpoint[1], AM_ID, handle_message, pair));
	for (unsigned int i = 0; i < LENGTHS; i++) {
		TRY(memtug_am_send(pair->peer[0], AM_ID, pair->buffer[0], pair->lengths[i], NULL,
				   next_request(pair)));
		TRY(wait_all(pair));
		TRY_WAIT(pair, test_handled(pair, i + 1));
	}
	return 0;
}

TEST_F(alloc, active_messages)
{
	fault_sweep(run_scenario, &(struct scenario){ variant, send_active, false });
}

/* Whether a message with @tag has arrived, unless its send has failed. */
static int test_unexpected(struct pair *pair, uint64_t tag)
{
	int err = test_requests(pair);

	if (err && err != -ETIMEDOUT)
		return err;
	return memtug_tag_probe(pair->endpoint[1], pair->peer[1], tag, 0, NULL, 0, NULL);
}

/* The tag is the length. */
static int transfer_tagged(struct pair *pair, uint64_t length, bool unexpected, size_t pieces)
{
	struct iovec iov[2][2];

	for (int side = 0; side < 2; side++) {
		iov[side][0] = (struct iovec){ pair->buffer[side], pieces == 1 ? length : 4 };
		iov[side][1] = (struct iovec){ pair->buffer[side] + 4, length - 4 };
	}
	memset(pair->buffer[1], 0, length);
	TRY(memtug_tag_send_vector(pair->peer[0], length, iov[0], pieces, NULL,
				   next_request(pair)));
	if (unexpected)
		TRY_WAIT(pair, test_unexpected(pair, length));
	TRY(memtug_tag_receive_vector(pair->endpoint[1], pair->peer[1], length, 0, iov[1], pieces,
				      NULL, next_request(pair)));
	TRY(wait_all(pair));
	CHECK(same(noise(0), pair->buffer[1], length));
	return 0;
}

static int send_tagged(struct pair *pair)
{
	for (size_t i = 0; i < LENGTHS; i++)
		TRY(transfer_tagged(pair, pair->lengths[i], i == 1, 1));
	return transfer_tagged(pair, pair->longest, true, 2);
}

TEST_F(alloc, tagged_messages)
{
	fault_sweep(run_scenario, &(struct scenario){ variant, send_tagged, false });
}

/* Messages arrive in one order and are asked for in the other, so the queue must be indexed. */
static int match_out_of_order(struct pair *pair, bool unexpected)
{
	memset(pair->buffer[1], 0, 8 * QUEUED);
	for (uint64_t tag = 0; tag < QUEUED; tag++)
		TRY(memtug_tag_send(pair->peer[0], tag, pair->buffer[0] + 8 * tag, 8, NULL,
				    next_request(pair)));
	if (unexpected)
		TRY_WAIT(pair, test_unexpected(pair, QUEUED - 1));
	for (uint64_t tag = QUEUED; tag--;)
		TRY(memtug_tag_receive(pair->endpoint[1], NULL, tag, 0, pair->buffer[1] + 8 * tag,
				       8, NULL, next_request(pair)));
	TRY(wait_all(pair));
	CHECK(same(noise(0), pair->buffer[1], 8 * QUEUED));
	return 0;
}

static int test_cancelled(struct memtug_request *request)
{
	int result = memtug_request_wait(request, 0);

	CHECK(result);
	return result == -ECANCELED ? 0 : result;
}

static int reorder_and_cancel(struct pair *pair)
{
	TRY(match_out_of_order(pair, false));
	TRY(match_out_of_order(pair, true));
	TRY(memtug_tag_send(pair->peer[0], 2, pair->buffer[0], pair->longest, NULL,
			    next_request(pair)));
	TRY_WAIT(pair, test_unexpected(pair, 2));
	TRY(memtug_request_cancel(pair->requests[0]));
	TRY_WAIT(pair, test_cancelled(pair->requests[0]));
	return 0;
}

static int open_remote(struct pair *pair, struct memtug_remote **remote)
{
	struct memtug_region *region;
	struct blob key;

	TRY(memtug_region_register(pair->endpoint[1], pair->buffer[1], pair->longest, READ_WRITE,
				   &region));
	TRY(key.size = memtug_region_key(region, key.bytes, sizeof(key.bytes)));
	return CHECKED(memtug_remote_open(pair->peer[0], key.bytes, key.size, remote));
}

static int access_remote(struct pair *pair)
{
	const struct memtug_update swap = { .operand = 1, .op = MEMTUG_ATOMIC_SWAP, .width = 8 };
	const struct memtug_op background = { .size = sizeof(background),
					      .flags = MEMTUG_OP_BACKGROUND };
	struct memtug_piece pieces[] = { { pair->buffer[0], 0, 8 },
					 { pair->buffer[0] + 8, 8, pair->longest - 8 } };
	struct memtug_remote *remote;
	static uint64_t fetched;

	memset(pair->buffer[1], 0, pair->longest);
	TRY(open_remote(pair, &remote));
	TRY(memtug_put(remote, 0, pair->buffer[0], pair->longest, &background, next_request(pair)));
	TRY(wait_all(pair));
	TRY_WAIT(pair, memtug_peer_flush(pair->peer[0], 0));
	CHECK(same(noise(0), pair->buffer[1], pair->longest));

	memset(pair->buffer[0], 0, pair->longest);
	TRY(memtug_get_vector(remote, pieces, 2, NULL, next_request(pair)));
	TRY(memtug_peer_fence(pair->peer[0]));
	TRY(memtug_atomic(remote, &swap, &fetched, NULL, next_request(pair)));
	TRY(wait_all(pair));
	CHECK(same(noise(0), pair->buffer[0], pair->longest));
	CHECK(same(noise(0), (unsigned char *)&fetched, 8));
	CHECK(!memcmp(&swap.operand, pair->buffer[1], 8));
	return 0;
}

TEST_F(alloc, get_put_and_atomics)
{
	fault_sweep(run_scenario, &(struct scenario){ variant, access_remote, false });
}

PLAIN_FIXTURE(alloc_defaults)

TEST_F(alloc_defaults, matching_out_of_order_and_cancelling)
{
	static const FIXTURE_VARIANT(alloc) defaults;

	fault_sweep(run_scenario, &(struct scenario){ &defaults, reorder_and_cancel, false });
}

static int use_alone(struct memtug_endpoint *endpoint)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };
	struct memtug_traffic traffic = { .size = sizeof(traffic) };
	struct memtug_counter *counter;
	void *blocks[2];

	TRY(memtug_endpoint_setting(endpoint, 0, &setting));
	TRY(memtug_traffic_read(getpid(), &traffic, 1));
	TRY(memtug_counter_create(endpoint, &counter));
	memtug_counter_destroy(counter);
	for (int i = 0; i < 2; i++)
		TRY(memtug_memory_alloc(endpoint, KIB << 10 * i, NULL, &blocks[i]));
	TRY(memtug_memory_free(endpoint, blocks[0]));
	return 0;
}

static int run_alone(const void *options, long nth)
{
	struct memtug_endpoint *endpoint;
	int err;

	fault_arm(nth);
	TRY(memtug_endpoint_open(options, &endpoint));
	err = use_alone(endpoint);
	MUST(memtug_endpoint_close(endpoint));
	return err;
}

TEST_F(alloc_defaults, settings_counters_the_allocator_and_a_progress_thread)
{
	static const uint16_t utf16[] = u"\ufeffcredits = 4\nexport_users = owner\n";
	const struct memtug_options options = {
		.size = sizeof(options),
		.flags = MEMTUG_ENDPOINT_SHARED | MEMTUG_ENDPOINT_PROGRESS_THREAD,
		.settings = (const char *[]){ text("socket_dir=%s", temporary_directory()), NULL },
		.settings_file = text("%s/memtug.conf", temporary_directory()),
	};
	FILE *file = fopen(options.settings_file, "we");

	ASSERT_NE(NULL, file);
	ASSERT_EQ(1, fwrite(utf16, sizeof(utf16) - sizeof(*utf16), 1, file));
	ASSERT_EQ(0, fclose(file));
	fault_sweep(run_alone, &options);
}

static int run_open(const void *options, long nth)
{
	struct memtug_endpoint *endpoint;

	fault_arm(nth);
	TRY(memtug_endpoint_open(options, &endpoint));
	return MUST(memtug_endpoint_close(endpoint));
}

TEST_F(alloc_defaults, opening_a_conduit)
{
	const struct memtug_options options = {
		.size = sizeof(options),
		.settings = (const char *[]){ LOOPBACK_CONDUIT, NULL },
	};

	SKIP_IF(conduit_skip_reason());
	fault_sweep(run_open, &options);
}

static int map_export(struct memtug_device *device, char *page)
{
	const struct memtug_mapping_options options = {
		.size = sizeof(options),
		.access = MEMTUG_ACCESS_READ,
		.length = page_size(),
	};
	uint64_t cookie;
	void *mapped;

	TRY(memtug_export_create(device, page, page_size(), 0600, &cookie));
	TRY(memtug_mapping_create(device, cookie, &options, &mapped));
	CHECK(same(page, mapped, page_size()));
	return CHECKED(memtug_mapping_remove(device, mapped));
}

static int run_export(const void *page, long nth)
{
	struct memtug_device *device;
	int err;

	fault_arm(nth);
	TRY(memtug_device_open(NULL, &device));
	err = map_export(device, (char *)page);
	memtug_device_close(device);
	return err;
}

TEST_F(alloc_defaults, exporting_and_mapping)
{
	void *page = map_pages(page_size(), PROT_READ | PROT_WRITE);

	SKIP_IF(module_skip_reason());
	fault_sweep(run_export, memcpy(page, noise(0), page_size()));
}

TEST_HARNESS_MAIN
