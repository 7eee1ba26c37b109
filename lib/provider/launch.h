/* SPDX-License-Identifier: BSD-2-Clause */
/* What the launcher's variables say about the job, and what follows from that. */
#ifndef PROVIDER_LAUNCH_H
#define PROVIDER_LAUNCH_H

#include "provider.h"

struct launch {
	bool oversubscribed; /* this node has more ranks than CPUs */
	bool is_job;
	bool spans_nodes;
};

extern struct launch launch;

/* Fills in the variable above, on the first call. */
void launch_init(void);

/* Opens a memtug endpoint that suits the job, and whose address fits in a name. */
int launch_open_endpoint(struct memtug_endpoint **core);

/* Starts a policy with the spin_us setting of @core, or with no spinning if that is null. */
void launch_init_spin(struct spin_policy *policy, struct memtug_endpoint *core);

#endif
