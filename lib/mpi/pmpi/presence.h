/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which ranks of the job run the profiling layer on this node.
 *
 * A rank that lacks the layer would never answer a message, so this sends none. Each rank that has it
 * binds an abstract socket, named after its job and its rank, before it calls the MPI's MPI_Init. That
 * returns on no rank before all of the node have called it. From then on, whether a name exists is the
 * same for whoever asks. Any thread may ask.
 */
#ifndef MPI_PMPI_PRESENCE_H
#define MPI_PMPI_PRESENCE_H

#include <stdbool.h>

/* Returns why it failed, or null. Once it has succeeded, this rank must take part in every vote. */
const char *presence_announce(void);

bool presence_of(int world_rank);

#endif
