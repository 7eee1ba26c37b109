// SPDX-License-Identifier: GPL-2.0
/*
 * Regions that peers read and write. Each has a header of words, and a stripe for each slot.
 *
 * An initiator keeps a model of its stripe and of its own word, and holds gets and atomics to that.
 * Its last put notifies the owner with the model's checksum, which the owner holds its memory to.
 * All initiators add to one counter. So that the models hold, the owner replaces its region only
 * when every stripe is closed.
 */
#include <stdlib.h>
#include <string.h>

#include "rank.h"

/* An instance's id is higher than these. */
enum stripe_state {
	STRIPE_CLOSED,
	STRIPE_FREE,
	STRIPE_SIGNED
};

struct header {
	uint64_t counter;
	uint64_t words[SLOTS_MAX];
	uint64_t signatures[SLOTS_MAX];
};

struct session {
	struct memtug_remote *remote;
	uint64_t start, length; /* of the stripe */
	uint64_t word, counter; /* the counter is at least this */
	unsigned int steps_left, pending;
	bool failed, has_signed;
	char model[];
};

static struct {
	struct memtug_region *region;
	struct buffer buffer;
	bool checked[SLOTS_MAX];
	bool closing;
} own;

static uint64_t stripe_length(uint64_t rw_region_length)
{
	return (rw_region_length - sizeof(struct header)) / state->slots;
}

static uint64_t checksum(const char *data, uint64_t length)
{
	uint64_t sum = 0;

	for (uint64_t at = 0; at < length; at += 8) {
		uint64_t word;

		memcpy(&word, data + at, 8);
		sum = pattern_word(sum, word);
	}
	return sum | 1;
}

static void open_rw_region(void)
{
	struct rw_region *rw_region = &self.instance->rw_region;
	uint64_t stripe = 8 * (1 + random_below(32 << random_below(12)));

	memset(&own, 0, sizeof(own));
	buffer_make(&own.buffer, sizeof(struct header) + state->slots * stripe, 8);
	own.region = advertise(&rw_region->region_info, &own.buffer, random_below(UINT64_MAX),
			       MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE);
	memset(own.buffer.data, 0, sizeof(struct header));
	STORE(rw_region->adds_started, 0);
	STORE(rw_region->adds_ended, 0);
	for (int slot = 0; slot < state->slots; slot++)
		STORE(rw_region->stripe_users[slot], STRIPE_FREE);
}

static void check_stripe(int slot)
{
	struct header *header = (struct header *)own.buffer.data;
	uint64_t length = stripe_length(own.buffer.length);
	bool has_signed = LOAD(self.instance->rw_region.stripe_users[slot]) == STRIPE_SIGNED;
	uint64_t signature = LOAD(header->signatures[slot]);

	if (own.checked[slot] || (!signature && !has_signed))
		return;
	if (signature != checksum((char *)(header + 1) + slot * length, length))
		FAULT("wrong byte: in the %ju bytes that slot %d has put and notified", length,
		      slot);
	own.checked[slot] = true;
	stat_add(STAT_BYTES, length);
}

static void check_rw_region(void)
{
	struct rw_region *rw_region = &self.instance->rw_region;
	uint64_t least = LOAD(rw_region->adds_ended);
	uint64_t counter = LOAD(((struct header *)own.buffer.data)->counter);

	if (counter < least || counter > LOAD(rw_region->adds_started))
		FAULT("wrong byte: a counter is %ju after %ju atomic additions", counter, least);
	for (int slot = 0; slot < state->slots; slot++)
		check_stripe(slot);
}

static bool close_stripes(void)
{
	bool all = true;

	for (int slot = 0; slot < state->slots; slot++) {
		uint64_t *stripe_user = &self.instance->rw_region.stripe_users[slot];
		uint64_t user = __sync_val_compare_and_swap(stripe_user, STRIPE_FREE,
							    STRIPE_CLOSED);

		all &= user <= STRIPE_SIGNED || is_gone(user);
	}
	return all;
}

bool rw_region_clear(void)
{
	if (!own.region)
		return true;
	if (!close_stripes())
		return false;
	if (self.endpoint) {
		check_rw_region();
		memtug_region_deregister(own.region);
	}
	own.region = NULL;
	buffer_free(&own.buffer);
	return true;
}

void rw_region_poll(struct peer_state *peer_state)
{
	if (own.region)
		check_rw_region();
	own.closing |= one_in(8);
	if ((!own.region || own.closing) && rw_region_clear())
		open_rw_region();
}

