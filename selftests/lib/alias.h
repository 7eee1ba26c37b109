/* SPDX-License-Identifier: GPL-2.0 */
/* An alias is a mapping, through the module, of some of this process's own memory. */
#ifndef SELFTESTS_ALIAS_H
#define SELFTESTS_ALIAS_H

#include "node.h"

struct alias {
	struct memtug_device *device;
	unsigned char *bytes;
};

/* Null, or why there can be none. */
const char *alias_skip_reason(void);

/* Zeroed and writable. It replaces what is at @place, unless that is null. */
struct alias alias_create(void *place, uint64_t length);
void alias_destroy(const struct alias *alias);

/* Sends @rounds tagged messages between two local nodes' buffers, and checks each. */
void alias_check_messages(struct node *from, void *data, struct node *to, void *room,
			  uint64_t length, int rounds);

/* Has two local nodes use aliases on each side of gets, puts and messages. */
void alias_exercise(struct node *a, struct node *b, uint64_t length, int rounds);

#endif
