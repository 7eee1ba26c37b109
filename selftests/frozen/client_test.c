// SPDX-License-Identifier: GPL-2.0
/* A program of release 1, on today's library. It passes every public struct at its first size. */
#include <pthread.h>
#include <sys/mman.h>

#include "kselftest_harness.h"

#include "module1.h"
#include "support.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT

#define BOTH (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)
#define LONG (MIB + 3)

struct pair {
	struct memtug_endpoint *from, *to;
	struct memtug_peer *peer;
};

static struct pair pair_open(const char *setting, const char *another)
{
	struct pair pair = { open_endpoint(setting, another), open_endpoint(setting, another),
			     NULL };
	char address[MEMTUG_ADDRESS_MAX], printed[MEMTUG_ADDRESS_TEXT_MAX];

	MUST(memtug_endpoint_address(pair.to, address, sizeof(address)));
	MUST(memtug_address_format(address, sizeof(address), printed, sizeof(printed)));
	memset(address, 0, sizeof(address));
	MUST(memtug_address_parse(printed, address, sizeof(address)));
	MUST(memtug_peer_add(pair.from, address, sizeof(address), &pair.peer));
	return pair;
}

static void pair_step(const struct pair *pair)
{
	MUST(memtug_endpoint_progress(pair->from));
	MUST(memtug_endpoint_progress(pair->to));
}

static int pair_finish(const struct pair *pair, struct memtug_request *request)
{
	int status;

	WAIT_WITH(pair_step(pair), memtug_request_status(request) != -EINPROGRESS);
	status = memtug_request_wait(request, MEMTUG_FOREVER);
	memtug_request_free(request);
	return status;
}

static void pair_flush(const struct pair *pair)
{
	int err;

	WAIT_WITH(pair_step(pair), (err = memtug_peer_flush(pair->peer, 0)) != -ETIMEDOUT);
	MUST(err);
}

static void pair_close(const struct pair *pair)
{
	MUST(memtug_endpoint_close(pair->from));
	MUST(memtug_endpoint_close(pair->to));
}

static void note_status(int status, void *arg)
{
	*(int *)arg = status;
}

static void exchange_tagged(const struct pair *pair, uint64_t length)
{
	struct memtug_envelope *envelope = SIZED(memtug_envelope);
	char *sent = pattern(length, 1), *got = scratch(length);
	struct memtug_counter *counter;
	struct memtug_request *request;
	int status = 1;

	MUST(memtug_counter_create(pair->from, &counter));
	MUST(memtug_tag_send(pair->peer, 0x1234, sent, length,
			     SIZED(memtug_op, .flags = MEMTUG_OP_IMMEDIATE | MEMTUG_OP_SYNC,
				   .counter = counter, .done = note_status, .arg = &status,
				   .immediate = 77, .space = MEMTUG_TAG_SPACES - 1),
			     NULL));
	MUST(memtug_tag_receive(
		pair->to, NULL, 0x1200, 0xff, got, length,
		SIZED(memtug_op, .envelope = envelope, .space = MEMTUG_TAG_SPACES - 1), &request));
	CHECK_EQ(0, pair_finish(pair, request));
	CHECK_BYTES(sent, got, length);
	CHECK(envelope->flags == MEMTUG_ENVELOPE_IMMEDIATE && envelope->immediate == 77);
	CHECK(envelope->peer && envelope->tag == 0x1234);
	CHECK(envelope->length == length && envelope->received == length);
	CHECK(memtug_path_name((int)envelope->path));
	WAIT_WITH(pair_step(pair), status != 1);
	CHECK_EQ(0, status);
	MUST(memtug_counter_wait(counter, 1, 0));
	memtug_counter_destroy(counter);
}

TEST(tagged_messages)
{
	struct memtug_peer_info *info = SIZED(memtug_peer_info, .pending = 9);
	struct pair pair = pair_open(NULL, NULL);

	exchange_tagged(&pair, 5);
	exchange_tagged(&pair, LONG);
	MUST(memtug_peer_query(pair.peer, info));
	CHECK((info->flags & MEMTUG_PEER_CONNECTED) && !info->pending);
	pair_close(&pair);
}

