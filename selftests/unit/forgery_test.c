// SPDX-License-Identifier: GPL-2.0
/* Forged tagged records, offers, keys and addresses, against operations under way. */
#include "core/request.h"
#include "kselftest_harness.h"
#include "util/blob.h"
#include "coll/args.h"
#include "group/membership.h"
#include "msg/tag.h"
#include "rma/rma_emul.h"
#include "trio.h"

#define LENGTH 64

FIXTURE(forgery)
{
	struct trio trio;
	struct memtug_peer *rogue; /* as the victim sees it */
	struct memtug_request *request;
	struct rkey_wire key; /* of the victim's buffer, which also serves as a well-formed one */
	uint64_t memory[3][LENGTH / sizeof(uint64_t)];
};

FIXTURE_SETUP(forgery)
{
	struct memtug_region *region;

	ASSERT_EQ(0, trio_open(&self->trio));
	ASSERT_EQ(0, trio_connect(&self->trio, &self->trio.rogue));
	ASSERT_EQ(0, memtug_region_register(self->trio.victim, self->memory[1], LENGTH,
					    MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	self->key = region->key;
	self->rogue = self->trio.rogue.from_victim;
}

FIXTURE_TEARDOWN(forgery)
{
	static const char zeroes[LENGTH];

	EXPECT_TRUE(trio_delivers(&self->trio, &self->trio.bystander));
	EXPECT_EQ(0, memcmp(self->memory[0], zeroes, LENGTH));
	EXPECT_EQ(0, memcmp(self->memory[2], zeroes, LENGTH));
	memtug_request_free(self->request);
	trio_close(&self->trio);
}

/* The victim reads all that has been forged in one go, before it answers any. */
#define FORGE(kind, id, type, ...)                                          \
	ASSERT_TRUE(peer_send_control(self->trio.rogue.to_victim, kind, id, \
				      &(type){ __VA_ARGS__ }, sizeof(type)))

/* Only the victim makes progress, so that the rogue's own library gives no honest answer. */
static int rogue_status(FIXTURE_DATA(forgery) *self)
{
	memtug_endpoint_progress(self->trio.victim);
	return memtug_peer_status(self->rogue);
}

#define EXPECT_REQUEST_FAILS()                                            \
	do {                                                              \
		EXPECT_EQ(-EPROTO, rogue_status(self));                   \
		EXPECT_EQ(-EPROTO, memtug_request_status(self->request)); \
	} while (0)

#define BAD_RECORD(name, ...)                           \
	TEST_F(forgery, name)                           \
	{                                               \
		FORGE(__VA_ARGS__);                     \
		EXPECT_EQ(-EPROTO, rogue_status(self)); \
	}

struct bare_rts {
	uint64_t tag;
	uint64_t immediate;
	uint64_t id;
	uint64_t length;
	uint64_t optional;
};

struct too_much {
	char bytes[LENGTH + 1];
};

BAD_RECORD(a_message_with_no_tag, TAG_EAGER, 0, uint32_t, 0)
BAD_RECORD(a_message_with_no_immediate_data, TAG_EAGER, TAG_IMMEDIATE, uint64_t, 0)
BAD_RECORD(a_message_in_no_space, TAG_EAGER, TAG_SPACES, uint64_t, 0)
BAD_RECORD(a_first_fragment_cut_short, TAG_FIRST, 0, uint64_t, 1)
BAD_RECORD(an_empty_first_fragment, TAG_FIRST, 0, struct msg_first, .length = 0)
BAD_RECORD(a_first_fragment_too_long_to_keep, TAG_FIRST, 0, struct msg_first,
	   .length = MSG_FRAGMENTED_MAX + 1)
BAD_RECORD(a_fragment_with_no_first, MSG_MIDDLE, 0, uint64_t, 0)
BAD_RECORD(an_rts_cut_short, TAG_RTS, 0, struct msg_first, 0)
BAD_RECORD(an_rts_in_no_space, TAG_RTS, TAG_SPACES, struct bare_rts, .length = 1)
BAD_RECORD(an_rts_longer_than_its_key, TAG_RTS, 0, struct msg_rts, .rts.length = LENGTH + 1,
	   .rts.key = self->key)
BAD_RECORD(a_cooperative_cts_to_no_rts, RNDV_CTS_COOP, 0, struct rndv_cts_coop, .id = 1, .chunk = 1,
	   .key = self->key)
BAD_RECORD(a_pipeline_cts_of_no_rts, RNDV_CTS_PIPELINE, 0, struct rndv_cts_pipeline,
	   .id = UINT32_MAX, .length = 1)
BAD_RECORD(pipeline_data_nobody_asked_for, RNDV_DATA, 0, uint64_t, 0)
BAD_RECORD(the_end_of_no_pipeline, RNDV_DATA_END, 0, int32_t, -EFAULT)
BAD_RECORD(a_cancel_cut_short, RNDV_CANCEL, 0, uint32_t, 0)
BAD_RECORD(an_atomic_cut_short, RMA_ATOMIC, 0, struct region_ref, 0)

struct forged_rows {
	struct rows_head head;
	struct wire_row row;
	uint64_t data;
};

#define ROW(...) .head = { self->key.token, self->key.slot, 0 }, .row = { __VA_ARGS__ }

BAD_RECORD(rows_cut_short, RMA_PUT, PUT_ROWS, uint64_t, 0)
BAD_RECORD(a_row_of_nothing, RMA_PUT, PUT_ROWS, struct forged_rows, ROW(0, 0, 2, 8))
BAD_RECORD(a_row_without_all_its_data, RMA_PUT, PUT_ROWS, struct forged_rows, ROW(0, 8, 2, 8))
BAD_RECORD(a_row_that_wraps, RMA_PUT, PUT_ROWS, struct forged_rows, ROW(0, 4, 2, -4), .data = -1)
BAD_RECORD(a_get_of_too_many_rows, RMA_GET, GET_ROWS, struct forged_rows, ROW(0, 8, 1 << 30, 0))
BAD_RECORD(a_reply_to_no_cooperative_request, RMA_COOP, COOP_REPLY, struct coop_reply, 0)

TEST_F(forgery, a_row_that_ends_past_the_region_changes_nothing)
{
	FORGE(RMA_PUT, PUT_ROWS, struct forged_rows, ROW(0, 4, 2, LENGTH - 3), .data = -1);
	EXPECT_EQ(0, rogue_status(self));
	EXPECT_EQ(0, self->memory[1][0]);
}

#define WORD_AT(offset) .ref = { self->key.token, offset, self->key.slot, 0 }, .operand = 1

BAD_RECORD(an_atomic_not_aligned, RMA_ATOMIC, 0, struct atomic_record, WORD_AT(1), .width = 8)
BAD_RECORD(an_atomic_of_an_odd_width, RMA_ATOMIC, 0, struct atomic_record, WORD_AT(LENGTH - 1),
	   .width = 1)
BAD_RECORD(an_unknown_atomic, RMA_ATOMIC, 0, struct atomic_record, WORD_AT(0), .op = 99, .width = 8)

static int post_receive(FIXTURE_DATA(forgery) *self)
{
	return memtug_tag_receive(self->trio.victim, NULL, 0, 0, self->memory[1], LENGTH, NULL,
				  &self->request);
}

TEST_F(forgery, more_fragments_than_announced)
{
	ASSERT_EQ(0, post_receive(self));
	FORGE(TAG_FIRST, 0, struct msg_first, .length = LENGTH);
	FORGE(MSG_MIDDLE, 0, struct too_much, .bytes[LENGTH] = 1);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, a_message_in_the_middle_of_another)
{
	ASSERT_EQ(0, post_receive(self));
	FORGE(TAG_FIRST, 0, struct msg_first, .length = LENGTH);
	FORGE(TAG_EAGER, 0, uint64_t, 0);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, data_of_more_than_was_asked_for)
{
	ASSERT_EQ(0, post_receive(self));
	FORGE(TAG_RTS, 0, struct bare_rts, .id = 1, .length = UINT64_MAX);
	ASSERT_EQ(0, rogue_status(self));
	FORGE(RNDV_DATA, 0, struct too_much, .bytes[LENGTH] = 1);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, a_pipeline_that_stops_for_no_reason)
{
	ASSERT_EQ(0, post_receive(self));
	FORGE(TAG_RTS, 0, struct bare_rts, .id = 1, .length = LENGTH);
	ASSERT_EQ(0, rogue_status(self));
	FORGE(RNDV_DATA_END, 0, int32_t, 0);
	EXPECT_REQUEST_FAILS();
}

/* Returns the offer's id. */
static uint64_t rts_to(FIXTURE_DATA(forgery) *self, struct memtug_peer *peer)
{
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_SYNC };

	if (memtug_tag_send(peer, 0, self->memory[1], LENGTH, &op, &self->request))
		return 0;
	return self->request->id;
}

TEST_F(forgery, a_pipeline_cts_of_more_than_the_rts_has)
{
	uint64_t id = rts_to(self, self->rogue);

	ASSERT_NE(0, id);
	FORGE(RNDV_CTS_PIPELINE, 0, struct rndv_cts_pipeline, .id = id, .length = LENGTH + 1);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, a_second_pull)
{
	uint64_t id = rts_to(self, self->rogue);

	ASSERT_NE(0, id);
	FORGE(RNDV_CTS_PIPELINE, 0, struct rndv_cts_pipeline, .id = id, .length = LENGTH);
	FORGE(RNDV_CTS_PIPELINE, 0, struct rndv_cts_pipeline, .id = id, .length = 1);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, a_cooperative_cts_to_an_rts_with_no_key)
{
	uint64_t id = rts_to(self, self->rogue);

	ASSERT_NE(0, id);
	FORGE(RNDV_CTS_COOP, 0, struct rndv_cts_coop, .id = id, .chunk = 1, .key = self->key);
	EXPECT_REQUEST_FAILS();
}

TEST_F(forgery, a_send_never_ends_with_a_status_of_the_peers_choice)
{
	uint64_t id = rts_to(self, self->rogue);

	ASSERT_NE(0, id);
	FORGE(RNDV_FIN, 0, struct rndv_fin, .id = id, .status = -EINPROGRESS);
	EXPECT_EQ(0, rogue_status(self));
	EXPECT_EQ(-EIO, memtug_request_status(self->request));
}

TEST_F(forgery, an_rts_to_another_peer_is_out_of_reach)
{
	uint64_t id = rts_to(self, self->trio.bystander.from_victim);

	ASSERT_NE(0, id);
	FORGE(RNDV_FIN, 0, struct rndv_fin, .id = id, .status = 0);
	FORGE(RNDV_CTS_PIPELINE, 0, struct rndv_cts_pipeline, .id = id, .length = LENGTH);
	EXPECT_EQ(-EPROTO, rogue_status(self));
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(self->request));
}

