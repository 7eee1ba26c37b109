// SPDX-License-Identifier: GPL-2.0
/* One-sided operations. MPI_Win_create() keeps Open MPI from using shared memory of its own. */
#include "window.h"

static void *open_window(size_t size, MPI_Win *window)
{
	void *memory = allocate(size);

	MPI_Win_create(memory, (MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, window);
	return memory;
}

static void close_window(MPI_Win *window, void *memory)
{
	MPI_Win_free(window);
	free(memory);
}

/* Each length has a new window, so keys and addresses come round again for other memory. */
static void put_and_get(int length)
{
	enum {
		OFFSET = 5
	};
	char *local = allocate(length + GUARD), *memory;
	MPI_Win window;

	memory = open_window(OFFSET + length + GUARD, &window);
	erase(memory + OFFSET, length);
	fill(local, length, length + rank);
	MPI_Win_fence(0, window);
	MPI_Put(local, length, MPI_BYTE, right, OFFSET, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	CHECK(!memory[OFFSET - 1] && holds(memory + OFFSET, length, length + left));

	fill(memory + OFFSET, length, ~length - rank);
	MPI_Win_fence(0, window);
	MPI_Get(local, length, MPI_BYTE, right, OFFSET, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	CHECK(holds(local, length, ~length - right));
	close_window(&window, memory);
	free(local);
}

void check_windows(void)
{
	for (int length = 1; length <= scaled(10 * MIB, MIB); length = 9 * length + 1)
		put_and_get(length);
}

struct tally {
	int64_t wide;
	int64_t swapped;
	int64_t sums[4];
	int32_t narrow;
};

#define AT(member) ((MPI_Aint)offsetof(struct tally, member))

static void add_by_swapping(MPI_Win window)
{
	int64_t expected, seen = 0, more;

	do {
		expected = seen;
		more = expected + 1;
		MPI_Compare_and_swap(&more, &expected, &seen, MPI_INT64_T, 0, AT(swapped), window);
		MPI_Win_flush(0, window);
	} while (seen != expected);
}

/* All ranks count at rank 0. If no two fetched the same value, the tickets add up. */
static void count_together(const char *intrinsic)
{
	const int64_t one = 1, terms[4] = { 1, 2, 3, 4 };
	int64_t rounds = scaled(50, 5), total = rounds * ranks, tickets = 0, wide;
	struct tally *tally = allocate(sizeof(*tally));
	int32_t narrow;
	MPI_Info info;
	MPI_Win window;

	MPI_Info_create(&info);
	MPI_Info_set(info, "acc_single_intrinsic", intrinsic);
	MPI_Win_create(tally, sizeof(*tally), 1, info, WORLD, &window);
	MPI_Info_free(&info);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < rounds; i++) {
		MPI_Fetch_and_op(&one, &wide, MPI_INT64_T, 0, AT(wide), MPI_SUM, window);
		MPI_Fetch_and_op(&(int32_t){ 1 }, &narrow, MPI_INT32_T, 0, AT(narrow), MPI_SUM,
				 window);
		MPI_Accumulate(terms, 4, MPI_INT64_T, 0, AT(sums), 4, MPI_INT64_T, MPI_SUM, window);
		MPI_Win_flush(0, window);
		tickets += wide + narrow;
		/* Open MPI 4.1.4 crashes in a swap on the caller's own window, on any transport. */
		if (rank)
			add_by_swapping(window);
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT64_T, MPI_SUM, WORLD);
	MPI_Win_free(&window);
	CHECK(tickets == total * (total - 1));
	CHECK(rank || (tally->wide == total && tally->narrow == total));
	CHECK(rank || tally->swapped == total - rounds);
	for (int i = 0; i < 4; i++)
		CHECK(rank || tally->sums[i] == total * terms[i]);
	free(tally);
}

/* Open MPI either takes a lock by atomics, or uses the atomics for the data itself. */
void check_atomics(void)
{
	count_together("false");
	count_together("true");
}

static void increment_under_lock(MPI_Win window, int target)
{
	int value;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
	MPI_Get(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window);
	MPI_Win_flush(target, window);
	value++;
	MPI_Put(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window);
	MPI_Win_unlock(target, window);
}

/* At first rank 0 has to serve its window from within a blocking send, which polls another queue. */
void check_passive(void)
{
	int rounds = scaled(20, 3), *value;
	char *message = allocate(MIB);
	MPI_Win window;

	value = open_window(sizeof(*value), &window);
	if (!rank)
		MPI_Ssend(message, MIB, MPI_BYTE, 1, 0, WORLD);
	if (rank == 1) {
		MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
		increment_under_lock(window, 0);
		MPI_Recv(message, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
	}
	for (int i = 0; i < rounds * ranks; i++)
		increment_under_lock(window, i % ranks);
	MPI_Win_free(&window);
	CHECK(*value == rounds * ranks + !rank);
	free(value);
	free(message);
}

void on_each_flavor(size_t size, int disp_unit, void (*check)(struct window window))
{
	for (int allocated = 0; allocated < 2; allocated++) {
		char *own = allocated ? NULL : allocate(size);
		struct window window = { .memory = own };

		if (own)
			MPI_Win_create(own, (MPI_Aint)size, disp_unit, MPI_INFO_NULL, WORLD,
				       &window.handle);
		else
			MPI_Win_allocate((MPI_Aint)size, disp_unit, MPI_INFO_NULL, WORLD,
					 &window.memory, &window.handle);
		memset(window.memory, 0, size);
		MPI_Barrier(WORLD);
		check(window);
		close_window(&window.handle, own);
	}
}
