// SPDX-License-Identifier: BSD-2-Clause
/* Allocates the buffers of a test as a program would, and writes and checks their data. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "transport.h"

const char *const memory_names[MEMORY_KINDS] = { "malloc", "shared" };

static unsigned char *plain_malloc(const struct rank *rank, uint64_t length)
{
	unsigned char *memory = malloc(length);

	if (!memory)
		rank_fail(rank, STATUS_FAILED, "rank %u cannot allocate %" PRIu64 " bytes",
			  rank->id, length);
	return memory;
}

void buffers_alloc(struct buffers *buffers)
{
	uint64_t length = MAX(buffers->blocks.count * buffers->blocks.stride, 1);
	struct rank *rank = buffers->rank;
	unsigned char **start = buffers->start;
	bool two = !buffers->is_region;

	if (buffers->has_offsets)
		length += sysconf(_SC_PAGESIZE) + OFFSET_MAX;
	if (buffers->memory == MEMORY_SHARED) {
		length = roundup(length, 64);
		start[0] = rank->transport->allocate(rank, length << two);
		start[1] = start[0] + length * two;
	} else {
		start[0] = plain_malloc(rank, length);
		start[1] = two ? plain_malloc(rank, length) : start[0];
	}
	buffers->length = length;
	buffers->out = memset(start[0], 0xff, length);
	buffers->in = memset(start[1], 0xff, length);
}

void buffers_free(struct buffers *buffers)
{
	if (buffers->memory == MEMORY_SHARED) {
		buffers->rank->transport->release(buffers->rank, buffers->start[0]);
		return;
	}
	if (!buffers->is_region)
		free(buffers->start[1]);
	free(buffers->start[0]);
}

static uint64_t to_next_page(const unsigned char *address)
{
	return -(uintptr_t)address % sysconf(_SC_PAGESIZE);
}

void buffers_move_to(struct buffers *buffers, struct offsets offsets)
{
	uint64_t skip = to_next_page(buffers->start[0]);

	buffers->out = buffers->start[0] + skip + offsets.out;
	buffers->in = buffers->start[1] + to_next_page(buffers->start[1]) + offsets.in;
	rank_broadcast(buffers->rank, OWNER, &skip, sizeof(skip));
	buffers->remote_out = skip + offsets.out;
	buffers->remote_in = skip + offsets.in;
}

_Noreturn void buffers_fail(const struct buffers *buffers)
{
	rank_fail(buffers->rank, STATUS_FAILED, "%s delivered wrong data, at %" PRIu64 " bytes",
		  buffers->rank->transport->name, buffers->blocks.size);
}

/* These work on a copy, which the compiler can keep in registers while they store to the data. */
void write_blocks(const struct buffers *buffers, uint64_t first)
{
	struct blocks blocks = buffers->blocks;
	unsigned char *data = buffers->out;

	for (uint64_t i = buffers->bare ? 0 : blocks.count; i--; data += blocks.stride)
		pattern_write(data, blocks.size, first++);
}

void check_blocks(const struct buffers *buffers, uint64_t first)
{
	struct blocks blocks = buffers->blocks;
	const unsigned char *data = buffers->in;

	for (uint64_t i = buffers->bare ? 0 : blocks.count; i--; data += blocks.stride)
		if (!pattern_holds(data, blocks.size, first++))
			buffers_fail(buffers);
}
