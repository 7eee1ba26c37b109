/* SPDX-License-Identifier: GPL-2.0 */
/* Three endpoints in one process: a victim, a rogue whose insides a test uses, and a bystander. */
#ifndef SELFTESTS_TRIO_H
#define SELFTESTS_TRIO_H

#include "core/endpoint.h"

#define TRIO_ID 1

struct party {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *to_victim;
	struct memtug_peer *from_victim; /* the victim's handle on this party */
};

struct trio {
	struct memtug_endpoint *victim;
	struct party rogue;
	struct party bystander;
	uint64_t received; /* by the victim, with id TRIO_ID */
	uint64_t sum; /* of their bytes, so that all are read */
};

/* Each knows the others' addresses, and nobody has connected. The victim has only the copy path. */
int trio_open(struct trio *trio);
void trio_close(struct trio *trio);

void trio_progress(struct trio *trio);
int trio_connect(struct trio *trio, struct party *party);

/* Makes progress until @peer fails, and returns its status; 0 if ten seconds pass first. */
int trio_failure(struct trio *trio, const struct memtug_peer *peer);

/* Whether a message from @party reaches the victim. */
bool trio_delivers(struct trio *trio, struct party *party);

#endif