static int atomic_path_by(struct memtug_peer *owner, const struct rkey_wire *key)
{
	struct memtug_remote *remote;
	char blob[MEMTUG_KEY_MAX];
	int length = blob_pack(BLOB_KEY, key, sizeof(*key), blob, sizeof(blob));

	return memtug_remote_open(owner, blob, length, &remote) ?:
								  memtug_remote_atomic_path(remote);
}

/* Most CPUs would trap on such an atomic. */
TEST_F(forgery, a_key_cannot_misalign_a_mapped_atomic)
{
	struct memtug_endpoint *owner = self->trio.rogue.endpoint;
	struct memtug_region *region;
	struct rkey_wire key;
	void *memory;

	self->trio.victim->config.paths.path[0] = MEMTUG_PATH_MAPPED;
	ASSERT_EQ(0, memtug_memory_alloc(owner, 2 * LENGTH, NULL, &memory));
	ASSERT_EQ(0, memtug_region_register(owner, memory, LENGTH, self->key.access, &region));
	key = region->key;
	ASSERT_EQ(MEMTUG_PATH_MAPPED, atomic_path_by(self->rogue, &key));
	key.arena_offset++;
	EXPECT_EQ(MEMTUG_PATH_COPY, atomic_path_by(self->rogue, &key));
}

