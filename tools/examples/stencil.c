// SPDX-License-Identifier: BSD-2-Clause
/*
 * Heat spreading through a plate, by Jacobi iteration: memtug run -n 4 build/examples/stencil
 *
 * Each rank has a band of rows in a shared segment, with a halo row above and below. It copies the
 * halos from its neighbours' bands, and an allreduce decides when the plate has settled. Rank 0 then
 * solves the whole plate by itself, and checks that it gets the same bits. All ranks share a node.
 */
#include <err.h>
#include <math.h>
#include <memtug.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROWS 64 /* within the edges */
#define COLUMNS 18 /* with them */
#define TOLERANCE 2e-2

typedef double row[COLUMNS];

/* Two grids take turns, so that neighbours can read one while the other is written. */
struct band {
	row *grid[2];
	int rows; /* without the halos */
};

static void must(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
}

static int rows_of(int rank, int size)
{
	return (rank + 1) * ROWS / size - rank * ROWS / size;
}

static size_t band_size(int rows)
{
	return 2 * sizeof(row) * (rows + 2);
}

static struct band band_at(row *memory, int rows)
{
	return (struct band){ { memory, memory + rows + 2 }, rows };
}

static struct band band_of(struct memtug_segment *segment, int rank, int size)
{
	struct memtug_part part = { .size = sizeof(part) };

	must(memtug_segment_part(segment, rank, &part));
	return band_at(part.data, rows_of(rank, size));
}

/* The left edge is warm, and the top one hot. The memory starts as zeroes. */
static void heat_edges(struct band band, int is_top)
{
	for (int turn = 0; turn < 2; turn++) {
		for (int y = 0; y < band.rows + 2; y++)
			band.grid[turn][y][0] = 40;
		for (int x = 0; is_top && x < COLUMNS; x++)
			band.grid[turn][0][x] = 100;
	}
}

/* Returns the greatest change. */
static double relax(struct band band, int step)
{
	row *old = band.grid[step % 2], *new = band.grid[(step + 1) % 2];
	double change = 0;

	for (int y = 1; y <= band.rows; y++) {
		for (int x = 1; x < COLUMNS - 1; x++) {
			new[y][x] =
				(old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 4;
			change = fmax(change, fabs(new[y][x] - old[y][x]));
		}
	}
	return change;
}

static void fetch_halos(struct memtug_segment *segment, int rank, int size, int turn)
{
	struct band own = band_of(segment, rank, size), other;

	if (rank > 0) {
		other = band_of(segment, rank - 1, size);
		memcpy(own.grid[turn][0], other.grid[turn][other.rows], sizeof(row));
	}
	if (rank < size - 1) {
		other = band_of(segment, rank + 1, size);
		memcpy(own.grid[turn][own.rows + 1], other.grid[turn][1], sizeof(row));
	}
}

/* Returns the number of steps. The allreduce also tells each rank that its halos are ready. */
static int solve_together(struct memtug_group *group, struct memtug_segment *segment)
{
	int rank = memtug_group_rank(group), size = memtug_group_size(group), steps = 0;
	struct band band = band_of(segment, rank, size);
	double change;

	heat_edges(band, rank == 0);
	do {
		change = relax(band, steps++);
		must(memtug_allreduce(group, &change, &change, 1, MEMTUG_DOUBLE, MEMTUG_MAX));
		fetch_halos(segment, rank, size, steps % 2);
	} while (change > TOLERANCE);
	return steps;
}

static void compare_with_serial(struct memtug_segment *segment, int size, int steps)
{
	static row memory[2 * (ROWS + 2)];
	struct band whole = band_at(memory, ROWS);
	int serial_steps = 0;

	heat_edges(whole, 1);
	while (relax(whole, serial_steps++) > TOLERANCE)
		;
	if (serial_steps != steps)
		errx(1, "%d steps, but a serial run takes %d", steps, serial_steps);
	for (int rank = 0; rank < size; rank++) {
		struct band band = band_of(segment, rank, size);
		const void *ours = band.grid[steps % 2] + 1;

		if (memcmp(ours, whole.grid[steps % 2] + 1 + rank * ROWS / size,
			   band.rows * sizeof(row)))
			errx(1, "rank %d's rows differ from a serial run's", rank);
	}
	printf("%d ranks settled in %d steps, with the same result as a serial run\n", size, steps);
}

int main(void)
{
	struct memtug_segment *segment;
	struct memtug_group *group;
	struct memtug_job *job;
	int rank, size, steps;

	must(memtug_job_join(NULL, &job));
	rank = memtug_job_rank(job);
	size = memtug_job_size(job);
	if (size > ROWS)
		errx(1, "the plate has only %d rows to share out", ROWS);
	must(memtug_group_create(job, NULL, 0, NULL, &group));
	must(memtug_segment_create(group, band_size(rows_of(rank, size)), NULL, &segment));
	steps = solve_together(group, segment);
	if (rank == 0)
		compare_with_serial(segment, size, steps);
	/* A rank's band goes when it leaves. */
	must(memtug_barrier(group));
	return memtug_job_leave(job);
}
