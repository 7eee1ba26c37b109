// SPDX-License-Identifier: GPL-2.0
/*
 * A seeded mix of every operation among several processes, each with odd settings of its own.
 *
 * Each rank has a region for every rank to use, itself included. Only that user changes it, so the
 * user's model says what any get must find. MEMTUG_TEST_SEED picks another mix.
 */
#include "harness.h"

#define RANKS 3
#define LENGTH (320 * KIB)
#define PIECES 6
#define GETS_MAX 16

/* With tiny rings every kilobyte waits for the scheduler, so a busy node plays fewer steps. */
#define PLAY_MS 4000
#define BACKLOG_MAX 48

struct job {
	struct node *nodes[RANKS];
	struct target *targets[RANKS][RANKS]; /* by user, then by owner */
	uint64_t sent[RANKS][RANKS];
	uint64_t seed;
};

/* A get in flight. */
struct get {
	unsigned char *buffer;
	unsigned char *expected;
	bool busy;
};

struct player {
	struct node *node;
	uint64_t state;
	struct memtug_peer *peer; /* these three are of the rank that the present step is for */
	struct target *target;
	struct memtug_remote **remote;
	struct memtug_counter *counter;
	uint64_t counted;
	struct get gets[GETS_MAX];
};

/* Repeat a call for as long as it finds no room. */
#define INSIST(call)                                      \
	do {                                              \
		int result;                               \
		WAIT_UNTIL((result = (call)) != -EAGAIN); \
		MUST(result);                             \
	} while (0)

static uint64_t below(struct player *player, uint64_t bound)
{
	return random_next(&player->state) % bound;
}

/* Short lengths are the likeliest, and every order of magnitude comes up. */
static uint64_t pick_length(struct player *player, uint64_t most)
{
	return below(player, (most >> below(player, 16)) + 1);
}

static void check_get(int status, void *arg)
{
	struct get *get = arg;

	MUST(status);
	CHECK(same(get->expected, get->buffer, LENGTH));
	get->busy = false;
}

static void move_piece(struct player *player, struct get *get, const struct memtug_piece *piece)
{
	unsigned char *model = player->target->model + piece->offset;

	if (get)
		memcpy(get->expected + ((unsigned char *)piece->buffer - get->buffer), model,
		       piece->length);
	else
		memcpy(model, piece->buffer, piece->length);
}

/* Each of these starts a get if @get is set, or else a put, and updates the model. */
static void contiguous(struct player *player, struct get *get, unsigned char *buffer,
		       const struct memtug_op *op)
{
	uint64_t length = pick_length(player, LENGTH);
	struct memtug_piece piece = { buffer, below(player, LENGTH - length + 1), length };

	move_piece(player, get, &piece);
	INSIST(get ? memtug_get(*player->remote, piece.offset, buffer, length, op, NULL) :
		     memtug_put(*player->remote, piece.offset, buffer, length, op, NULL));
}

static void vectored(struct player *player, struct get *get, unsigned char *buffer,
		     const struct memtug_op *op)
{
	uint64_t count = below(player, PIECES + 1), share = LENGTH / PIECES;
	struct memtug_piece pieces[PIECES];

	for (uint64_t i = 0; i < count; i++) {
		uint64_t length = pick_length(player, share);

		pieces[i] = (struct memtug_piece){
			.buffer = buffer + (PIECES - 1 - i) * share,
			.offset = i * share + below(player, share - length + 1),
			.length = length,
		};
		move_piece(player, get, &pieces[i]);
	}
	INSIST((get ? memtug_get_vector : memtug_put_vector)(*player->remote, pieces, count, op,
							     NULL));
}

static void strided(struct player *player, struct get *get, unsigned char *buffer,
		    const struct memtug_op *op)
{
	struct memtug_piece block = { buffer, below(player, 1000), pick_length(player, 1500) };
	struct memtug_stride stride = { .count = below(player, 100) };

	stride.local = block.length + below(player, 3);
	stride.remote = block.length + below(player, 300);
	for (uint64_t i = 0; i < stride.count; i++)
		move_piece(player, get,
			   &(struct memtug_piece){ buffer + i * stride.local,
						   block.offset + i * stride.remote,
						   block.length });
	INSIST((get ? memtug_get_strided : memtug_put_strided)(*player->remote, &block, &stride, 1,
							       op, NULL));
}

static void transfer(struct player *player)
{
	static typeof(contiguous) *const shapes[] = { contiguous, contiguous, vectored, strided };
	typeof(contiguous) *shape = shapes[below(player, ARRAY_SIZE(shapes))];
	struct memtug_op op = { .size = sizeof(op), .counter = player->counter };
	struct get *get = &player->gets[below(player, GETS_MAX)];

	op.flags = below(player, 4) ? 0 : MEMTUG_OP_BACKGROUND;
	player->counted++;
	if (below(player, 2)) {
		shape(player, NULL, (unsigned char *)noise(player->state), &op);
	} else {
		WAIT_UNTIL(!get->busy);
		get->busy = true;
		op.done = check_get;
		op.arg = get;
		shape(player, get, get->buffer, &op);
	}
	if (below(player, 30))
		INSIST(memtug_peer_fence(player->peer));
	else
		MUST(flush(player->peer));
}

static void message(struct player *player)
{
	uint64_t length = pick_length(player, memtug_endpoint_eager_limit(player->node->endpoint));
	uint64_t way = below(player, 16);
	struct memtug_request *request;
	void *room;

	if (way < 3) {
		INSIST(stream_try(player->peer, length));
	} else if (way < 5) {
		INSIST(stream_build(player->peer, length));
	} else if (way < 6 && !memtug_am_reserve(player->peer, length, &room)) {
		memcpy(room, noise(length), length);
		MUST(memtug_endpoint_progress(player->node->endpoint));
		memtug_am_abort(player->peer);
	} else if (way < 9) {
		INSIST(stream_post(player->peer, length, NULL, &request));
		memtug_request_free(request);
	} else {
		stream_send(player->peer, pick_length(player, 400 * KIB));
	}
}

