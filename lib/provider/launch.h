/* SPDX-License-Identifier: BSD-2-Clause */
/* What the launcher's variables say about the job, and what follows from that. */
#ifndef PROVIDER_LAUNCH_H
#define PROVIDER_LAUNCH_H

#include "provider.h"

struct launch {
	unsigned int yield_after; /* idle polls in a row, or 0 for never */
	bool spans_nodes;
};

extern struct launch launch;

/* Fills that in, the first time. */
void launch_survey(void);

/* Opens a memtug endpoint that suits the job, and whose address fits in a name. */
int launch_open(struct memtug_endpoint **core);

/* Lets memtug exec know that the provider was chosen. */
void launch_tell_witness(void);

#endif
