/* SPDX-License-Identifier: GPL-2.0 */
/* The driver that a fuzzed library has in place of libfabric: frames wait in a list in memory. */
#ifndef SELFTESTS_FABRIC_H
#define SELFTESTS_FABRIC_H

#include "net/driver.h"

struct datagram {
	struct list node;
	size_t length;
	char *bytes; /* from malloc, with no room to spare */
};

/* Chooses what the conduits that open next can do. */
void fabric_reset(void);

/* The datagrams that the conduit will get at its next poll. */
struct list *fabric_queue(struct memtug_conduit *conduit);

void datagram_append(struct list *queue, const void *bytes, size_t length);
void datagram_free(struct datagram *datagram);

/* The next @count sends find no room. */
void fabric_congest(unsigned int count);

#endif