void rw_region_sleep(int timeout_ms)
{
	struct header *header = (struct header *)own.buffer.data;
	uint64_t before, value;
	int err;

	if (!own.region)
		return;
	before = LOAD(header->counter);
	value = before;
	err = memtug_word_wait(self.endpoint, &header->counter, 8, &value, timeout_ms);
	CHECK(err == -ETIMEDOUT || (!err && value > before));
}

static uint64_t *stripe_user_at(const struct peer_state *peer_state)
{
	return &instance_of(peer_state->id)->rw_region.stripe_users[self.id % SLOTS_MAX];
}

void rw_region_leave(struct peer_state *peer_state)
{
	struct session *session = peer_state->session;

	if (!session)
		return;
	if (self.endpoint)
		memtug_remote_close(session->remote);
	STORE(*stripe_user_at(peer_state), session->has_signed ? STRIPE_SIGNED : STRIPE_CLOSED);
	free(session);
	peer_state->session = NULL;
}

static void sit_down(struct peer_state *peer_state)
{
	const struct region_info *region_info = &instance_of(peer_state->id)->rw_region.region_info;
	struct session *session;
	uint64_t length;
	int err;

	if (!__sync_bool_compare_and_swap(stripe_user_at(peer_state), STRIPE_FREE, self.id))
		return;
	length = stripe_length(region_info->length);
	session = calloc(1, sizeof(*session) + length);
	CHECK(session);
	peer_state->session = session;
	session->length = length;
	session->start = sizeof(struct header) + self.id % SLOTS_MAX * length;
	session->steps_left = 1 + random_below(24);
	pattern_fill(session->model, region_info->pattern, session->start, length);
	err = memtug_remote_open(peer_state->peer, region_info->key, sizeof(region_info->key),
				 &session->remote);
	session->failed = err == -EAGAIN || !succeeded(err, peer_state->id, "opening a region");
}

/* Returns the access if the operation succeeded, and so did all before it. */
static struct session *session_after(struct task *task, int status)
{
	struct session *session = peer_state_of(task->other)->session;

	session->pending--;
	session->failed |= !succeeded(status, task->other, task->what);
	return session->failed ? NULL : session;
}

static struct task *new_step(struct peer_state *peer_state, const char *what, task_end_fn *end)
{
	peer_state->session->pending++;
	return task_new(what, peer_state->id, end);
}

static void put_ended(struct task *task, int status)
{
	if (session_after(task, status))
		stat_add(STAT_PUTS, 1);
}

static struct task *new_put(struct peer_state *peer_state, task_end_fn *end)
{
	struct task *task = new_step(peer_state, "put", end);
	struct session *session = peer_state->session;
	uint64_t length = one_in(8) ? session->length :
				      length_of(random_below(UINT64_MAX), session->length);

	task->offset = random_below(session->length - length + 1);
	task->op.flags = one_in(8) ? MEMTUG_OP_BACKGROUND : 0;
	buffer_make_filled(&task->out, length, random_below(UINT64_MAX));
	memcpy(session->model + task->offset, task->out.data, length);
	task->offset += session->start;
	stat_add_path(session->remote, MEMTUG_ACCESS_WRITE);
	return task;
}

/* Returns the number of pieces, which together are @buffer at @offset. */
static size_t cut(const struct buffer *buffer, uint64_t offset, struct memtug_piece *pieces)
{
	struct iovec parts[PARTS_MAX];
	size_t count = buffer_split(buffer, parts);

	for (size_t i = 0; i < count; i++)
		pieces[i] = (struct memtug_piece){
			.buffer = parts[i].iov_base,
			.offset = offset + ((char *)parts[i].iov_base - buffer->data),
			.length = parts[i].iov_len,
		};
	return count;
}

static void put(struct peer_state *peer_state)
{
	struct memtug_remote *remote = peer_state->session->remote;
	struct task *task = new_put(peer_state, put_ended);
	struct memtug_piece pieces[PARTS_MAX];
	int err;

	if (one_in(4))
		err = memtug_put_vector(remote, pieces, cut(&task->out, task->offset, pieces),
					&task->op, task->handle);
	else
		err = memtug_put(remote, task->offset, task->out.data, task->out.length, &task->op,
				 task->handle);
	task_started_and_awaited(task, err);
}

static void got_back(struct task *task, int status)
{
	struct session *session = session_after(task, status);
	uint64_t good;

	if (!session)
		return;
	good = bytes_compare(task->in.data, session->model, session->length);
	if (good < session->length)
		FAULT("wrong byte: at %ju of %ju that were put to instance %u and got back", good,
		      session->length, task->other);
	stat_add(STAT_GETS, 1);
	stat_add(STAT_BYTES, good);
}

