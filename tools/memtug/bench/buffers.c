// SPDX-License-Identifier: BSD-2-Clause
/* Sets up the buffers of a test, and moves checked data through a region. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pattern.h"
#include "transport.h"

const char *const memory_names[MEMORY_KINDS] = { "malloc", "shared" };

static const char *const operation_names[] = { "a get", "a put", "an atomic" };

void buffers_alloc(struct buffers *buffers, struct rank *rank, enum memory memory, uint64_t size,
		   unsigned int buffer_count)
{
	uint64_t stride = size ? (size + PATTERN_LINE - 1) & -PATTERN_LINE : PATTERN_LINE;
	uint64_t length = stride * buffer_count;
	void *data = NULL;

	if (memory == MEMORY_SHARED)
		data = transport.allocate(rank, length);
	else if (posix_memalign(&data, sysconf(_SC_PAGESIZE), length))
		rank_fail(rank, STATUS_FAILED, "rank %u cannot allocate %" PRIu64 " bytes",
			  rank->id, length);
	memset(data, 0xff, length);
	*buffers = (struct buffers){ rank, memory, data, size, .stride = stride };
}

void buffers_free(struct buffers *buffers)
{
	buffers_deregister(buffers);
	rank_barrier(buffers->rank, WAIT_PROGRESS);
	if (buffers->memory == MEMORY_SHARED)
		transport.release(buffers->rank, buffers->data);
	else
		free(buffers->data);
}

int buffers_register(struct buffers *buffers)
{
	buffers->registered = true;
	return transport.register_region(buffers);
}

void buffers_deregister(struct buffers *buffers)
{
	if (buffers->registered)
		transport.deregister_region(buffers);
	buffers->registered = false;
}

static bool has_arrived(const struct buffers *buffers, enum operation operation)
{
	uint64_t number = buffers->transfers, word = 0;

	if (operation != FETCH_ADD)
		return buffers->rank->id != (operation == GET ? ORIGIN : OWNER) ||
		       pattern_holds(buffers->data, buffers->size, number);
	memcpy(&word, buffers->data, sizeof(word));
	return word == number + (buffers->rank->id == OWNER);
}

uint64_t buffers_transfer(struct buffers *buffers, enum operation operation, enum waiting owner)
{
	struct rank *rank = buffers->rank;
	uint64_t number = ++buffers->transfers, took = 0;

	if (operation == FETCH_ADD && rank->id == OWNER)
		memcpy(buffers->data, &number, sizeof(number));
	else if (rank->id == (operation == PUT ? ORIGIN : OWNER))
		pattern_write(buffers->data, buffers->size, number);
	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN) {
		uint64_t start = now_ns();

		transport.operate(buffers, operation);
		took = now_ns() - start;
	}
	rank_barrier(rank, owner);
	if (!has_arrived(buffers, operation))
		rank_fail(rank, STATUS_FAILED, "%s of %" PRIu64 " bytes delivered wrong data",
			  operation_names[operation], buffers->size);
	rank_barrier(rank, WAIT_IDLE);
	return took;
}
