// SPDX-License-Identifier: GPL-2.0
/* Rings and doorbells, on plain memory. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "kselftest_harness.h"
#include "shm/doorbell.h"
#include "shm/ring.h"

#define CELLS RING_CELLS_MIN
#define KIND 7

FIXTURE(ring)
{
	char *memory;
	struct ring_writer writer;
	struct ring_reader reader;
};

FIXTURE_VARIANT(ring)
{
	uint32_t start;
};

FIXTURE_VARIANT_ADD(ring, from_zero){ 0 };
FIXTURE_VARIANT_ADD(ring, across_the_sign){ INT32_MAX - 40 };
FIXTURE_VARIANT_ADD(ring, across_the_wrap){ UINT32_MAX - 40 };

FIXTURE_SETUP(ring)
{
	self->memory = aligned_alloc(RING_CELL, CELLS * RING_CELL);
	ASSERT_NE(NULL, self->memory);
	memset(self->memory, 0, CELLS * RING_CELL);
	ring_writer_init(&self->writer, self->memory, CELLS, variant->start);
	self->reader = (struct ring_reader){ self->memory, CELLS - 1, variant->start };
}

FIXTURE_TEARDOWN(ring)
{
	free(self->memory);
}

static void *reserve(struct ring_writer *writer, uint32_t length)
{
	ring_wrap(writer, length);
	return ring_reserve(writer, length);
}

/* Like ring_peek(), but passes over pads. */
static int peek(struct ring_reader *reader, struct ring_record *record)
{
	int found;

	while ((found = ring_peek(reader, record)) > 0 && record->kind == RING_PAD)
		ring_consume(reader, record);
	return found;
}

/* Makes the start of each cell of a payload look like the header that is due there @laps later. */
static void forge_headers(const struct ring_writer *writer, char *room, uint32_t length, int laps)
{
	for (uint32_t cell = 1; cell * RING_CELL <= length; cell++) {
		uint64_t header = (uint64_t)KIND << 32 | (writer->head + cell + laps * CELLS);

		memcpy(room + cell * RING_CELL - RING_HEADER, &header, sizeof(header));
	}
}

TEST_F(ring, takes_one_short_record_a_cell)
{
	struct ring_record record;

	ASSERT_EQ(0, peek(&self->reader, &record));
	for (int i = 0; i < CELLS; i++) {
		ASSERT_NE(NULL, reserve(&self->writer, RING_CELL - RING_HEADER));
		ring_commit(&self->writer, KIND, i, RING_CELL - RING_HEADER);
	}
	EXPECT_EQ(NULL, reserve(&self->writer, 0));
	for (int i = 0; i < CELLS; i++) {
		ASSERT_EQ(1, peek(&self->reader, &record));
		EXPECT_EQ(i, record.id);
		ring_consume(&self->reader, &record);
	}
	EXPECT_EQ(0, peek(&self->reader, &record));
	EXPECT_EQ(NULL, reserve(&self->writer, 0));
	ring_credit(&self->writer, self->reader.tail);
	EXPECT_NE(NULL, reserve(&self->writer, 0));
}

TEST_F(ring, payloads_that_look_like_headers_are_never_read)
{
	unsigned int seed = 1;

	for (int i = 0; i < 100000; i++) {
		uint32_t reserved = rand_r(&seed) % (ring_max_length(&self->writer) + 1);
		uint32_t length = rand_r(&seed) % 2 ? reserved : rand_r(&seed) % (reserved + 1);
		struct ring_record record;
		char *room;

		ring_wrap(&self->writer, reserved);
		ASSERT_EQ(0, peek(&self->reader, &record));
		ring_credit(&self->writer, self->reader.tail);
		room = ring_reserve(&self->writer, reserved);
		ASSERT_NE(NULL, room);
		forge_headers(&self->writer, room, reserved, rand_r(&seed) % 4);
		/* One in eight is abandoned, and half of the rest are shorter than reserved. */
		if (rand_r(&seed) % 8) {
			ring_commit(&self->writer, KIND, 1, length);
			ASSERT_EQ(1, peek(&self->reader, &record));
			ASSERT_EQ(length, record.length);
			ASSERT_EQ((const void *)room, record.data);
			ring_consume(&self->reader, &record);
		}
		ASSERT_EQ(0, peek(&self->reader, &record));
	}
}

TEST_F(ring, a_record_that_runs_off_the_end_is_refused)
{
	struct ring_record record;

	ring_commit(&self->writer, KIND, 0, CELLS * RING_CELL);
	EXPECT_EQ(-1, ring_peek(&self->reader, &record));
}

