// SPDX-License-Identifier: BSD-2-Clause
/* Reads a settings file: any line ending, and UTF-16 where a byte-order mark announces it. */
#include <stdlib.h>
#include <string.h>

#include "config/file.h"
#include "config/text.h"
#include "util/error.h"

/* Far more than any real file, and an end to reading something like /dev/zero. */
#define FILE_MAX (1 << 20)

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 0x3ffu

static void put_utf8(uint32_t code, FILE *out)
{
	static const int lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	fputc(lead[more] | (int)(code >> (6 * more)), out);
	while (more--)
		fputc(0x80 | (int)((code >> (6 * more)) & 0x3f), out);
}

/* iconv() would load a module, which a static program or a small container does not have. */
static void put_utf16(const unsigned char *bytes, size_t length, FILE *out)
{
	bool little = bytes[0] == 0xff;
	uint32_t high = 0;

	for (size_t at = 2; at + 1 < length; at += 2) {
		uint32_t unit = bytes[at + little] << 8 | bytes[at + !little];

		if ((unit & ~SURROGATE_BITS) == HIGH_SURROGATE)
			high = unit & SURROGATE_BITS;
		else if ((unit & ~SURROGATE_BITS) == LOW_SURROGATE)
			put_utf8(0x10000 + (high << 10 | (unit & SURROGATE_BITS)), out);
		else
			put_utf8(unit, out);
	}
}

static bool is_utf16(const unsigned char *bytes, size_t length)
{
	return length >= 2 && length % 2 == 0 &&
	       (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
}

static int decode(const unsigned char *bytes, size_t length, char **text)
{
	size_t decoded;
	FILE *out = open_memstream(text, &decoded);

	if (!out)
		return fail_errno("cannot read the settings file");
	if (is_utf16(bytes, length))
		put_utf16(bytes, length, out);
	else
		fwrite(bytes, 1, length, out);
	if (text_stream_close(out, text))
		return fail(-ENOMEM, "no memory for the settings file");
	if (strlen(*text) == decoded)
		return 0;
	free(*text);
	return fail(-EINVAL, "the settings file holds null bytes; save it as UTF-8 text");
}

static int read_stream(FILE *in, char **text)
{
	unsigned char *bytes = malloc(FILE_MAX + 1);
	size_t length;
	int err;

	if (!bytes)
		return fail(-ENOMEM, "no memory for the settings file");
	length = fread(bytes, 1, FILE_MAX + 1, in);
	if (ferror(in))
		err = fail_errno("cannot read the settings file");
	else if (length > FILE_MAX)
		err = fail(-EFBIG, "a settings file is at most 1 MiB long");
	else
		err = decode(bytes, length, text);
	free(bytes);
	return err;
}

int config_file_read(const char *path, char **text)
{
	FILE *in = fopen(path, "re");
	int err;

	if (!in)
		return fail_errno("cannot open the settings file");
	err = read_stream(in, text);
	fclose(in);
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
