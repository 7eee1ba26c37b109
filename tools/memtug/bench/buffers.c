// SPDX-License-Identifier: BSD-2-Clause
/* Sets up the buffers of a test, and moves checked data through a region. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pattern.h"
#include "transport.h"

const char *const memory_names[MEMORY_KINDS] = { "malloc", "shared" };

static const char *const operation_names[] = { "a get", "a put", "an atomic" };

void window_open(struct window *window, struct rank *rank, enum memory memory, uint64_t size,
		 unsigned int buffers)
{
	uint64_t stride = size ? (size + PATTERN_LINE - 1) & -PATTERN_LINE : PATTERN_LINE;
	uint64_t length = stride * buffers;
	void *data = NULL;

	if (memory == MEMORY_SHARED)
		data = transport.allocate(rank, length);
	else if (posix_memalign(&data, sysconf(_SC_PAGESIZE), length))
		rank_fail(rank, STATUS_FAILED, "rank %u cannot allocate %" PRIu64 " bytes",
			  rank->id, length);
	memset(data, 0xff, length);
	*window = (struct window){ rank, memory, data, size, .stride = stride };
}

void window_close(struct window *window)
{
	window_withdraw(window);
	rank_barrier(window->rank, WAIT_SERVING);
	if (window->memory == MEMORY_SHARED)
		transport.release(window->rank, window->data);
	else
		free(window->data);
}

int window_expose(struct window *window)
{
	window->exposed = true;
	return transport.expose(window);
}

void window_withdraw(struct window *window)
{
	if (window->exposed)
		transport.withdraw(window);
	window->exposed = false;
}

static bool has_arrived(const struct window *window, enum operation operation)
{
	uint64_t number = window->transfers, word = 0;

	if (operation != FETCH_ADD)
		return window->rank->id != (operation == GET ? ORIGIN : OWNER) ||
		       pattern_holds(window->data, window->size, number);
	memcpy(&word, window->data, sizeof(word));
	return word == number + (window->rank->id == OWNER);
}

uint64_t window_transfer(struct window *window, enum operation operation, enum waiting owner)
{
	struct rank *rank = window->rank;
	uint64_t number = ++window->transfers, took = 0;

	if (operation == FETCH_ADD && rank->id == OWNER)
		memcpy(window->data, &number, sizeof(number));
	else if (rank->id == (operation == PUT ? ORIGIN : OWNER))
		pattern_write(window->data, window->size, number);
	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN) {
		uint64_t start = now_ns();

		transport.operate(window, operation);
		took = now_ns() - start;
	}
	rank_barrier(rank, owner);
	if (!has_arrived(window, operation))
		rank_fail(rank, STATUS_FAILED, "%s of %" PRIu64 " bytes delivered wrong data",
			  operation_names[operation], window->size);
	rank_barrier(rank, WAIT_IDLE);
	return took;
}