TEST(errors_keep_their_numbers)
{
	struct pair pair = pair_open(NULL, NULL);
	struct memtug_request *request;
	struct memtug_claim *claim;
	struct memtug_peer *peer;
	char got[4] = "";

	CHECK_EQ(-EBADMSG, memtug_peer_add(pair.from, "no address", 11, &peer));
	CHECK_EQ(-ETIMEDOUT, memtug_tag_receive_wait(pair.to, NULL, 1, 0, got, 4, NULL, 0, NULL));
	MUST(memtug_tag_receive(pair.to, NULL, 1, 0, got, 4, NULL, &request));
	MUST(memtug_request_cancel(request));
	CHECK_EQ(-ECANCELED, pair_finish(&pair, request));
	MUST(memtug_tag_send(pair.peer, 1, "too long", 8, NULL, NULL));
	WAIT_WITH(pair_step(&pair), !memtug_tag_probe(pair.to, NULL, 1, 0, NULL, 0, &claim));
	MUST(memtug_claim_receive(claim, got, 4, NULL, &request));
	CHECK_EQ(-EMSGSIZE, pair_finish(&pair, request));
	CHECK_BYTES("too ", got, 4);
	MUST(memtug_endpoint_close(pair.to));
	WAIT_WITH(memtug_endpoint_progress(pair.from), memtug_peer_status(pair.peer));
	CHECK_EQ(-ECONNRESET, memtug_peer_status(pair.peer));
	MUST(memtug_endpoint_close(pair.from));
}

static void append(struct memtug_peer *peer, const void *data, uint64_t length, void *to)
{
	strncat(to, data, length);
}

TEST(active_messages)
{
	struct pair pair = pair_open(NULL, NULL);
	char got[16] = "";
	void *room;

	MUST(memtug_am_set_handler(pair.to, MEMTUG_AM_IDS - 1, append, got));
	MUST(memtug_am_set_flags(pair.to, MEMTUG_AM_IDS - 1, MEMTUG_AM_IN_PLACE));
	MUST(memtug_am_send(pair.peer, MEMTUG_AM_IDS - 1, "ab", 2, NULL, NULL));
	pair_flush(&pair);
	MUST(memtug_am_try_send(pair.peer, MEMTUG_AM_IDS - 1, "cd", 2));
	MUST(memtug_am_reserve(pair.peer, 8, &room));
	memset(room, 'e', 2);
	MUST(memtug_am_commit(pair.peer, MEMTUG_AM_IDS - 1, 2));
	WAIT_WITH(pair_step(&pair), strlen(got) == 6);
	CHECK_BYTES("abcdee", got, 6);
	pair_close(&pair);
}

static void use_region(const struct pair *pair, struct memtug_remote *remote, uint64_t *words)
{
	uint64_t local[4] = { 1, 2, 3, 4 }, got[2], old, seen = 0;
	struct memtug_update *swap = AT_EDGE(memtug_update, 16, 20, 2, MEMTUG_ATOMIC_COMPARE_SWAP,
					     8);
	struct memtug_update *add = AT_EDGE(memtug_update, 800, 5, 0, MEMTUG_ATOMIC_ADD, 8);

	MUST(memtug_put_strided(remote, AT_EDGE(memtug_piece, local, 0, 8),
				AT_EDGE(memtug_stride, 4, 8, 16), 1, NULL, NULL));
	MUST(memtug_peer_fence(pair->peer));
	MUST(memtug_atomic(remote, swap, &old, NULL, NULL));
	MUST(memtug_put_notify(remote, 8, &local[3], 8, remote, add, NULL, NULL));
	pair_flush(pair);
	MUST(memtug_word_wait(pair->to, &words[100], 8, &seen, 0));
	CHECK(old == 2 && seen == 5);
	CHECK_BYTES(((uint64_t[]){ 1, 4, 20, 0, 3, 0, 4 }), words, 56);
	MUST(memtug_get_vector(remote,
			       (struct memtug_piece[]){ { &got[0], 32, 8 }, { &got[1], 16, 8 } }, 2,
			       NULL, NULL));
	pair_flush(pair);
	CHECK(got[0] == 3 && got[1] == 20);
	CHECK_EQ(-ERANGE, memtug_get(remote, 4090, got, 8, NULL, NULL));
}

