/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out an atomic, through a mapping or by the owner. Callers hold the domain's lock. */
#ifndef PROVIDER_ATOMIC_EXEC_H
#define PROVIDER_ATOMIC_EXEC_H

#include "conn.h"

/* The copy that an atomic operation holds, which is also the message to the owner. */
struct atomic_request {
	uint64_t key;
	uint64_t offset;
	uint32_t length; /* of the target */
	uint8_t type; /* an enum fi_datatype */
	uint8_t op; /* an enum fi_op */
	uint8_t fetches;
	uint8_t wants_rkey;

	/* @length bytes of operands, and as many to compare with if @op takes them. */
	char values[];
};

size_t atomic_request_size(unsigned int op, size_t length);

/* Runs an operation whose copy is its request. From here on, errors go to the queue. */
void atomic_begin(struct operation *operation);

/*
 * The owner's side. Leaves in @reply the old values, if they are wanted, and then the region's rkey,
 * if that is. Returns their length, or an error.
 */
#define ATOMIC_REPLY_MAX (INJECT_MAX + MEMTUG_KEY_MAX)
int atomic_serve(struct endpoint *endpoint, const void *message, size_t length, char *reply);

void atomic_take_reply(struct operation *operation, int status, const char *reply, size_t length);

#endif