/* Reopen the remote under its operations, and let a region of its own come and go. */
static void churn(struct player *player)
{
	struct memtug_endpoint *endpoint = player->node->endpoint;
	uint64_t length = 1 + pick_length(player, 64 * KIB);
	struct memtug_region *region;
	void *block;

	memtug_remote_close(*player->remote);
	*player->remote = target_open(player->node, player->target);
	MUST(memtug_memory_alloc(endpoint, length, NULL, &block));
	MUST(memtug_region_register(endpoint, block, length, READ_WRITE, &region));
	memtug_region_deregister(region);
	MUST(memtug_memory_free(endpoint, block));
}

static void step(struct player *player)
{
	uint64_t choice = below(player, 100);

	if (choice < 50)
		message(player);
	else if (choice < 80)
		transfer(player);
	else if (choice < 82)
		churn(player);
	else
		MUST(memtug_endpoint_progress(player->node->endpoint));
}

static void play(struct node *node, void *arg)
{
	struct player player = { .node = node };
	struct memtug_remote *remotes[RANKS];
	int64_t end = now_ms() + PLAY_MS;
	struct job *job = arg;
	unsigned int rank = 0;

	while (job->nodes[rank] != node)
		rank++;
	player.state = job->seed * RANKS + rank;
	MUST(memtug_counter_create(node->endpoint, &player.counter));
	for (int i = 0; i < GETS_MAX; i++)
		player.gets[i] = (struct get){ scratch(LENGTH), scratch(LENGTH), false };
	for (int to = 0; to < RANKS; to++)
		remotes[to] = target_open(node, job->targets[rank][to]);

	for (uint64_t steps = scaled(3000, 100); steps && now_ms() < end; steps--) {
		uint64_t to = below(&player, RANKS);

		player.peer = peer_of(node, job->nodes[to]);
		player.target = job->targets[rank][to];
		player.remote = &remotes[to];
		WAIT_UNTIL(peer_info(player.peer).pending < BACKLOG_MAX);
		step(&player);
		job->sent[rank][to] = stream_sent(player.peer);
	}
	node_flush(node);
	CHECK_EQ(0, memtug_counter_wait(player.counter, player.counted, 0));
	CHECK_EQ(-ETIMEDOUT, memtug_counter_wait(player.counter, player.counted + 1, 0));
	memtug_counter_destroy(player.counter);
}

static const char *odd_settings(uint64_t *state)
{
	static const char *const choices[][5] = {
		{ "paths", "auto", "copy", "cma,copy", "device,mapped,copy" },
		{ "inline_threshold", "0", "57", "1K", "16K" },
		{ "eager_threshold", "1K", "5001", "32K", "100K" },
		{ "single_copy_threshold", "1K", "20000", "128K", "never" },
		{ "fast_box_threshold", "1", "3", "16", "200" },
		{ "fast_box_count", "0", "1", "2", "16" },
		{ "fast_box_size", "4K", "8K", "64K", "256K" },
		{ "credits", "1", "2", "5", "64" },
		{ "max_requests", "1", "3", "40", "1M" },
		{ "max_fragments", "1", "3", "10", "512" },
		{ "async_threshold", "1", "10K", "100K", "never" },
		{ "registration_cache", "0", "1", "3", "64" },
		{ "map_alignment", "4K", "64K", "2M", "1G" },
	};
	const char *settings = "";

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		settings = text("%s %s=%s", settings, choices[i][0],
				choices[i][1 + random_next(state) % 4]);
	return settings;
}

FIXTURE(random){};

FIXTURE_VARIANT(random)
{
	uint64_t number;
};

FIXTURE_VARIANT_ADD(random, first){ 1 };
FIXTURE_VARIANT_ADD(random, second){ 2 };
FIXTURE_VARIANT_ADD(random, third){ 3 };
FIXTURE_VARIANT_ADD(random, fourth){ 4 };

FIXTURE_SETUP(random)
{
	test_begin();
}

CHECKED_TEARDOWN(random)

TEST_F(random, every_byte_of_a_mix_of_operations_is_right)
{
	uint64_t seed = strtoull(getenv("MEMTUG_TEST_SEED") ?: "0", NULL, 0);
	struct job *job = shared(sizeof(*job));
	uint64_t state = job->seed = seed * 8 + variant->number;

	for (int rank = 0; rank < RANKS; rank++) {
		const char *settings = odd_settings(&state);

		TH_LOG("Rank %d:%s", rank, settings);
		if (rank == RANKS - 1)
			forbid_pins();
		job->nodes[rank] = node_spawn(settings);
		for (int user = 0; user < RANKS; user++)
			job->targets[user][rank] = target_create(job->nodes[rank],
								 random_next(&state) % 2, LENGTH,
								 READ_WRITE);
	}
	for (int rank = 0; rank < RANKS; rank++)
		node_post(job->nodes[rank], play, job);
	for (int rank = 0; rank < RANKS; rank++)
		node_wait(job->nodes[rank]);

	for (int rank = 0; rank < RANKS; rank++) {
		uint64_t sent = 0;

		for (int user = 0; user < RANKS; user++) {
			EXPECT_TRUE(target_intact(job->targets[user][rank]));
			sent += job->sent[user][rank];
		}
		WAIT_UNTIL(job->nodes[rank]->received == sent);
	}
}

TEST_HARNESS_MAIN
