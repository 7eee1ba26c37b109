// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on addresses, and their printable form. */
#include <stdio.h>

#include "config/text.h"
#include "core/endpoint.h"
#include "util/blob.h"

#define PREFIX "memtug:"
#define HEX_DIGITS "0123456789abcdef"

int memtug_endpoint_address(const struct memtug_endpoint *endpoint, void *address, size_t size)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	((struct memtug_endpoint *)endpoint)->address_given = true;
	return contact_pack(&endpoint->host.contact, address, size);
}

int memtug_address_node(const void *address, size_t size, uint64_t *node)
{
	struct contact contact;
	int err = node ? contact_unpack(&contact, address, size) : fail_null("result pointer");

	if (!err)
		*node = contact.node;
	return err;
}

int memtug_address_format(const void *address, size_t size, char *text, size_t room)
{
	struct blob_header header;
	size_t length;
	uint64_t node;
	int err = memtug_address_node(address, size, &node);

	if (err)
		return err;
	memcpy(&header, address, sizeof(header));
	length = strlen(PREFIX) + 2 * (size_t)header.length;
	if (room <= length)
		return fail(-ENOBUFS, "the text takes %zu bytes, and there is room for %zu",
			    length + 1, room);
	if (!text)
		return fail(-EFAULT, "the buffer for the text is null");
	text = stpcpy(text, PREFIX);
	for (size_t i = 0; i < header.length; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)address)[i]);
	return (int)length;
}

static int digit_value(char digit)
{
	const char *at = digit >= '0' ? strchr(HEX_DIGITS, digit | 0x20) : NULL;

	return at ? (int)(at - HEX_DIGITS) : -1;
}

int memtug_address_parse(const char *text, void *address, size_t size)
{
	uint8_t bytes[MEMTUG_ADDRESS_MAX];
	size_t length = 0;
	uint64_t node;
	int err;

	if (!text)
		return fail(-EFAULT, "the text is null");
	text = text_after(text + text_blanks(text), PREFIX);
	if (!text)
		return fail(-EBADMSG, "a printable address starts with \"%s\"", PREFIX);
	for (; length < sizeof(bytes) && digit_value(text[0]) >= 0 && digit_value(text[1]) >= 0;
	     text += 2)
		bytes[length++] = digit_value(text[0]) * 16 + digit_value(text[1]);
	if (text[text_blanks(text)])
		return fail(-EBADMSG, "the text goes on with something that is no address");
	err = memtug_address_node(bytes, length, &node);
	if (err)
		return err;
	if (size < length)
		return fail(-ENOBUFS, "the address takes %zu bytes, and there is room for %zu",
			    length, size);
	if (!address)
		return fail(-EFAULT, "the buffer for the address is null");
	memcpy(address, bytes, length);
	return (int)length;
}
