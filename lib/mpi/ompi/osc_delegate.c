// SPDX-License-Identifier: BSD-2-Clause
/*
 * Delegating short accumulates to their target.
 *
 * Where a get and a put each take a system call, a target that is polling does the job sooner. But
 * nothing may wait for one that computes. So the origin keeps what it has sent in a backlog, and
 * applies that itself if the target has not done so promptly.
 *
 *   origin                                       target
 *     |------ active message, numbered ----------->|  takes its accumulate lock; applies the
 *     |                                            |  message if it is the next after @done
 *     |<..... @done, @seen and any result .........|  in the pair's block
 *
 * @done moves only under that lock, so each accumulate is applied once, in order, by one of the two.
 * A target that cannot get the lock declines: @seen then runs ahead of @done. After taking a backlog
 * over, the origin sends no more until @seen shows that the target has polled again.
 *
 * On the copy path gets and puts need the target too, so there the origin waits until it answers.
 */
#include "mpi/ompi/osc_accumulate.h"

#include <errno.h>

#include "opal/class/opal_pointer_array.h"

#include "util/spin.h"

#define DELEGATE_AM_ID (MEMTUG_AM_IDS - 1)
#define OPERAND_MAX 4096
#define BACKLOG_SIZE (16 << 10)
#define PATIENCE_NS 6000 /* a few times what a get and a put would take */
#define LOCK_TRIES 256

#define RECORD_FETCH (1u << 0)
#define RECORD_COMPARE (1u << 1)

struct record {
	uint64_t offset;
	uint32_t serial; /* of the window, with @index */
	int32_t index;
	uint32_t number;
	int32_t origin;
	uint16_t count;
	uint16_t type; /* Fortran handles, which are alike in every process */
	uint16_t op;
	uint16_t flags;
	char operands[]; /* the one to compare with comes second */
};

_Static_assert(sizeof(struct record) % 16 == 0, "the operands are aligned");

/* The origin's records for one target that may not have been applied. */
struct osc_backlog {
	uint32_t sent; /* the last one's number */
	uint32_t used;
	bool abandoned; /* the last were taken over, and the target may not have seen them yet */

	_Alignas(16) char records[BACKLOG_SIZE];
};

/* The windows that take records. A record may come after its window has been freed. */
static struct {
	opal_mutex_t mutex; /* held while a handler uses a window */
	struct osc_window **windows;
	int room;
	int lowest_free;
	uint32_t serial;
} takers = { .mutex = OPAL_MUTEX_STATIC_INIT };

static bool is_after(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) > 0;
}

static struct accumulate record_read(const struct record *record, char *result)
{
	struct accumulate acc = {
		.operand = record->operands,
		.result = record->flags & RECORD_FETCH ? result : NULL,
		.offset = record->offset,
		.count = record->count,
		.type = opal_pointer_array_get_item(&ompi_datatype_f_to_c_table, record->type),
		.op = PMPI_Op_f2c(record->op),
	};

	if (record->flags & RECORD_COMPARE)
		acc.compare = acc.operand + accumulate_length(&acc);
	return acc;
}

static uint32_t record_size(const struct accumulate *acc)
{
	uint64_t operands = acc->op == MPI_NO_OP ? 0 : acc->compare ? 2 : 1;

	return sizeof(struct record) + operands * accumulate_length(acc);
}

/* A handler may not wait, and the lock's holder may be waiting for this process's progress. */
static bool target_trylock(struct osc_window *window)
{
	for (int i = 0; i < LOCK_TRIES; i++) {
		if (accumulate_trylock(window, window->rank))
			return true;
		cpu_relax();
	}
	return false;
}

static bool record_is_next(const struct record *record, const struct osc_pair_block *pair)
{
	return record->number == atomic_load_explicit(&pair->done, memory_order_relaxed) + 1;
}

