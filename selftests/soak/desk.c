// SPDX-License-Identifier: GPL-2.0
/*
 * Desks: regions that peers write to. Each has a header of words, and a stripe for each slot.
 *
 * A visitor keeps a model of its stripe and of its own word, and holds gets and atomics to that.
 * Its last put notifies the owner with the model's checksum, which the owner holds its memory to.
 * All visitors add to one counter. No put can be stopped for certain, so the owner replaces its
 * desk only when every seat is shut.
 */
#include <stdlib.h>
#include <string.h>

#include "rank.h"

/* A life's id is higher than these. */
enum seat {
	SEAT_SHUT,
	SEAT_FREE,
	SEAT_SIGNED
};

struct header {
	uint64_t counter;
	uint64_t words[SLOTS_MAX];
	uint64_t signatures[SLOTS_MAX];
};

struct visit {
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

static uint64_t stripe_length(uint64_t desk_length)
{
	return (desk_length - sizeof(struct header)) / board->slots;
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

static void open_desk(void)
{
	struct desk *desk = &self.life->desk;
	uint64_t stripe = 8 * (1 + dice(32 << dice(12)));

	memset(&own, 0, sizeof(own));
	buffer_make(&own.buffer, sizeof(struct header) + board->slots * stripe, 8);
	own.region = advertise(&desk->notice, &own.buffer,
			       MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE);
	memset(own.buffer.data, 0, sizeof(struct header));
	STORE(desk->adds_started, 0);
	STORE(desk->adds_ended, 0);
	for (int slot = 0; slot < board->slots; slot++)
		STORE(desk->seats[slot], SEAT_FREE);
}

static void check_stripe(int slot)
{
	struct header *header = (struct header *)own.buffer.data;
	uint64_t length = stripe_length(own.buffer.length);
	bool has_signed = LOAD(self.life->desk.seats[slot]) == SEAT_SIGNED;
	uint64_t signature = LOAD(header->signatures[slot]);

	if (own.checked[slot] || (!signature && !has_signed))
		return;
	if (signature != checksum((char *)(header + 1) + slot * length, length))
		FAULT("wrong byte: in the %ju bytes that slot %d has put and notified", length,
		      slot);
	own.checked[slot] = true;
	tally(TALLY_BYTES, length);
}

static void check_desk(void)
{
	struct desk *desk = &self.life->desk;
	uint64_t least = LOAD(desk->adds_ended);
	uint64_t counter = LOAD(((struct header *)own.buffer.data)->counter);

	if (counter < least || counter > LOAD(desk->adds_started))
		FAULT("wrong byte: a counter is %ju after %ju atomic additions", counter, least);
	for (int slot = 0; slot < board->slots; slot++)
		check_stripe(slot);
}

static bool shut_seats(void)
{
	bool all = true;

	for (int slot = 0; slot < board->slots; slot++) {
		uint64_t *seat = &self.life->desk.seats[slot];
		uint64_t sitter = __sync_val_compare_and_swap(seat, SEAT_FREE, SEAT_SHUT);

		all &= sitter <= SEAT_SIGNED || is_gone(sitter);
	}
	return all;
}

bool desk_clear(void)
{
	if (!own.region)
		return true;
	if (!shut_seats())
		return false;
	if (self.endpoint) {
		check_desk();
		memtug_region_deregister(own.region);
	}
	own.region = NULL;
	buffer_free(&own.buffer);
	return true;
}

void desk_tend(struct contact *contact)
{
	if (own.region)
		check_desk();
	own.closing |= one_in(8);
	if ((!own.region || own.closing) && desk_clear())
		open_desk();
}

void desk_sleep(int timeout_ms)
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

static uint64_t *seat_at(const struct contact *contact)
{
	return &life_of(contact->id)->desk.seats[self.id % SLOTS_MAX];
}

void desk_leave(struct contact *contact)
{
	struct visit *visit = contact->visit;

	if (!visit)
		return;
	if (self.endpoint)
		memtug_remote_close(visit->remote);
	STORE(*seat_at(contact), visit->has_signed ? SEAT_SIGNED : SEAT_SHUT);
	free(visit);
	contact->visit = NULL;
}

static void sit_down(struct contact *contact)
{
	const struct notice *notice = &life_of(contact->id)->desk.notice;
	struct visit *visit;
	uint64_t length;
	int err;

	if (!__sync_bool_compare_and_swap(seat_at(contact), SEAT_FREE, self.id))
		return;
	length = stripe_length(notice->length);
	visit = calloc(1, sizeof(*visit) + length);
	CHECK(visit);
	contact->visit = visit;
	visit->length = length;
	visit->start = sizeof(struct header) + self.id % SLOTS_MAX * length;
	visit->steps_left = 1 + dice(24);
	pattern_fill(visit->model, notice->pattern, visit->start, length);
	err = memtug_remote_open(contact->peer, notice->key, sizeof(notice->key), &visit->remote);
	visit->failed = err == -EAGAIN || !succeeded(err, contact->id, "opening a region");
}

/* Returns the visit if the operation succeeded, and so did all before it. */
static struct visit *visit_after(struct task *task, int status)
{
	struct visit *visit = contact_of(task->other)->visit;

	visit->pending--;
	visit->failed |= !succeeded(status, task->other, task->what);
	return visit->failed ? NULL : visit;
}

static struct task *new_step(struct contact *contact, const char *what, task_end_fn *end)
{
	contact->visit->pending++;
	return task_new(what, contact->id, end);
}

static void put_ended(struct task *task, int status)
{
	if (visit_after(task, status))
		tally(TALLY_PUTS, 1);
}

static struct task *new_put(struct contact *contact, task_end_fn *end)
{
	struct task *task = new_step(contact, "put", end);
	struct visit *visit = contact->visit;
	uint64_t length = one_in(8) ? visit->length : length_of(dice(UINT64_MAX), visit->length);

	task->offset = dice(visit->length - length + 1);
	task->op.flags = one_in(8) ? MEMTUG_OP_BACKGROUND : 0;
	buffer_make_filled(&task->out, length, dice(UINT64_MAX));
	memcpy(visit->model + task->offset, task->out.data, length);
	task->offset += visit->start;
	tally_path(visit->remote, MEMTUG_ACCESS_WRITE);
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

static void put(struct contact *contact)
{
	struct memtug_remote *remote = contact->visit->remote;
	struct task *task = new_put(contact, put_ended);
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
	struct visit *visit = visit_after(task, status);
	uint64_t good;

	if (!visit)
		return;
	good = bytes_compare(task->in.data, visit->model, visit->length);
	if (good < visit->length)
		FAULT("wrong byte: at %ju of %ju that were put to life %u and got back", good,
		      visit->length, task->other);
	tally(TALLY_GETS, 1);
	tally(TALLY_BYTES, good);
}

static void get_back(struct contact *contact)
{
	struct task *task = new_step(contact, "get after a put", got_back);
	struct visit *visit = contact->visit;
	struct memtug_piece pieces[PARTS_MAX];

	buffer_make(&task->in, visit->length, 1);
	tally_path(visit->remote, MEMTUG_ACCESS_READ);
	task_started(task,
		     memtug_get_vector(visit->remote, pieces, cut(&task->in, visit->start, pieces),
				       &task->op, task->handle));
}

/* Puts that overlap, and a get, with only fences between them. */
static void put_and_get(struct contact *contact)
{
	for (int left = 1 + dice(3); left; left--) {
		put(contact);
		if (!succeeded(memtug_peer_fence(contact->peer), contact->id, "fence")) {
			contact->visit->failed = true;
			return;
		}
	}
	get_back(contact);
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
	if (!visit_after(task, status))
		return;
	if (task->number != task->name)
		FAULT("wrong byte: an atomic on life %u fetched %#jx, not %#jx", task->other,
		      task->number, task->name);
	tally(TALLY_ATOMICS, 1);
}

static void update_word(struct contact *contact)
{
	struct task *task = new_step(contact, "atomic", updated);
	struct visit *visit = contact->visit;
	struct memtug_update update = {
		.offset = offsetof(struct header, words) + self.id % SLOTS_MAX * 8,
		.operand = dice(UINT64_MAX),
		.compare = visit->word + dice(2),
		.op = dice(MEMTUG_ATOMIC_COMPARE_SWAP + 1),
		.width = 8,
	};

	task->name = visit->word;
	visit->word = apply(&update, visit->word);
	task_started_and_awaited(task, memtug_atomic(visit->remote, &update, &task->number,
						     &task->op, task->handle));
}

static void added(struct task *task, int status)
{
	struct visit *visit = visit_after(task, status);

	if (!visit)
		return;
	if (task->number < visit->counter)
		FAULT("wrong byte: a counter of life %u has gone back", task->other);
	visit->counter = task->number + 1;
	INCREMENT(life_of(task->other)->desk.adds_ended);
	tally(TALLY_ATOMICS, 1);
}

static void add_to_counter(struct contact *contact)
{
	const struct memtug_update update = { .operand = 1, .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	struct task *task = new_step(contact, "atomic addition", added);

	INCREMENT(life_of(contact->id)->desk.adds_started);
	task_started_and_awaited(task, memtug_atomic(contact->visit->remote, &update, &task->number,
						     &task->op, task->handle));
}

static void signing_ended(struct task *task, int status)
{
	put_ended(task, status);
	contact_of(task->other)->visit->has_signed = !status;
}

static void sign(struct contact *contact)
{
	struct task *task = new_put(contact, signing_ended);
	struct visit *visit = contact->visit;
	struct memtug_update update = {
		.offset = offsetof(struct header, signatures) + self.id % SLOTS_MAX * 8,
		.operand = checksum(visit->model, visit->length),
		.op = MEMTUG_ATOMIC_SWAP,
		.width = 8,
	};

	task_started(task, memtug_put_notify(visit->remote, task->offset, task->out.data,
					     task->out.length, visit->remote, &update, &task->op,
					     task->handle));
}

void desk_visit(struct contact *contact)
{
	static void (*const steps[])(struct contact *) = { put, put_and_get, update_word,
							   add_to_counter };
	struct visit *visit = contact->visit;

	if (!visit)
		sit_down(contact);
	else if (visit->pending)
		return;
	else if (visit->failed || visit->has_signed)
		desk_leave(contact);
	else if (--visit->steps_left)
		steps[dice(COUNT_OF(steps))](contact);
	else
		sign(contact);
}
