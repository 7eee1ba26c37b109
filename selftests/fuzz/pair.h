/* SPDX-License-Identifier: GPL-2.0 */
/* Two new endpoints for each input: a victim, and a rogue whose insides the input may use. */
#ifndef SELFTESTS_PAIR_H
#define SELFTESTS_PAIR_H

#include "input.h"
#include "kinds.h"
#include "msg/am.h"
#include "sandbox.h"

#define REGION_SIZE 6000

enum handler_id {
	COPYING_ID,
	IN_PLACE_ID,
	UNHANDLED_ID,
};

struct side {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer; /* the other side */
	char *memory;
	bool allocated; /* @memory is the allocator's */
	struct memtug_region *region;
	uint64_t received; /* active messages */
};

extern struct side victim, rogue;

/* Until this is set, nothing has been forged, so every message must be what was sent. */
extern bool tampered;

/* Each side has a region, and the other's address. With @conduits each is a node of its own. */
void pair_open(unsigned int conduits);

/* The rogue goes, and the victim must notice if the two have ever been in touch. */
void pair_lose_rogue(void);

/* The victim must still be able to send itself a message. */
void pair_close(void);

/* Makes progress on each open side, a scheduler tick later. Returns whether either did anything. */
bool pair_tick(void);

/* A message of @length holds this in every byte. */
static inline int message_byte(uint64_t length)
{
	return (int)(length % 127) + 1;
}

/* Reads the first @kept bytes of a message of @length. */
void check_message(const char *data, uint64_t kept, uint64_t length);

#endif
