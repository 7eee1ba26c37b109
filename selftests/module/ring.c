// SPDX-License-Identifier: GPL-2.0
/* One thread's io_uring. The submission array maps each slot to the entry of the same number. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "env.h"
#include "ring.h"

static unsigned int *word_at(const struct ring *ring, size_t offset)
{
	return (unsigned int *)(ring->queues + offset);
}

static char *map_part(const struct ring *ring, size_t size, off_t part)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, part);

	if (mem == MAP_FAILED)
		die("cannot map a ring");
	return mem;
}

int ring_open(struct ring *ring, unsigned int flags)
{
	*ring = (struct ring){ .params.flags = flags };
	ring->fd = (int)syscall(SYS_io_uring_setup, RING_ENTRIES, &ring->params);
	if (ring->fd < 0)
		return -errno;
	ring->entry_size = sizeof(struct io_uring_sqe) * (flags & IORING_SETUP_SQE128 ? 2 : 1);
	ring->entries = map_part(ring, RING_ENTRIES * ring->entry_size, IORING_OFF_SQES);
	ring->queues_size = ring->params.sq_off.array + RING_ENTRIES * sizeof(unsigned int);
	ring->queues = map_part(ring, ring->queues_size, IORING_OFF_SQ_RING);
	for (unsigned int i = 0; i < RING_ENTRIES; i++)
		word_at(ring, ring->params.sq_off.array)[i] = i;
	return 0;
}

void ring_close(struct ring *ring)
{
	munmap(ring->entries, RING_ENTRIES * ring->entry_size);
	munmap(ring->queues, ring->queues_size);
	close(ring->fd);
}

bool rings_work(const struct memtug_ioc_info *info)
{
	struct ring ring;

	if (!(info->features & MEMTUG_FEATURE_URING) || ring_open(&ring, 0))
		return false;
	ring_close(&ring);
	return true;
}

struct io_uring_sqe *ring_queue(struct ring *ring)
{
	char *entry = ring->entries + ring->tail++ % RING_ENTRIES * ring->entry_size;

	return memset(entry, 0, ring->entry_size);
}

struct io_uring_sqe *ring_queue_copy(struct ring *ring, int device, struct memtug_ioc_copy *copy)
{
	struct io_uring_sqe *entry = ring_queue(ring);

	entry->opcode = IORING_OP_URING_CMD;
	entry->fd = device;
	entry->cmd_op = MEMTUG_IOC_COPY;
	entry->user_data = to_u64(copy);
	return entry;
}

int ring_submit(struct ring *ring, unsigned int completions)
{
	unsigned int head = __atomic_load_n(word_at(ring, ring->params.sq_off.head),
					    __ATOMIC_ACQUIRE);
	long ret;

	__atomic_store_n(word_at(ring, ring->params.sq_off.tail), ring->tail, __ATOMIC_RELEASE);
	ret = syscall(SYS_io_uring_enter, ring->fd, ring->tail - head, completions,
		      IORING_ENTER_SQ_WAKEUP | (completions ? IORING_ENTER_GETEVENTS : 0), NULL, 0);
	if (ret < 0 && errno != EINTR)
		die("io_uring_enter");
	return (int)ret;
}

bool ring_peek(struct ring *ring, struct io_uring_cqe *completion)
{
	const struct io_uring_cqe *all = (void *)(ring->queues + ring->params.cq_off.cqes);
	unsigned int *head = word_at(ring, ring->params.cq_off.head);

	if (*head == __atomic_load_n(word_at(ring, ring->params.cq_off.tail), __ATOMIC_ACQUIRE))
		return false;
	*completion = all[*head % ring->params.cq_entries];
	__atomic_store_n(head, *head + 1, __ATOMIC_RELEASE);
	return true;
}

int ring_wait(struct ring *ring)
{
	struct io_uring_cqe completion;

	do
		ring_submit(ring, 1);
	while (!ring_peek(ring, &completion));
	return completion.res;
}

int ring_copy(struct ring *ring, int device, struct memtug_ioc_copy *copy)
{
	ring_queue_copy(ring, device, copy);
	return ring_wait(ring);
}