static void get_back(struct peer_state *peer_state)
{
	struct task *task = new_step(peer_state, "get after a put", got_back);
	struct session *session = peer_state->session;
	struct memtug_piece pieces[PARTS_MAX];

	buffer_make(&task->in, session->length, 1);
	stat_add_path(session->remote, MEMTUG_ACCESS_READ);
	task_started(task, memtug_get_vector(session->remote, pieces,
					     cut(&task->in, session->start, pieces), &task->op,
					     task->handle));
}

/* Puts that overlap, and a get, with only fences between them. */
static void put_and_get(struct peer_state *peer_state)
{
	for (int left = 1 + random_below(3); left; left--) {
		put(peer_state);
		if (!succeeded(memtug_peer_fence(peer_state->peer), peer_state->id, "fence")) {
			peer_state->session->failed = true;
			return;
		}
	}
	get_back(peer_state);
}

static uint64_t apply(const struct memtug_update *update, uint64_t word)
{
	switch (update->op) {
	case MEMTUG_ATOMIC_ADD:
		return word + update->operand;
	case MEMTUG_ATOMIC_AND:
		return word & update->operand;
	case MEMTUG_ATOMIC_OR:
		return word | update->operand;
	case MEMTUG_ATOMIC_XOR:
		return word ^ update->operand;
	case MEMTUG_ATOMIC_SWAP:
		return update->operand;
	default:
		return word == update->compare ? update->operand : word;
	}
}

static void updated(struct task *task, int status)
{
	if (!session_after(task, status))
		return;
	if (task->number != task->name)
		FAULT("wrong byte: an atomic on instance %u fetched %#jx, not %#jx", task->other,
		      task->number, task->name);
	stat_add(STAT_ATOMICS, 1);
}

static void update_word(struct peer_state *peer_state)
{
	struct task *task = new_step(peer_state, "atomic", updated);
	struct session *session = peer_state->session;
	struct memtug_update update = {
		.offset = offsetof(struct header, words) + self.id % SLOTS_MAX * 8,
		.operand = random_below(UINT64_MAX),
		.compare = session->word + random_below(2),
		.op = random_below(MEMTUG_ATOMIC_COMPARE_SWAP + 1),
		.width = 8,
	};

	task->name = session->word;
	session->word = apply(&update, session->word);
	task_started_and_awaited(task, memtug_atomic(session->remote, &update, &task->number,
						     &task->op, task->handle));
}

static void added(struct task *task, int status)
{
	struct session *session = session_after(task, status);

	if (!session)
		return;
	if (task->number < session->counter)
		FAULT("wrong byte: a counter of instance %u has gone back", task->other);
	session->counter = task->number + 1;
	INCREMENT(instance_of(task->other)->rw_region.adds_ended);
	stat_add(STAT_ATOMICS, 1);
}

static void add_to_counter(struct peer_state *peer_state)
{
	const struct memtug_update update = { .operand = 1, .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	struct task *task = new_step(peer_state, "atomic addition", added);

	INCREMENT(instance_of(peer_state->id)->rw_region.adds_started);
	task_started_and_awaited(task, memtug_atomic(peer_state->session->remote, &update,
						     &task->number, &task->op, task->handle));
}

static void signing_ended(struct task *task, int status)
{
	put_ended(task, status);
	peer_state_of(task->other)->session->has_signed = !status;
}

static void sign(struct peer_state *peer_state)
{
	struct task *task = new_put(peer_state, signing_ended);
	struct session *session = peer_state->session;
	struct memtug_update update = {
		.offset = offsetof(struct header, signatures) + self.id % SLOTS_MAX * 8,
		.operand = checksum(session->model, session->length),
		.op = MEMTUG_ATOMIC_SWAP,
		.width = 8,
	};

	task_started(task, memtug_put_notify(session->remote, task->offset, task->out.data,
					     task->out.length, session->remote, &update, &task->op,
					     task->handle));
}

void rw_region_access(struct peer_state *peer_state)
{
	static void (*const steps[])(struct peer_state *) = { put, put_and_get, update_word,
							      add_to_counter };
	struct session *session = peer_state->session;

	if (!session)
		sit_down(peer_state);
	else if (session->pending)
		return;
	else if (session->failed || session->has_signed)
		rw_region_leave(peer_state);
	else if (--session->steps_left)
		steps[random_below(COUNT_OF(steps))](peer_state);
	else
		sign(peer_state);
}
