// SPDX-License-Identifier: BSD-2-Clause
/* An endpoint's counters, on the side that writes them. */
#include <sys/mman.h>

#include "os/error.h"
#include "os/fd.h"
#include "shm/tally.h"

static struct tally_head *head_of(const struct tally *tally)
{
	return (struct tally_head *)tally->segment.base;
}

/* A forked child that kept the descriptor would be shown with its parent's traffic. */
static int create_private(struct segment *segment, uint64_t size)
{
	int err;

	fd_private_begin();
	err = segment_create(segment, TALLY_NAME, size, 0);
	if (fd_private_end(err ? -1 : segment->id.fd) >= 0 || err)
		return err;
	segment->id.fd = -1;
	return fail(-ENOMEM, "no memory for the endpoint's counters");
}

int tally_create(struct tally *tally, uint64_t endpoint, uint32_t peers)
{
	uint64_t size = sizeof(struct tally_head);
	struct tally_head *head;
	int err;

	err = slots_init(&tally->rows, &tally->segment, &size, sizeof(struct tally_row), peers + 1);
	if (!err)
		err = create_private(&tally->segment, size);
	if (!err)
		err = slots_get(&tally->rows);
	if (err)
		return err;
	head = head_of(tally);
	head->row_size = sizeof(struct tally_row);
	head->endpoint = endpoint;
	atomic_store_explicit(&head->rows, 1, memory_order_relaxed);
	atomic_store_explicit(&head->version, TALLY_VERSION, memory_order_release);
	return 0;
}

void tally_destroy(struct tally *tally)
{
	if (tally->segment.base) {
		munmap(tally->segment.base, tally->segment.size);
		fd_close(&tally->segment.id.fd);
	}
	slots_destroy(&tally->rows);
}

struct tally_row *tally_take(struct tally *tally, uint64_t peer)
{
	int slot = peer ? slots_get(&tally->rows) : -1;
	struct tally_row *row = slots_address(&tally->rows, slot < 0 ? 0 : slot);

	if (slot < 0)
		return row;
	/* All of it is written, since a monitor reads no page that has yet to be. */
	*row = (struct tally_row){ .peer = peer };
	atomic_store_explicit(&head_of(tally)->rows, tally->rows.made, memory_order_release);
	return row;
}

void tally_drop(struct tally *tally, struct tally_row *row)
{
	struct tally_row *rest = slots_address(&tally->rows, 0);
	struct tally_head *head = head_of(tally);

	if (row == rest)
		return;
	atomic_fetch_add(&head->sequence, 1);
	atomic_thread_fence(memory_order_release);
	for (int way = 0; way < TALLY_WAYS; way++) {
		rest->bytes[way][TALLY_IN] += row->bytes[way][TALLY_IN];
		rest->bytes[way][TALLY_OUT] += row->bytes[way][TALLY_OUT];
	}
	*row = (struct tally_row){ 0 };
	atomic_fetch_add(&head->sequence, 1);
	slots_put(&tally->rows, row - rest);
}
