// SPDX-License-Identifier: GPL-2.0
/* Every copy kernel that this CPU runs, at every length and pair of offsets near the edges. */
#include <sys/mman.h>
#include <unistd.h>

#include "mem/copy_kernels.h"
#include "kselftest_harness.h"

/* The logic of the widest kernels, in whatever instructions the compiler has by default. */
#define VECTOR_BYTES 64
#define VECTOR_TARGET
#include "mem/copy_vector.h"

#define ROOM (64 << 10) /* whole pages, of any size */
#define MARGIN (2 * CACHE_LINE)
#define UNTOUCHED 0xff

typedef void copy_fn(void *to, const void *from, size_t length);

static vector_inline void stream_vector(char *to, const bytes_v *vector)
{
	if ((uintptr_t)to % VECTOR_BYTES)
		abort();
	*(unaligned_v *)to = *vector;
}

static vector_inline void stream_fence(void)
{
}

static void copy_bytes_called(void *to, const void *from, size_t length)
{
	copy_bytes(to, from, length);
}

/* Each of the two has a guard page on either side. */
FIXTURE(copy)
{
	char *to, *from;
	char untouched[MARGIN];
	copy_fn *copies[2];
	size_t shortest;
};

FIXTURE_VARIANT(copy)
{
	const char *name;
	copy_fn *cached, *streaming; /* null for those of the kernels of that name */
};

FIXTURE_VARIANT_ADD(copy, chosen){ "chosen", copy_bytes_called, copy_streaming };
FIXTURE_VARIANT_ADD(copy, to_peer){ "to_peer", copy_long_to_peer, NULL };
FIXTURE_VARIANT_ADD(copy, wide){ "wide", copy_vectors_cached, copy_vectors_streaming };
#if defined(__x86_64__)
FIXTURE_VARIANT_ADD(copy, rep_movsb){ "rep_movsb", copy_rep_movsb, NULL };
FIXTURE_VARIANT_ADD(copy, sse2){ .name = "sse2" };
FIXTURE_VARIANT_ADD(copy, avx2){ .name = "avx2" };
FIXTURE_VARIANT_ADD(copy, avx512){ .name = "avx512" };
#elif defined(__aarch64__)
FIXTURE_VARIANT_ADD(copy, neon){ .name = "neon" };
#endif

static char *map_guarded(size_t size)
{
	char *start = mmap(NULL, size + 2 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED || mprotect(start + ROOM, size, PROT_READ | PROT_WRITE))
		return NULL;
	return start + ROOM;
}

static void unmap_guarded(char *start, size_t size)
{
	munmap(start - ROOM, size + 2 * ROOM);
}

FIXTURE_SETUP(copy)
{
	self->copies[0] = variant->cached;
	self->copies[1] = variant->streaming;
	self->shortest = variant->cached == copy_bytes_called ? 0 : COPY_SHORT_MAX + 1;
	for (const struct copy_kernels *const *each = copy_kernels_all; *each; each++) {
		if (!strcmp((*each)->name, variant->name) && (*each)->usable()) {
			self->copies[0] = (*each)->cached;
			self->copies[1] = (*each)->streaming;
		}
	}
	if (!self->copies[0])
		SKIP(return, "this CPU cannot run %s", variant->name);
	self->to = map_guarded(ROOM);
	self->from = map_guarded(ROOM);
	ASSERT_TRUE(self->to && self->from);
	memset(self->to, UNTOUCHED, ROOM);
	memset(self->untouched, UNTOUCHED, MARGIN);
	for (size_t i = 0; i < ROOM; i++)
		self->from[i] = (char)(i % 251);
	ASSERT_EQ(0, mprotect(self->from, ROOM, PROT_READ));
}

FIXTURE_TEARDOWN(copy)
{
	if (!self->to)
		return;
	unmap_guarded(self->to, ROOM);
	unmap_guarded(self->from, ROOM);
}

static bool copies_exactly(FIXTURE_DATA(copy) *self, size_t to, size_t from, size_t length)
{
	size_t before = min_u64(to, MARGIN), after = min_u64(ROOM - to - length, MARGIN);
	char *target = self->to + to;

	for (size_t i = 0; i < ARRAY_SIZE(self->copies) && self->copies[i]; i++) {
		self->copies[i](target, self->from + from, length);
		if (memcmp(target, self->from + from, length) ||
		    memcmp(target - before, self->untouched, before) ||
		    memcmp(target + length, self->untouched, after))
			return false;
		memset(target, UNTOUCHED, length);
	}
	return true;
}

/* Once at these distances from the guard pages below, and once from those above. */
static void check_copy(struct __test_metadata *_metadata, FIXTURE_DATA(copy) *self, size_t to,
		       size_t from, size_t length)
{
	ASSERT_TRUE(copies_exactly(self, to, from, length) &&
		    copies_exactly(self, ROOM - length - to, ROOM - length - from, length))
	TH_LOG("%zu bytes, to offset %zu from offset %zu", length, to, from);
}

static void check_every_offset(struct __test_metadata *_metadata, FIXTURE_DATA(copy) *self,
			       size_t length)
{
	for (size_t offset = 0; offset < CACHE_LINE; offset++) {
		check_copy(_metadata, self, offset, 0, length);
		check_copy(_metadata, self, 0, offset, length);
	}
}

TEST_F(copy, every_short_length)
{
	for (size_t length = self->shortest; length <= 5 * CACHE_LINE; length++)
		check_every_offset(_metadata, self, length);
}

TEST_F(copy, lengths_where_the_loops_change)
{
	for (size_t lines = 5; lines < 2 * PREFETCH_LINES + 4; lines++)
		check_every_offset(_metadata, self, lines * CACHE_LINE + lines % 3 - 1);
}

TEST_F(copy, every_pair_of_offsets)
{
	static const size_t lengths[] = { 65, 129, 256, 513, 703 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		for (size_t to = 0; to < CACHE_LINE; to++)
			for (size_t from = 0; from < CACHE_LINE; from++)
				check_copy(_metadata, self, to, from, lengths[i]);
}

TEST_F(copy, every_distance_within_a_page)
{
	for (size_t distance = 0; distance <= ALIAS_PERIOD; distance += distance < 64 ? 1 : 31)
		check_copy(_metadata, self, distance, 0, 3 * ALIAS_PERIOD + distance % 67);
}

TEST(longer_than_any_cache)
{
	size_t size = (32 << 20) + ROOM, length = size - 9;
	char *to = map_guarded(size), *from = map_guarded(size);

	ASSERT_TRUE(to && from);
	for (size_t i = 0; i < size; i += 1021)
		from[i] = (char)(i | 1);
	copy_bytes(to + 9, from, length);
	EXPECT_EQ(0, memcmp(to + 9, from, length));
	EXPECT_EQ(0, to[8]);
	unmap_guarded(to, size);
	unmap_guarded(from, size);
}

TEST_HARNESS_MAIN
