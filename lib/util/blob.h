/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wrapping of addresses and keys, which travel by the user's own means.
 *
 * A checksum turns damage into an error before a wrong pid or offset can do harm. A later release
 * may add fields to the end of a body: readers skip those they do not know, and take missing ones
 * as zero. The format number changes only if old readers must refuse.
 */
#ifndef UTIL_BLOB_H
#define UTIL_BLOB_H

#include <stddef.h>
#include <stdint.h>

#define BLOB_FORMAT 1

enum blob_kind {
	BLOB_ADDRESS = 'A',
	BLOB_KEY = 'K',
};

struct blob_header {
	uint32_t checksum; /* of everything after it */
	uint16_t length; /* with this header */
	uint8_t kind;
	uint8_t format;
};

/* Returns the blob's length. */
int blob_pack(enum blob_kind kind, const void *body, size_t body_size, void *blob, size_t size);
int blob_unpack(enum blob_kind kind, void *body, size_t body_size, const void *blob, size_t size);

uint32_t blob_checksum(const void *blob, size_t length);

#endif