TEST_F(forgery, a_stranger_gets_no_descriptor_and_can_name_no_buffer)
{
	struct registry *registry = &self->trio.victim->registry;
	struct memtug_region *region, *buffer;
	struct region_ref ref;
	void *memory;
	char *found;

	ASSERT_EQ(0, memtug_memory_alloc(self->trio.victim, LENGTH, NULL, &memory));
	ASSERT_EQ(0, memtug_region_register(self->trio.victim, memory, LENGTH, self->key.access,
					    &region));
	EXPECT_LE(0, registry_segment_fd(registry, &region->key.arena, 1, true));
	EXPECT_EQ(-1, registry_segment_fd(registry, &region->key.arena, 1, false));
	EXPECT_EQ(-1, registry_segment_fd(registry, &region->key.table, 1, false));
	EXPECT_NE(self->key.token + 1, region->key.token);

	ASSERT_EQ(0, registry_add_buffer(registry, memory, LENGTH, BUFFER_EXACT, &buffer));
	EXPECT_EQ(0, buffer->key.arena.inode | buffer->key.table.inode | buffer->key.flags);
	ref = (struct region_ref){ .token = buffer->key.token, .slot = buffer->key.slot };
	EXPECT_EQ(-ESTALE, registry_resolve(registry, &ref, LENGTH, MEMTUG_ACCESS_READ, &found));
	EXPECT_EQ(-ESTALE,
		  registry_resolve(registry, &ref, LENGTH + 1, MEMTUG_ACCESS_READ, &found));
	EXPECT_EQ(-ESTALE, registry_resolve(registry, &ref, LENGTH, MEMTUG_ACCESS_WRITE, &found));
}

