// SPDX-License-Identifier: GPL-2.0
/* Windows over unusual memory, what windows cost, and a target that makes no MPI call. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "window.h"

#define SPARSE_SIZE ((size_t)256 * MIB)

static char *map(size_t size, int flags, int fd)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static MPI_Win expose(void *memory, size_t size)
{
	MPI_Win window;

	MPI_Win_create(memory, (MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window);
	return window;
}

/* Each rank's long at @at holds its rank. The rounds are enough for the target to take part. */
static void read_ranks(MPI_Win window, size_t at)
{
	MPI_Win_fence(0, window);
	for (int round = 0; round < 50; round++) {
		long got = -1, fetched = -1;

		MPI_Get(&got, 1, MPI_LONG, right, (MPI_Aint)at, 1, MPI_LONG, window);
		MPI_Fetch_and_op(&got, &fetched, MPI_LONG, right, (MPI_Aint)at, MPI_NO_OP, window);
		MPI_Win_fence(0, window);
		CHECK(got == right && fetched == right);
	}
}

static void exchange(MPI_Win window, char *memory, size_t at)
{
	long *cell = (long *)(memory + at), mine = rank;

	*cell = rank;
	read_ranks(window, at);
	MPI_Put(&mine, 1, MPI_LONG, right, (MPI_Aint)at, 1, MPI_LONG, window);
	MPI_Win_fence(0, window);
	MPI_Accumulate(&mine, 1, MPI_LONG, right, (MPI_Aint)at, 1, MPI_LONG, MPI_SUM, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	CHECK(*cell == 2L * left);
}

static void exchange_once(void *memory, size_t size, size_t at)
{
	MPI_Win window = expose(memory, size);

	exchange(window, memory, at);
	MPI_Win_free(&window);
}

static size_t resident_pages(char *memory)
{
	size_t page = getpagesize(), lead = (uintptr_t)memory % page, count = 0;
	unsigned char *resident = allocate(SPARSE_SIZE / page);

	CHECK(!mincore(memory - lead, SPARSE_SIZE, resident));
	for (size_t i = 0; i < SPARSE_SIZE / page; i++)
		count += resident[i] & 1;
	free(resident);
	return count;
}

static void stay_sparse(void)
{
	char *memory = map(SPARSE_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	size_t most = SPARSE_SIZE / 8 / getpagesize();
	MPI_Win window;

	exchange_once(memory, SPARSE_SIZE, SPARSE_SIZE / 2);
	CHECK(resident_pages(memory) < most);
	munmap(memory, SPARSE_SIZE);
	/* A container's /dev/shm may be small. */
	MPI_Win_allocate(rank ? 8 : (MPI_Aint)SPARSE_SIZE / 8, 1, MPI_INFO_NULL, WORLD, &memory,
			 &window);
	exchange(window, memory, 0);
	if (!rank) {
		unsigned char resident;

		CHECK(!mincore(memory + SPARSE_SIZE / 16, 1, &resident) && !(resident & 1));
	}
	MPI_Win_free(&window);
}

/* Its pages are read-only, missing, and writable. */
static void use_mixed_pages(void)
{
	size_t page = getpagesize();
	char *memory = map(3 * page, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	MPI_Win window;

	*(long *)memory = rank;
	CHECK(!mprotect(memory, page, PROT_READ) && !munmap(memory + page, page));
	window = expose(memory, 3 * page);
	read_ranks(window, 0);
	exchange(window, memory, 2 * page);
	MPI_Win_free(&window);
	munmap(memory, page);
	munmap(memory + 2 * page, page);
}

static void use_file(void)
{
	FILE *file = tmpfile();
	char *memory;
	long stored;

	CHECK(file && !ftruncate(fileno(file), MIB));
	memory = map(MIB, MAP_SHARED, fileno(file));
	exchange_once(memory, MIB, MIB / 2);
	CHECK(pread(fileno(file), &stored, sizeof(stored), MIB / 2) > 0 && stored == 2L * left);
	munmap(memory, MIB);
	fclose(file);
}

static void overlap(struct window window)
{
	exchange_once(window.memory + 8, 16, 8);
	exchange(window.handle, window.memory, 16);
}

static void use_empty_parts(void)
{
	long cell = 0, one = 1;
	MPI_Win window = expose(rank ? NULL : &cell, rank ? 0 : sizeof(cell));

	MPI_Win_fence(0, window);
	MPI_Put(NULL, 0, MPI_LONG, right, 0, 0, MPI_LONG, window);
	MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	CHECK(cell == (rank ? 0 : ranks));
}

void check_window_memory(void)
{
	static long in_data;
	long on_stack;

	exchange_once(&in_data, sizeof(in_data), 0);
	exchange_once(&on_stack, sizeof(on_stack), 0);
	stay_sparse();
	use_mixed_pages();
	use_file();
	on_each_flavor(32, 1, overlap);
	use_empty_parts();
}

/* Mappings and descriptors. */
static int count_resources(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	int count = 0;

	CHECK(maps);
	for (int c; (c = getc(maps)) != EOF;)
		count += c == '\n';
	fclose(maps);
	return count + count_descriptors();
}

static void hold_many(int count)
{
	MPI_Win *windows = allocate(count * sizeof(MPI_Win));
	int *cells = allocate(count * sizeof(*cells));

	for (int i = 0; i < count; i++)
		windows[i] = expose(&cells[i], sizeof(*cells));
	for (int i = 0; i < count; i++) {
		MPI_Win_lock(MPI_LOCK_SHARED, right, 0, windows[i]);
		MPI_Accumulate(&i, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, windows[i]);
		MPI_Win_unlock(right, windows[i]);
	}
	for (int i = 0; i < count; i++) {
		MPI_Win_free(&windows[i]);
		CHECK(cells[i] == i);
	}
	free(windows);
	free(cells);
}

/* Caches may keep a few dozen mappings, but not one for each window. */
void check_window_resources(void)
{
	int before;

	hold_many(100);
	before = count_resources();
	hold_many(scaled(1200, 100));
	for (int round = 0; round < 100; round++)
		hold_many(1);
	CHECK(count_resources() < before + 64);
}

/* Rank 1 makes no MPI call until rank 0 has finished with its window. It gives up after a minute. */
static void work_on_busy_target(struct window window)
{
	long *cells = (long *)window.memory, value = 7, old;

	for (int waits = 0; rank == 1 && !__atomic_load_n(&cells[2], __ATOMIC_ACQUIRE); waits++) {
		CHECK(waits < 60000);
		usleep(1000);
	}
	CHECK(rank != 1 || (cells[0] == 7 && cells[1] == 1));
	if (rank)
		return;
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window.handle);
	MPI_Put(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window.handle);
	for (int i = 0; i < 1000; i++)
		MPI_Accumulate(&value, 1, MPI_LONG, 1, 1, 1, MPI_LONG, MPI_SUM, window.handle);
	MPI_Compare_and_swap(&(long){ 1 }, &(long){ 7000 }, &old, MPI_LONG, 1, 1, window.handle);
	MPI_Win_flush(1, window.handle);
	MPI_Get(&value, 1, MPI_LONG, 1, 1, 1, MPI_LONG, window.handle);
	MPI_Win_flush(1, window.handle);
	CHECK(old == 7000 && value == 1);
	MPI_Put(&value, 1, MPI_LONG, 1, 2, 1, MPI_LONG, window.handle);
	MPI_Win_unlock(1, window.handle);
}

void check_busy_target(void)
{
	on_each_flavor(3 * sizeof(long), sizeof(long), work_on_busy_target);
}
