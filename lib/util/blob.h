/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The packed form of addresses and keys, which the user carries between processes.
 *
 * A checksum turns damage into an error before a wrong pid or offset can do harm. The header and
 * the checksum are the same in every release, so that any release can say which one made a blob.
 */
#ifndef UTIL_BLOB_H
#define UTIL_BLOB_H

#include <stddef.h>
#include <stdint.h>

#define BLOB_ADDRESS_MIN 40 /* the body of an address that lists no conduit */
#define BLOB_SHORT_ADDRESS_MIN 25

enum blob_kind {
	BLOB_ADDRESS = 'A',
	BLOB_SHORT_ADDRESS = 'S', /* see net/contact.h */
	BLOB_KEY = 'K',
};

struct blob_header {
	uint32_t checksum; /* of everything after it */
	uint16_t length; /* with this header */
	uint8_t kind;
	uint8_t release;
};

/* Returns the blob's length. */
int blob_pack(enum blob_kind kind, const void *body, size_t body_size, void *blob, size_t size);

/* A key must fill @body. An address may be shorter, and the rest of @body is then zeroed. */
int blob_unpack(enum blob_kind kind, void *body, size_t body_size, const void *blob, size_t size);

uint32_t blob_checksum(const void *blob, size_t length);

#endif