TEST_F(forgery, a_part_is_lent_to_its_groups_members_alone)
{
	struct memtug_peer *peer = self->trio.bystander.from_victim;
	struct member member = { .peer = peer, .id = peer->link.address.id };
	struct memtug_group group = { .endpoint = peer->endpoint, .members = &member, .size = 1 };
	struct registry *registry = &peer->endpoint->registry;
	struct memtug_region *region;
	struct rkey_wire key;
	void *part;

	ASSERT_EQ(0, heap_alloc(&registry->heap, LENGTH, &(struct block_kind){ .lasting = true },
				&part));
	ASSERT_EQ(0, mapping_export(&group, part, LENGTH, true, &region, &key));
	EXPECT_LE(0, registry_segment_fd(registry, &key.arena, member.id, false));
	EXPECT_EQ(-1,
		  registry_segment_fd(registry, &key.arena, self->rogue->link.address.id, false));
	registry_remove(region);
	EXPECT_EQ(-1, registry_segment_fd(registry, &key.arena, member.id, false));
}

/* The victim is rank 0, and the rogue rank 1. Closing the endpoint frees the group. */
static struct memtug_group *group_with_rogue(FIXTURE_DATA(forgery) *self)
{
	struct coll_context *context;
	struct memtug_group *group;

	if (group_context_get(self->trio.victim, &context))
		return NULL;
	group = group_new(context, 2, 1, &(struct group_attr){ 0 });
	if (group)
		group_add_member(group, 1, self->rogue);
	return group;
}

/* The victim's all-to-allv is told that all members agree, and that no block exceeds @longest. */
static int end_survey_with(struct memtug_group *group, const uint64_t *sent,
			   const uint64_t *received, uint64_t longest)
{
	struct memtug_collective args = { .send_counts = sent, .receive_counts = received };
	struct coll_task task;
	int err;

	if (!group)
		return -ENOMEM;
	group->ended = BOOTSTRAP;
	err = task_init(&task, group, MEMTUG_ALLTOALL, &args) ?: uneven_init(&task, &args);
	if (!err) {
		uneven_begin_survey(&task);
		task.uneven->survey = (struct length_survey){ .longest = longest };
		err = uneven_end_survey(&task);
	}
	free(task.uneven);
	return err;
}

TEST_F(forgery, a_survey_cannot_contradict_a_members_own_blocks)
{
	const uint64_t even[] = { 4, 4 }, more_for_rogue[] = { 4, 8 }, more_for_self[] = { 8, 4 };

	EXPECT_EQ(0, end_survey_with(group_with_rogue(self), more_for_rogue, even, 8));
	EXPECT_EQ(-EPROTO, end_survey_with(group_with_rogue(self), more_for_rogue, even, 7));
	EXPECT_EQ(-EPROTO, end_survey_with(group_with_rogue(self), even, more_for_rogue, 7));
	EXPECT_EQ(-EPROTO, end_survey_with(group_with_rogue(self), even, more_for_self, 8));
}

/* A member gets all profiles from its parent in the tree, even its own. */
TEST_F(forgery, a_stranger_cannot_claim_to_be_trusted_with_slots)
{
	const struct member_profile profiles[] = { { .trusts_all = 1 }, { .trusts_all = 1 } };

	for (int trusted = 1; trusted >= 0; trusted--) {
		struct memtug_group *group = group_with_rogue(self);

		ASSERT_NE(NULL, group);
		self->rogue->link.trusted = trusted;
		ASSERT_EQ(0, membership_build(group, profiles));
		EXPECT_EQ(trusted, group->swaps_slots);
	}
}

TEST_F(forgery, an_address_cannot_put_an_endpoint_itself_on_another_node)
{
	struct contact contact = self->trio.victim->host.contact;
	struct party itself = { .endpoint = self->trio.victim };
	char blob[MEMTUG_ADDRESS_MAX];

	contact.node++;
	contact.conduits[0] = 1;
	blob_pack(BLOB_ADDRESS, &contact, sizeof(contact), blob, sizeof(blob));
	ASSERT_EQ(0, memtug_peer_add(itself.endpoint, blob, sizeof(blob), &itself.to_victim));
	EXPECT_TRUE(trio_delivers(&self->trio, &itself));
}

TEST_HARNESS_MAIN
