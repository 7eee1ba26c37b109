// SPDX-License-Identifier: BSD-2-Clause
/* The module's io_uring commands, through liburing. */
#include <errno.h>

#include "mem/uring.h"
#include "util/stdfd.h"

#ifdef HAVE_LIBURING

#include <liburing.h>
#include <poll.h>
#include <stdlib.h>

#include "mem/command.h"

#define DEPTH 256
#define SLOTS (DEPTH - 1) /* one entry is kept for cancelling */
#define WAIT_MS 10

/* The module finds @copy by the entry's user data, so it comes first, and uses it until the end. */
struct slot {
	struct memtug_ioc_copy copy;
	void *tag;
};

struct uring_state {
	struct io_uring ring;
	struct slot slots[SLOTS];
	struct slot *idle[SLOTS]; /* a stack of SLOTS - busy */
	struct slot *queued[DEPTH]; /* not yet submitted, oldest first; null for a cancel */
	unsigned int queued_count;
};

static int uring_create(struct uring *uring)
{
	guard_stdio();
	struct uring_state *state = calloc(1, sizeof(*state));
	int err = state ? io_uring_queue_init(DEPTH, &state->ring, 0) : -ENOMEM;

	if (err) {
		free(state);
		return err;
	}
	io_uring_ring_dontfork(&state->ring);
	for (int i = 0; i < SLOTS; i++)
		state->idle[i] = &state->slots[i];
	uring->state = state;
	return 0;
}

int uring_room(struct uring *uring, const struct device *device)
{
	if (device->fd < 0)
		return device->fd;
	if (!device->can_queue)
		return -EOPNOTSUPP;
	if (!uring->state && !uring->error)
		uring->error = uring_create(uring);
	return uring->error ? uring->error : (int)(SLOTS - uring->busy);
}

static void uring_enqueue(struct uring_state *state, struct io_uring_sqe *entry, struct slot *slot)
{
	io_uring_sqe_set_data(entry, slot);
	state->queued[state->queued_count++] = slot;
}

bool uring_queue(struct uring *uring, const struct device *device,
		 const struct device_target *target, bool write, const struct memtug_piece *piece,
		 void *tag)
{
	struct uring_state *state = uring->state;
	struct slot *slot = state->idle[SLOTS - uring->busy - 1];
	struct io_uring_sqe *entry = io_uring_get_sqe(&state->ring);

	if (!entry)
		return false;
	uring->busy++;
	*slot = (struct slot){ command_copy(target, write, piece), tag };
	if (device->can_offload && piece->length >= uring->dma_threshold)
		slot->copy.flags |= MEMTUG_COPY_DMA;
	memset(entry, 0, sizeof(*entry));
	entry->opcode = IORING_OP_URING_CMD;
	entry->fd = device->fd;
	entry->cmd_op = MEMTUG_IOC_COPY;
	uring_enqueue(state, entry, slot);
	return true;
}

static void uring_complete(struct uring *uring, struct slot *slot, int status)
{
	if (!slot)
		return;
	uring->state->idle[SLOTS - uring->busy--] = slot;
	status = command_status(status);
	uring->done(slot->tag,
		    !status || status == -ESTALE || status == -EFAULT ? status : URING_REDO);
}

static void uring_submit(struct uring *uring)
{
	struct uring_state *state = uring->state;
	int taken = io_uring_submit(&state->ring);

	if (taken >= 0) {
		state->queued_count -= taken;
		memmove(state->queued, state->queued + taken,
			state->queued_count * sizeof(struct slot *));
		return;
	}
	/* The ring is never entered again, so the kernel will not see these entries. */
	uring->error = taken;
	for (unsigned int i = 0; i < state->queued_count; i++)
		uring_complete(uring, state->queued[i], -ECANCELED);
	state->queued_count = 0;
}

int uring_run(struct uring *uring)
{
	struct io_uring *ring = &uring->state->ring;
	unsigned int before = uring->busy;
	struct io_uring_cqe *completion;

	if (uring->state->queued_count)
		uring_submit(uring);
	/* Peeking at an empty queue could enter the kernel. */
	while (io_uring_cq_ready(ring) && !io_uring_peek_cqe(ring, &completion)) {
		struct slot *slot = io_uring_cqe_get_data(completion);
		int status = completion->res;

		io_uring_cqe_seen(ring, completion);
		uring_complete(uring, slot, status);
	}
	return (int)(before - uring->busy);
}

void uring_wait(struct uring *uring)
{
	struct pollfd ready = { .fd = uring->state->ring.ring_fd, .events = POLLIN };

	if (!uring_run(uring))
		poll(&ready, 1, WAIT_MS);
}

void uring_cancel(struct uring *uring)
{
	struct io_uring_sqe *entry;

	if (!uring->busy || uring->error)
		return;
	entry = io_uring_get_sqe(&uring->state->ring);
	if (!entry)
		return;
	io_uring_prep_cancel(entry, NULL, IORING_ASYNC_CANCEL_ANY | IORING_ASYNC_CANCEL_ALL);
	uring_enqueue(uring->state, entry, NULL);
}

void uring_destroy(struct uring *uring)
{
	if (uring->state)
		io_uring_queue_exit(&uring->state->ring);
	free(uring->state);
	uring->state = NULL;
}

#else /* Nothing is ever queued, so the ring is never busy. */

int uring_room(struct uring *uring, const struct device *device)
{
	return device->fd < 0 ? device->fd : -ENOPKG;
}

bool uring_queue(struct uring *uring, const struct device *device,
		 const struct device_target *target, bool write, const struct memtug_piece *piece,
		 void *tag)
{
	return false;
}

int uring_run(struct uring *uring)
{
	return 0;
}

void uring_wait(struct uring *uring)
{
}

void uring_cancel(struct uring *uring)
{
}

void uring_destroy(struct uring *uring)
{
}

#endif