static void target_serve(struct osc_window *window, const struct record *record)
{
	struct osc_pair_block *pair = window_pair(window, window->rank, record->origin);

	if (record_is_next(record, pair) && target_trylock(window)) {
		if (record_is_next(record, pair)) {
			_Alignas(16) char fetched[OSC_FETCH_MAX];
			struct accumulate acc = record_read(record, fetched);

			accumulate_apply(&acc, window->targets[window->rank].base + acc.offset);
			if (acc.result)
				memcpy(pair->fetched, fetched, sizeof(fetched));
			atomic_store_explicit(&pair->done, record->number, memory_order_release);
		}
		accumulate_unlock(window, window->rank);
	}
	atomic_store_explicit(&pair->seen, record->number, memory_order_release);
}

/* Ranks trust each other, and the origin has checked the range. */
static void delegate_handle(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	const struct record *record = data;
	struct osc_window *window;

	OPAL_THREAD_LOCK(&takers.mutex);
	window = record->index < takers.room ? takers.windows[record->index] : NULL;
	if (window && window->serial == record->serial)
		target_serve(window, record);
	OPAL_THREAD_UNLOCK(&takers.mutex);
}

static bool takers_grow(void)
{
	int room = 2 * takers.room + 16;
	struct osc_window **windows = reallocarray(takers.windows, room,
						   sizeof(struct osc_window *));

	if (!windows)
		return false;
	memset(windows + takers.room, 0, (room - takers.room) * sizeof(struct osc_window *));
	takers.windows = windows;
	takers.room = room;
	return true;
}

bool delegate_attach(struct osc_window *window)
{
	memtug_am_set_handler(mpi_node.endpoint, DELEGATE_AM_ID, delegate_handle, NULL);
	OPAL_THREAD_LOCK(&takers.mutex);
	while (takers.lowest_free < takers.room && takers.windows[takers.lowest_free])
		takers.lowest_free++;
	if (takers.lowest_free < takers.room || takers_grow()) {
		window->index = takers.lowest_free;
		window->serial = ++takers.serial;
		takers.windows[window->index] = window;
	}
	OPAL_THREAD_UNLOCK(&takers.mutex);
	return window->index >= 0;
}

void delegate_detach(struct osc_window *window)
{
	if (window->index < 0)
		return;
	OPAL_THREAD_LOCK(&takers.mutex);
	takers.windows[window->index] = NULL;
	if (window->index < takers.lowest_free)
		takers.lowest_free = window->index;
	OPAL_THREAD_UNLOCK(&takers.mutex);
}

/* Returns whether the target has applied the whole backlog. Each record earns it more time. */
static bool backlog_await(const struct osc_target *target, const struct osc_pair_block *pair)
{
	uint64_t deadline = 0;

	for (uint32_t polls = 0, before = 0;; osc_poll(&polls)) {
		uint32_t seen = atomic_load_explicit(&pair->seen, memory_order_acquire);
		uint32_t done = atomic_load_explicit(&pair->done, memory_order_acquire);

		if (done == target->backlog->sent || is_after(seen, done))
			return done == target->backlog->sent;
		if (target->path == MEMTUG_PATH_COPY)
			continue;
		if (!deadline || done != before)
			deadline = clock_now() + PATIENCE_NS;
		else if (clock_now() >= deadline)
			return false;
		before = done;
	}
}

/* Applies what the target has not. Any result goes where the target would have put it. */
static int backlog_take_over(struct osc_window *window, int rank, struct osc_pair_block *pair)
{
	struct osc_target *target = &window->targets[rank];
	struct osc_backlog *backlog = target->backlog;
	int err = OMPI_SUCCESS;

	accumulate_lock(window, rank);
	for (uint32_t at = 0; at < backlog->used;) {
		const struct record *record = (const void *)(backlog->records + at);
		struct accumulate acc = record_read(record, pair->fetched);

		if (record_is_next(record, pair)) {
			err = err ?: accumulate_on_region(target, &acc);
			atomic_store_explicit(&pair->done, record->number, memory_order_relaxed);
		}
		at += align_up(record_size(&acc), 16);
	}
	accumulate_unlock(window, rank);
	backlog->abandoned = true;
	return err;
}

static int backlog_settle(struct osc_window *window, int rank)
{
	struct osc_pair_block *pair = window_pair(window, rank, window->rank);
	struct osc_target *target = &window->targets[rank];
	int err = OMPI_SUCCESS;

	if (!target->backlog || !target->backlog->used)
		return OMPI_SUCCESS;
	if (!backlog_await(target, pair))
		err = backlog_take_over(window, rank, pair);
	target->backlog->used = 0;
	return err;
}