TEST(get_put_and_atomics)
{
	struct pair pair = pair_open(NULL, NULL);
	struct memtug_region *region;
	struct memtug_remote *remote;
	char key[MEMTUG_KEY_MAX];
	void *words;

	MUST(memtug_memory_alloc(pair.to, 4096,
				 SIZED(memtug_memory_options, .flags = MEMTUG_MEMORY_TRY_HUGE),
				 &words));
	MUST(memtug_region_register(pair.to, words, 4096, BOTH, &region));
	MUST(memtug_region_key(region, key, sizeof(key)));
	MUST(memtug_remote_open(pair.peer, key, sizeof(key), &remote));
	use_region(&pair, remote, words);
	CHECK_EQ(MEMTUG_PATH_MAPPED, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	memtug_region_deregister(region);
	CHECK_EQ(-ESTALE, memtug_put(remote, 0, key, 8, NULL, NULL));
	memtug_remote_close(remote);
	MUST(memtug_memory_free(pair.to, words));
	pair_close(&pair);
}

TEST(conduits)
{
	struct memtug_transport_info *transport = SIZED(memtug_transport_info);
	struct memtug_conduit_info *info = SIZED(memtug_conduit_info);
	struct memtug_endpoint *endpoint = open_endpoint(NULL, NULL);
	int err = memtug_endpoint_transport(endpoint, 0, transport);
	struct memtug_conduit *conduit;
	struct pair pair;

	MUST(memtug_endpoint_close(endpoint));
	if (err == -ELIBACC || err == -ENOENT)
		SKIP(return, "libfabric is missing or has no transport");
	pair = pair_open("node=alone", "conduits=provider=tcp,interface=lo,priority=7,window=64K");
	exchange_tagged(&pair, LONG);
	MUST(memtug_peer_conduit(pair.peer, &conduit));
	MUST(memtug_conduit_query(conduit, info));
	CHECK(info->priority == 7 && info->peers == 1 && info->window == 64 * KIB && info->sent);
	MUST(memtug_endpoint_transport(pair.from, info->transport, transport));
	CHECK(transport->kind == MEMTUG_TRANSPORT_LOCAL && !strcmp(transport->interface, "lo"));
	CHECK(strstr(transport->provider, "tcp") && !transport->obstacle);
	pair_close(&pair);
}

static bool module_is_absent(void)
{
	return memtug_module_query(SIZED(memtug_module_info)) == -ENODEV;
}

static void use_exports(void)
{
	struct memtug_mapping_info *mapping = SIZED(memtug_mapping_info);
	struct memtug_export_info *export = SIZED(memtug_export_info);
	struct memtug_module_info *module = SIZED(memtug_module_info);
	char *page = map_pages(page_size(), PROT_READ | PROT_WRITE);
	struct memtug_device *device;
	uint64_t cookie;
	void *view;

	MUST(memtug_module_query(module));
	CHECK(module->abi_version == 1 && module->features && module->max_regions);
	MUST(memtug_device_open(SIZED(memtug_options, .settings_file = ""), &device));
	MUST(memtug_export_create(device, page, page_size(), 0600, &cookie));
	MUST(memtug_export_query(device, cookie, export));
	CHECK(export->access == BOTH && export->length == page_size());
	MUST(memtug_mapping_create(
		device, cookie,
		SIZED(memtug_mapping_options, .access = BOTH, .offset = 9, .length = 1), &view));
	*(volatile char *)view = 'x';
	MUST(memtug_mapping_query(device, view, mapping));
	CHECK(page[9] == 'x' && mapping->start == (char *)view - 9 &&
	      mapping->length == page_size());
	MUST(memtug_mapping_remove(device, view));
	MUST(memtug_export_withdraw(device, cookie));
	memtug_device_close(device);
}

TEST(exports)
{
	if (module_is_absent())
		SKIP(return, "the module is not loaded");
	use_exports();
}

static void use_module(const char *paths, int path)
{
	struct pair pair = pair_open(paths, "single_copy_threshold=128K");
	void *words = map_pages(4096, PROT_READ | PROT_WRITE);
	struct memtug_region *region;
	struct memtug_remote *remote;
	char key[MEMTUG_KEY_MAX];

	exchange_tagged(&pair, LONG);
	MUST(memtug_region_register(pair.to, words, 4096, BOTH, &region));
	MUST(memtug_region_key(region, key, sizeof(key)));
	MUST(memtug_remote_open(pair.peer, key, sizeof(key), &remote));
	use_region(&pair, remote, words);
	CHECK_EQ(path, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	CHECK_EQ(path, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	memtug_remote_close(remote);
	memtug_region_deregister(region);
	pair_close(&pair);
}

TEST(on_the_module_of_release_1)
{
	if (module_is_absent())
		SKIP(return, "the module is not loaded");
	module1_start();
	use_module("paths=device,copy", MEMTUG_PATH_DEVICE);
	CHECK(module1_copies());
	use_module("paths=mapped,copy", MEMTUG_PATH_MAPPED);
	CHECK(module1_mappings());
	use_exports();
}

/* Two threads are the ranks of a job. */
static pthread_barrier_t turn;

static int allgather(const void *mine, void *all, size_t size, void *rank)
{
	static char table[2 * MEMTUG_ADDRESS_MAX];

	memcpy(table + *(int *)rank * size, mine, size);
	pthread_barrier_wait(&turn);
	memcpy(all, table, 2 * size);
	pthread_barrier_wait(&turn);
	return 0;
}

static void join_digits(void *left, const void *right, uint64_t count, void *base)
{
	for (uint64_t i = 0; i < count; i++)
		((int *)left)[i] = ((int *)left)[i] * *(int *)base + ((const int *)right)[i];
}

static void use_collectives(struct memtug_group *group, int rank)
{
	struct memtug_member_info *member = SIZED(memtug_member_info);
	struct memtug_group_info *info = SIZED(memtug_group_info);
	int digit = rank + 1, base = 10, result = 0;
	double value = rank + 0.5;

	MUST(memtug_allreduce(group, &value, &value, 1, MEMTUG_DOUBLE, MEMTUG_MAX));
	MUST(memtug_collective_run(group, SIZED(memtug_collective, .kind = MEMTUG_REDUCE,
						.send = &digit, .receive = &result, .count = 1,
						.type = MEMTUG_OPAQUE, .reduction = MEMTUG_USER,
						.root = 1, .width = sizeof(digit),
						.combine = join_digits, .combine_arg = &base)));
	CHECK(value == 1.5 && result == (rank ? 12 : 0));
	MUST(memtug_group_query(group, info));
	CHECK(info->nodes == 1 && info->local_size == 2 && info->collectives == 2 &&
	      *info->kernels);
	MUST(memtug_group_member(group, 0, member));
	CHECK(member->peer && member->parent == -1);
	CHECK_BYTES(((int32_t[]){ 1, 2, 3, 4 }), &member->place, 16);
}

static void use_segment(struct memtug_group *group, int rank)
{
	struct memtug_part *part = SIZED(memtug_part);
	struct memtug_segment *segment;

	MUST(memtug_segment_create(group, 100 + rank,
				   SIZED(memtug_segment_options, .control_length = 64,
					 .alignment = MIB, .memory = SIZED(memtug_memory_options)),
				   &segment));
	MUST(memtug_segment_part(segment, rank, part));
	*(int *)part->data = 40 + rank;
	MUST(memtug_barrier(group));
	MUST(memtug_segment_part(segment, !rank, part));
	CHECK(*(int *)part->data == 40 + !rank && part->length == 100u + !rank);
	CHECK((uintptr_t)part->data % MIB == 0 && part->control && part->control_length == 64);
	MUST(memtug_barrier(group));
	MUST(memtug_segment_destroy(segment));
}

static void *be_rank(void *arg)
{
	struct memtug_rank_info *info = SIZED(memtug_rank_info);
	struct memtug_group *group;
	struct memtug_job *job;
	int rank = *(int *)arg;

	MUST(memtug_job_join(
		SIZED(memtug_job_options,
		      .endpoint = SIZED(memtug_options, .flags = MEMTUG_ENDPOINT_SHARED),
		      .allgather = allgather, .allgather_arg = arg, .rank = rank, .ranks = 2),
		&job));
	MUST(memtug_job_locate(job, 1, info));
	CHECK(memtug_job_rank(job) == rank && memtug_job_size(job) == 2);
	CHECK(!info->node && info->local_rank == 1 && info->local_size == 2);
	MUST(memtug_group_create(job, NULL, 0,
				 SIZED(memtug_group_options, .tag = 5, .timeout_ms = PATIENCE_MS,
				       .place = AT_EDGE(memtug_place, 1, 2, 3, 4)),
				 &group));
	use_collectives(group, rank);
	use_segment(group, rank);
	memtug_group_destroy(group);
	MUST(memtug_job_leave(job));
	return NULL;
}

TEST(jobs_groups_and_segments)
{
	int ranks[] = { 0, 1 };
	pthread_t other;

	forget_environment();
	CHECK(!pthread_barrier_init(&turn, NULL, 2));
	CHECK(!pthread_create(&other, NULL, be_rank, &ranks[1]));
	be_rank(&ranks[0]);
	CHECK(!pthread_join(other, NULL));
}

TEST_HARNESS_MAIN
