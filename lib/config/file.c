// SPDX-License-Identifier: BSD-2-Clause
/* Reads a settings file: any line ending, and UTF-16 where a byte-order mark announces it. */
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/file.h"
#include "util/error.h"

/* Far more than any real file, and an end to reading something like /dev/zero. */
#define FILE_MAX (1 << 20)

#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 0x3ffu

/*
 * Converts a surrogate, which UCS-2 lacks. Settings files must keep their meaning, so half a pair
 * is no error: a high one alone gives nothing, and a low one pairs with the last high one.
 */
static char *put_surrogate(char *out, uint32_t unit, uint32_t *high)
{
	uint32_t code = 0x10000 + (*high << 10 | (unit & SURROGATE_BITS));

	if (unit < LOW_SURROGATE) {
		*high = unit & SURROGATE_BITS;
		return out;
	}
	*out++ = (char)(0xf0 | code >> 18);
	for (int shift = 12; shift >= 0; shift -= 6)
		*out++ = (char)(0x80 | (code >> shift & 0x3f));
	return out;
}

/*
 * Replaces @text, which starts with a byte-order mark, by its UTF-8 form. glibc has UCS-2 built in,
 * whereas its UTF-16 is a module that a static program or a small container may not find.
 */
static int convert_utf16(char **text, size_t *length)
{
	bool little = **text == '\xff';
	size_t left = *length, room = 2 * left;
	char *in = *text, *utf8, *out;
	iconv_t converter;
	uint32_t high = 0;

	if (left % 2)
		return fail(-EINVAL, "the settings file is UTF-16, but ends in half a character");
	converter = iconv_open("UTF-8", little ? "UCS-2LE" : "UCS-2BE");
	if ((intptr_t)converter == -1)
		return fail_errno(
			"the settings file is UTF-16, and iconv cannot convert from UCS-2");
	out = utf8 = malloc(room + 1);
	/* It stops only at a surrogate, since there is room for four bytes from every two. */
	for (; out && iconv(converter, &in, &left, &out, &room) == (size_t)-1; in += 2, left -= 2)
		out = put_surrogate(out, (uint8_t)in[little] << 8 | (uint8_t)in[!little], &high);
	iconv_close(converter);
	if (!utf8)
		return fail(-ENOMEM, "no memory for the settings file");
	free(*text);
	*text = utf8;
	*length = out - utf8;
	return 0;
}

/* @text has room for FILE_MAX + 1 bytes, and may be replaced. */
static int read_text(FILE *in, char **text)
{
	size_t length = fread(*text, 1, FILE_MAX + 1, in);
	int err = 0;

	if (ferror(in))
		return fail_errno("cannot read the settings file");
	if (length > FILE_MAX)
		return fail(-EFBIG, "a settings file is at most 1 MiB long");
	if (length >= 2 && (!memcmp(*text, "\xff\xfe", 2) || !memcmp(*text, "\xfe\xff", 2)))
		err = convert_utf16(text, &length);
	if (err)
		return err;
	if (memchr(*text, '\0', length))
		return fail(-EINVAL, "the settings file holds null bytes; save it as UTF-8 text");
	(*text)[length] = '\0';
	return 0;
}

int config_file_read(const char *path, char **text)
{
	FILE *in = fopen(path, "re");
	int err;

	if (!in)
		return fail_errno("cannot open the settings file");
	*text = malloc(FILE_MAX + 1);
	err = *text ? read_text(in, text) : fail(-ENOMEM, "no memory for the settings file");
	fclose(in);
	if (err)
		free(*text);
	return err;
}

char *config_file_line(char **rest)
{
	char *line = *rest;
	char *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	*rest = end;
	if (**rest == '\r')
		++*rest;
	if (**rest == '\n')
		++*rest;
	*end = '\0';
	return line;
}
