/* SPDX-License-Identifier: GPL-2.0 */
/* An ordinary MPI program that checks every byte it receives. It knows nothing of memtug. */
#ifndef SELFTESTS_MPI_CHECKS_H
#define SELFTESTS_MPI_CHECKS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* MPICH's MPI_STATUSES_IGNORE is the address 1, which GCC takes for an array with no room. */
#if defined(MPICH) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define WORLD MPI_COMM_WORLD
#define KIB 1024
#define MIB (KIB * KIB)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* There are at least two ranks, in a ring. */
extern int rank, ranks, left, right;

_Noreturn void fail(const char *file, int line, const char *what);

/* MEMTUG_TEST_SCALE per cent of @count, and at least @least. */
int scaled(int count, int least);

/* Zeroed. */
void *allocate(size_t size);

/* Bytes that depend on @seed and on their place, followed by a guard, for which there must be room. */
#define GUARD 8
void fill(void *buffer, size_t length, int seed);
void erase(void *buffer, size_t length);
bool holds(const void *buffer, size_t length, int seed);

int count_of(const MPI_Status *status);

void check_reached(void);
void check_descriptors(void);
void check_rare_polls(void);
void check_bursts(void);
void check_probed_receives(void);

int count_descriptors(void);

/* Gives a communicator the traffic after which memtug takes its collectives. */
void warm_up(MPI_Comm comm);

/* A session, with a communicator of all ranks. Both fail with an MPI that has none. */
void session_open(void);
void session_close(void);

void check_sizes(void);
void check_order(void);
void check_wildcards(void);
void check_probes(void);
void check_cancellation(void);
void check_truncation(void);
void check_synchronous(void);
void check_floods(void);
void check_modes(void);
void check_buffering(void);
void check_fork(void);
void check_datatypes(void);
void check_communicators(void);
void check_leftovers(void);
void check_spawn(void);
void check_ports(void);
void check_sessions(void);
void check_collectives(void);
void check_collective_layouts(void);
void check_reductions(void);
void check_collective_progress(void);
void check_collective_errors(void);
void check_collective_threads(void);
void check_many_communicators(void);
void check_windows(void);
void check_atomics(void);
void check_passive(void);
void check_thread_messages(void);
void check_thread_wildcards(void);
void check_window_datatypes(void);
void check_window_operations(void);
void check_window_epochs(void);
void check_window_errors(void);
void check_window_contention(void);
void check_window_threads(void);
void check_window_memory(void);
void check_window_resources(void);
void check_busy_target(void);
void check_threads(void);

#endif