#define SHORTEST 8

static uint64_t peek_at_cursor(const struct ring_reader *reader, uint8_t kind, uint8_t id)
{
	struct ring_cursor cursor = ring_cursor(reader, kind, id, SHORTEST);

	return ring_cursor_peek(&cursor);
}

TEST_F(ring, a_cursor_finds_only_its_own_kind_and_id)
{
	for (uint32_t n = 0; n < 5 * (RING_SHORT_MAX + 1); n++) {
		uint32_t length = n % (RING_SHORT_MAX + 1);

		ASSERT_FALSE(ring_ready(&self->reader));
		ASSERT_GT(peek_at_cursor(&self->reader, KIND, 1), RING_SHORT_MAX);
		ring_commit(&self->writer, KIND, 1, length);
		ASSERT_TRUE(ring_ready(&self->reader));
		ASSERT_GT(peek_at_cursor(&self->reader, KIND + 1, 1), RING_SHORT_MAX);
		ASSERT_GT(peek_at_cursor(&self->reader, KIND, 0), RING_SHORT_MAX);
		ASSERT_GT(peek_at_cursor(&self->reader, KIND, 2), RING_SHORT_MAX);
		ASSERT_EQ(length < SHORTEST ? RING_CELL : length - SHORTEST,
			  min_u64(peek_at_cursor(&self->reader, KIND, 1), RING_CELL));
		ring_consume(&self->reader, &(struct ring_record){ .cells = 1 });
	}
}

#define STREAM 200000

struct stream {
	struct ring_writer *writer;
	atomic_uint consumed;
};

static uint32_t stream_length(uint32_t n)
{
	return n * 2654435761u % (CELLS / 2 * RING_CELL - RING_HEADER + 1);
}

static void *write_stream(void *arg)
{
	struct stream *stream = arg;

	for (uint32_t n = 0; n < STREAM; n++) {
		void *room;

		while (!(room = reserve(stream->writer, stream_length(n)))) {
			sched_yield();
			ring_credit(stream->writer, stream->consumed);
		}
		memset(room, (uint8_t)n, stream_length(n));
		ring_commit(stream->writer, KIND, n, stream_length(n));
	}
	return NULL;
}

TEST_F_TIMEOUT(ring, a_stream_between_threads_survives_lazy_credit, 300)
{
	struct stream stream = { &self->writer, variant->start };
	char expected[CELLS * RING_CELL];
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, write_stream, &stream));
	for (uint32_t n = 0; n < STREAM;) {
		struct ring_record record;

		if (!ring_peek(&self->reader, &record)) {
			sched_yield();
			continue;
		}
		if (record.kind != RING_PAD) {
			memset(expected, (uint8_t)n, sizeof(expected));
			ASSERT_EQ(stream_length(n), record.length);
			ASSERT_EQ(0, memcmp(expected, record.data, record.length));
			n++;
		}
		ring_consume(&self->reader, &record);
		if (self->reader.tail - stream.consumed >= CELLS / 4)
			stream.consumed = self->reader.tail;
	}
	pthread_join(thread, NULL);
}

#define BITS 10000 /* more than the summary has bits for words */

static void count_ring(void *counts, uint32_t bit)
{
	((int *)counts)[bit]++;
}

TEST(a_doorbell_reports_each_bit_once)
{
	struct doorbell *bell = calloc(1, doorbell_size(BITS));
	static int counts[BITS];

	ASSERT_NE(NULL, bell);
	EXPECT_FALSE(doorbell_rung(bell));
	for (int bit = 0; bit < BITS; bit += 3) {
		doorbell_ring(bell, bit);
		doorbell_ring(bell, bit);
	}
	EXPECT_TRUE(doorbell_rung(bell));
	doorbell_drain(bell, BITS, count_ring, counts);
	EXPECT_FALSE(doorbell_rung(bell));
	doorbell_drain(bell, BITS, count_ring, counts);
	for (int bit = 0; bit < BITS; bit++)
		ASSERT_EQ(bit % 3 == 0, counts[bit]);
	free(bell);
}

TEST(a_scribbled_doorbell_reports_no_bit_out_of_range)
{
	struct doorbell *bell = malloc(doorbell_size(BITS));
	static int counts[BITS];

	ASSERT_NE(NULL, bell);
	memset(bell, 0xff, doorbell_size(BITS));
	doorbell_drain(bell, 70, count_ring, counts);
	for (int bit = 0; bit < BITS; bit++)
		ASSERT_EQ(bit < 70, counts[bit]);
	free(bell);
}

TEST_HARNESS_MAIN
