// SPDX-License-Identifier: GPL-2.0
/* Every operation has a new buffer, so addresses come back with other pages behind them. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "rank.h"

#define GUARD 16
#define GUARD_NAME 0x6775617264

static struct quarantined {
	struct buffer buffer;
	const char *what;
} quarantine[16];

static void *take_block(struct buffer *buffer)
{
	uint64_t throw = random_below(buffer->length < 4 * KIB ? 64 : 4);
	void *block;

	buffer->source = throw <= FROM_ALLOCATOR ? throw : FROM_MALLOC;
	if (buffer->source == FROM_MALLOC)
		return malloc(buffer->block_length);
	if (buffer->source == FROM_MMAP)
		return map_pages(buffer->block_length, PROT_READ | PROT_WRITE);
	MUST(memtug_memory_alloc(self.endpoint, buffer->block_length, NULL, &block));
	return block;
}

void buffer_make(struct buffer *buffer, uint64_t length, unsigned int alignment)
{
	uint64_t lead = GUARD + (one_in(2) ? random_below(64) / alignment * alignment : 0);

	buffer->length = length;
	buffer->block_length = lead + length + GUARD;
	buffer->block = take_block(buffer);
	CHECK(buffer->block);
	buffer->data = buffer->block + lead;
	pattern_fill(buffer->data - GUARD, GUARD_NAME, 0, GUARD);
	pattern_fill(buffer->data + length, GUARD_NAME, 0, GUARD);
}

void buffer_make_filled(struct buffer *buffer, uint64_t length, uint64_t name)
{
	buffer_make(buffer, length, 1);
	pattern_fill(buffer->data, name, 0, length);
}

void buffer_free(struct buffer *buffer)
{
	char *data = buffer->data;

	buffer->data = NULL;
	/* Allocator memory goes with the endpoint. */
	if (!data || (buffer->source == FROM_ALLOCATOR && !self.endpoint))
		return;
	if (pattern_compare(data - GUARD, GUARD_NAME, 0, GUARD) < GUARD ||
	    pattern_compare(data + buffer->length, GUARD_NAME, 0, GUARD) < GUARD)
		FAULT("wrong byte: next to a buffer of %ju bytes", buffer->length);
	explicit_bzero(data, buffer->length);
	if (buffer->source == FROM_MALLOC)
		free(buffer->block);
	else if (buffer->source == FROM_MMAP)
		SYS(munmap(buffer->block, buffer->block_length));
	else
		MUST(memtug_memory_free(self.endpoint, buffer->block));
}

static void quarantine_release(struct quarantined *entry)
{
	struct buffer *buffer = &entry->buffer;

	if (buffer->data &&
	    pattern_compare(buffer->data, GUARD_NAME, 0, buffer->length) < buffer->length)
		FAULT("wrong byte: something has written to %s", entry->what);
	buffer_free(buffer);
}

void buffer_quarantine(struct buffer *buffer, const char *what)
{
	struct quarantined *entry = &quarantine[random_below(COUNT_OF(quarantine))];

	pattern_fill(buffer->data, GUARD_NAME, 0, buffer->length);
	quarantine_release(entry);
	*entry = (struct quarantined){ *buffer, what };
	buffer->data = NULL;
	stat_add(STAT_QUARANTINES, 1);
}

void quarantine_clear(void)
{
	for (size_t i = 0; i < COUNT_OF(quarantine); i++)
		quarantine_release(&quarantine[i]);
}

size_t buffer_split(const struct buffer *buffer, struct iovec parts[PARTS_MAX])
{
	size_t count = 1 + random_below(PARTS_MAX);
	uint64_t at = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t left = buffer->length - at;

		parts[i].iov_base = buffer->data + at;
		parts[i].iov_len = i == count - 1 ? left : random_below(left + 1);
		at += parts[i].iov_len;
	}
	return count;
}
