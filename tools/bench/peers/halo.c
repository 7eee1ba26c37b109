// SPDX-License-Identifier: BSD-2-Clause
/*
 * mpirun -n N bench-halo [--turns FOLDER first|second] SAMPLES [EDGE...]
 *
 * The halo exchange of a stencil code, as a plain MPI program. Each rank has a cube of doubles, writes
 * its six faces, trades them as subarray datatypes, and checks what came. The ranks form a ring in all
 * three directions, so every kind of face crosses between ranks. With no edge it only starts and ends.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "turns.h"

#define FACES 6
#define SAMPLES_MAX 101
#define SAMPLE_SECONDS 0.001

struct cube {
	int edge; /* without the ghost cells */
	double *cells;
	MPI_Datatype inner[FACES], ghost[FACES];
	long step;
};

static int rank, ranks;

/* A face is twice its axis, plus one on the high side. */
static int neighbour(int face)
{
	return (rank + (face & 1 ? 1 : ranks - 1)) % ranks;
}

static int layer_of(const struct cube *cube, int face, bool ghost)
{
	return face & 1 ? cube->edge + ghost : !ghost;
}

static MPI_Datatype face_type(const struct cube *cube, int face, bool ghost)
{
	int edge = cube->edge, sizes[] = { edge + 2, edge + 2, edge + 2 };
	int part[] = { edge, edge, edge }, starts[] = { 1, 1, 1 };
	MPI_Datatype type;

	part[face / 2] = 1;
	starts[face / 2] = layer_of(cube, face, ghost);
	MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	MPI_Type_commit(&type);
	return type;
}

/* Sets every cell of an inner face to @value, or checks that every cell of a ghost face has it. */
static void visit_face(const struct cube *cube, int face, bool ghost, double value)
{
	long side = cube->edge + 2, strides[] = { side * side, side, 1 };
	long outer = strides[face / 2 ? 0 : 1], inner = strides[face / 2 == 2 ? 1 : 2];
	double *layer = cube->cells + layer_of(cube, face, ghost) * strides[face / 2];

	for (long i = 1; i <= cube->edge; i++) {
		for (long k = 1; k <= cube->edge; k++) {
			if (!ghost)
				layer[i * outer + k * inner] = value;
			else if (layer[i * outer + k * inner] != value)
				errx(1, "wrong data");
		}
	}
}

static void exchange(struct cube *cube)
{
	double base = (double)(++cube->step * ranks);
	MPI_Request requests[2 * FACES];
	MPI_Status statuses[2 * FACES];

	for (int face = 0; face < FACES; face++) {
		visit_face(cube, face, false, base + rank);
		MPI_Irecv(cube->cells, 1, cube->ghost[face], neighbour(face), face ^ 1,
			  MPI_COMM_WORLD, &requests[face]);
	}
	for (int face = 0; face < FACES; face++)
		MPI_Isend(cube->cells, 1, cube->inner[face], neighbour(face), face, MPI_COMM_WORLD,
			  &requests[FACES + face]);
	MPI_Waitall(2 * FACES, requests, statuses);
	for (int face = 0; face < FACES; face++)
		visit_face(cube, face, true, base + neighbour(face));
}

/* Returns the seconds of one exchange. The first brings the caches back after the other job. */
static double time_exchanges(struct cube *cube, int count)
{
	double start;

	exchange(cube);
	start = MPI_Wtime();
	for (int i = 0; i < count; i++)
		exchange(cube);
	return (MPI_Wtime() - start) / count;
}

static void measure(struct cube *cube, int samples)
{
	double seconds[SAMPLES_MAX];
	int count;

	turns_take(rank);
	time_exchanges(cube, 20);
	count = 3 + (int)(SAMPLE_SECONDS / time_exchanges(cube, 10));
	MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
	for (int i = 0; i < samples; i++) {
		turns_take(rank);
		seconds[i] = time_exchanges(cube, count);
	}
	turns_take(rank);
	if (rank)
		return;
	printf("{\"test\":\"halo\",\"size\":%zu,\"unit\":\"ns\",\"sample_ns\":",
	       sizeof(double) * cube->edge * cube->edge);
	for (int i = 0; i < samples; i++)
		printf("%c%.0f", i ? ',' : '[', seconds[i] * 1e9);
	puts("]}");
}

static void measure_edge(int edge, int samples)
{
	size_t side = edge + 2;
	struct cube cube = { .edge = edge, .cells = calloc(side * side * side, sizeof(double)) };

	if (!cube.cells)
		err(1, "a cube of edge %d", edge);
	for (int face = 0; face < FACES; face++) {
		cube.inner[face] = face_type(&cube, face, false);
		cube.ghost[face] = face_type(&cube, face, true);
	}
	measure(&cube, samples);
	for (int face = 0; face < FACES; face++) {
		MPI_Type_free(&cube.inner[face]);
		MPI_Type_free(&cube.ghost[face]);
	}
	free(cube.cells);
}

static int number_argument(const char *text, int most)
{
	char *end;
	long number = strtol(text ?: "", &end, 10);

	if (number < 1 || number > most || *end)
		errx(2, "\"%s\" is not a number from 1 to %d", text ?: "", most);
	return (int)number;
}

int main(int argc, char **argv)
{
	int samples;

	turns_parse(&argc, &argv);
	samples = number_argument(argv[1], SAMPLES_MAX);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 2; i < argc; i++)
		measure_edge(number_argument(argv[i], 1000), samples);
	MPI_Finalize();
	return 0;
}
