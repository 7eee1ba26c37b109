/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the Open MPI components share: opening the node's job, and keeping it progressing.
 *
 * A component calls base_open() first thing in its open function, and base_close() in its close
 * function. One that registers variables must first ask build_obstacle(). The job is for the pml
 * and osc. It opens at the end of MPI_Init, and closes with the last component. While it
 * is open, opal_progress() makes progress on its endpoint. If a part cannot be used, this file tells
 * the summary why.
 */
#ifndef MPI_OMPI_BASE_H
#define MPI_OMPI_BASE_H

#include "ompi_config.h"

#include <stdatomic.h>

#include "ompi/communicator/communicator.h"

#include "mpi/node.h"
#include "mpi/ompi/build.h"

/* Put this before a component's struct, the one symbol that Open MPI looks up. */
#define COMPONENT_EXPORT __attribute__((__visibility__("default")))

enum base_part {
	BASE_PML = 1 << 0,
	BASE_COLL = 1 << 1,
	BASE_OSC = 1 << 2,
	BASE_SERIAL = 1 << 3, /* no component: the rank does without MPI_THREAD_MULTIPLE */
};

/* OMPI_SUCCESS, or the code by which an open function quietly withdraws its component. */
int base_open(enum base_part part);
void base_close(void);

/* In place of base_open(), for a component that has a reason of its own to withdraw. */
int base_decline(enum base_part part, const char *why);

/* Has @start called at the end of MPI_Init, when no message is under way on MPI_COMM_WORLD. */
void base_on_start(void (*start)(void));

/* Whether the job is open, and every rank of the node has @part. They all get the same answer. */
static inline bool base_has(enum base_part part)
{
	return mpi_node.parts & part;
}

/* The rank in the node's job of a member of @group, or -1 if it is not of that job. */
int base_node_rank(ompi_group_t *group, int rank);

/*
 * Whether a member of @group, on any node, has loaded the coll component. It may have to ask the other node's daemon.
 */
bool base_peer_has_coll(ompi_group_t *group, int rank);

/* The address of the value of one of Open MPI's variables, or null if there is none such. */
const void *base_variable(const char *name);

/* The longest message that the stock pml sends on this node with no wait for its receive. */
size_t base_eager_limit(void);

/*
 * How many receives of more than BASE_LONG_MIN bytes are under way. Programs expect one MPI_Test to
 * move a whole message, so while there are any, progress goes on for as long as it finds work.
 */
#define BASE_LONG_MIN (1 << 20)
#define BASE_LONG_ROUNDS 4096 /* progress calls: enough to give up on a sender, and copy 1 GiB */
extern atomic_int base_long_receives __attribute__((__visibility__("hidden")));

#endif