/* Returns false if the backlog or the ring has no room. */
static bool backlog_send(struct osc_window *window, int rank, const struct accumulate *acc)
{
	const struct osc_rank_block *block = &window->segment->ranks[rank];
	struct osc_target *target = &window->targets[rank];
	struct osc_backlog *backlog = target->backlog;
	struct record *record = (void *)(backlog->records + backlog->used);
	uint32_t size = record_size(acc), length = accumulate_length(acc);

	if (size > BACKLOG_SIZE - backlog->used)
		return false;
	*record = (struct record){
		.offset = acc->offset,
		.serial = block->serial,
		.index = block->index,
		.number = backlog->sent + 1,
		.origin = window->rank,
		.count = acc->count,
		.type = acc->type->d_f_to_c_index,
		.op = PMPI_Op_c2f(acc->op),
		.flags = (acc->result ? RECORD_FETCH : 0) | (acc->compare ? RECORD_COMPARE : 0),
	};
	if (acc->op != MPI_NO_OP)
		memcpy(record->operands, acc->operand, length);
	if (acc->compare)
		memcpy(record->operands + length, acc->compare, length);
	if (memtug_am_try_send(target->peer, DELEGATE_AM_ID, record, size))
		return false;
	backlog->sent++;
	backlog->used += align_up(size, 16);
	return true;
}

/*
 * A type that has arguments was made by the program, and has no handle in common. A message is aligned
 * to 8 bytes, which is too little for some types.
 */
static bool suits_delegation(const struct osc_target *target, const struct accumulate *acc)
{
	return target->path != MEMTUG_PATH_MAPPED && !acc->type->args &&
	       acc->type->super.align <= 8 &&
	       accumulate_length(acc) <= (acc->result ? OSC_FETCH_MAX : OPERAND_MAX);
}

/* Whether the target is worth sending to. This makes its backlog if need be. */
static bool target_may_poll(struct osc_target *target, const struct osc_pair_block *pair)
{
	struct osc_backlog *backlog = target->backlog;

	if (unlikely(!backlog)) {
		backlog = target->backlog = malloc(sizeof(*backlog));
		if (!backlog)
			return false;
		memset(backlog, 0, offsetof(struct osc_backlog, records));
	}
	if (backlog->abandoned && target->path != MEMTUG_PATH_COPY)
		backlog->abandoned = atomic_load_explicit(&pair->seen, memory_order_relaxed) !=
				     backlog->sent;
	return !backlog->abandoned || target->path == MEMTUG_PATH_COPY;
}

static int delegate_or_apply_locked(struct osc_window *window, int rank,
				    const struct accumulate *acc)
{
	struct osc_pair_block *pair = window_pair(window, rank, window->rank);
	struct osc_target *target = &window->targets[rank];
	bool suits = suits_delegation(target, acc);
	int err = OMPI_SUCCESS;

	for (int tries = 0; tries < 2 && !err; tries++) {
		if (suits && target_may_poll(target, pair) && backlog_send(window, rank, acc)) {
			err = acc->result ? backlog_settle(window, rank) : OMPI_SUCCESS;
			if (acc->result && !err)
				memcpy(acc->result, pair->fetched, accumulate_length(acc));
			return err;
		}
		err = backlog_settle(window, rank);
	}
	if (err)
		return err;
	accumulate_lock(window, rank);
	err = accumulate_on_region(target, acc);
	accumulate_unlock(window, rank);
	return err;
}

int delegate_or_apply(struct osc_window *window, int rank, const struct accumulate *acc)
{
	int err;

	OPAL_THREAD_LOCK(&window->targets[rank].mutex);
	err = delegate_or_apply_locked(window, rank, acc);
	OPAL_THREAD_UNLOCK(&window->targets[rank].mutex);
	return err;
}

int delegate_flush(struct osc_window *window, int rank)
{
	int err;

	OPAL_THREAD_LOCK(&window->targets[rank].mutex);
	err = backlog_settle(window, rank);
	OPAL_THREAD_UNLOCK(&window->targets[rank].mutex);
	return err;
}
