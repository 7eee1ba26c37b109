// SPDX-License-Identifier: BSD-2-Clause
/* Packing and checking addresses and keys. A blob may lie at any alignment. */
#include <string.h>

#include "util/blob.h"
#include "util/release.h"

static const char *kind_name(enum blob_kind kind)
{
	return kind == BLOB_KEY ? "key" : "address";
}

static size_t least_body_size(enum blob_kind kind, size_t body_size)
{
	if (kind == BLOB_KEY)
		return body_size;
	return kind == BLOB_ADDRESS ? BLOB_ADDRESS_MIN : BLOB_SHORT_ADDRESS_MIN;
}

/* FNV-1a, under which a change to any one byte always shows. */
uint32_t blob_checksum(const void *blob, size_t length)
{
	uint32_t hash = 2166136261u;

	for (size_t at = offsetof(struct blob_header, length); at < length; at++)
		hash = (hash ^ ((const uint8_t *)blob)[at]) * 16777619u;
	return hash;
}

int blob_pack(enum blob_kind kind, const void *body, size_t body_size, void *blob, size_t size)
{
	struct blob_header header = {
		.length = sizeof(header) + body_size,
		.kind = kind,
		.release = RELEASE,
	};

	if (size < header.length)
		return fail(-ENOBUFS, "the %s takes %u bytes, and there is room for %zu",
			    kind_name(kind), header.length, size);
	if (!blob)
		return fail(-EFAULT, "the buffer for the %s is null", kind_name(kind));
	memcpy(blob, &header, sizeof(header));
	memcpy((char *)blob + sizeof(header), body, body_size);
	header.checksum = blob_checksum(blob, header.length);
	memcpy(blob, &header, sizeof(header));
	return header.length;
}

int blob_unpack(enum blob_kind kind, void *body, size_t body_size, const void *blob, size_t size)
{
	const char *name = kind_name(kind);
	size_t length, least = least_body_size(kind, body_size);
	struct blob_header header = { 0 };
	int err;

	if (!blob && size)
		return fail(-EFAULT, "the %s is null", name);
	if (size >= sizeof(header))
		memcpy(&header, blob, sizeof(header));
	if (header.kind != kind || header.length < sizeof(header))
		return fail(-EBADMSG, "these bytes are no memtug %s", name);
	if (header.length > size)
		return fail(-EBADMSG, "the %s is cut short: %zu of %u bytes", name, size,
			    header.length);
	if (header.checksum != blob_checksum(blob, header.length))
		return fail(-EBADMSG, "the %s is damaged", name);
	err = release_check(header.release, kind == BLOB_KEY ? "the key" : "the address");
	if (err)
		return err;
	length = header.length - sizeof(header);
	if (length < least || length > body_size)
		return fail(-EBADMSG, "no %s has %u bytes", name, header.length);
	memset(body, 0, body_size);
	memcpy(body, (const char *)blob + sizeof(header), length);
	return 0;
}
