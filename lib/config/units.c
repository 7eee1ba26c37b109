// SPDX-License-Identifier: BSD-2-Clause
/*
 * The parser of numbers with units. A size's units are powers of 1024. A spelling that means
 * different things to different people (1,024, 1.024 or 010) is refused.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/text.h"
#include "config/units.h"
#include "util/util.h"

#define DIGITS "0123456789"

struct number {
	uint64_t whole;
	uint64_t hundredths;
	const char *unit; /* the rest of the text */
};

static const char *const size_prefixes[] = { "", "K", "M", "G", "T" };

/* Three digits might be a group of thousands. */
static const char *parse_fraction(char **text, uint64_t *hundredths)
{
	char *mark = *text;
	size_t digits = *mark == '.' || *mark == ',' ? strspn(mark + 1, DIGITS) : 0;

	if (!digits)
		return NULL;
	if (*mark == ',' || digits > 2)
		return "is ambiguous: write a whole number with no separators";
	*hundredths = strtoull(mark + 1, text, 10) * (digits == 1 ? 10 : 1);
	return NULL;
}

static const char *parse_number(const char *text, struct number *number)
{
	bool hex = text_after(text, "0x");
	size_t digits = strspn(text, DIGITS);
	const char *fault;
	char *rest;

	if (!digits)
		return *text == '-' ? "is negative" : "is not a number";
	if (text[0] == '0' && digits > 1)
		return "is ambiguous: write it without the leading zero";
	errno = 0;
	*number = (struct number){ .whole = strtoull(text, &rest, hex ? 16 : 10) };
	if (errno == ERANGE)
		return "is too large";
	fault = hex ? NULL : parse_fraction(&rest, &number->hundredths);
	number->unit = rest + text_blanks(rest);
	return fault;
}

static const char *scale_number(const struct number *number, uint64_t factor, uint64_t *value)
{
	if (number->hundredths * factor % 100)
		return "is not a whole number";
	if (__builtin_mul_overflow(number->whole, factor, value) ||
	    __builtin_add_overflow(*value, number->hundredths * factor / 100, value))
		return "is too large";
	return NULL;
}

const char *units_parse_size(const char *text, uint64_t *size)
{
	struct number number;
	const char *fault = parse_number(text, &number);

	for (size_t i = 0; !fault && i < ARRAY_SIZE(size_prefixes); i++) {
		const char *rest = text_after(number.unit, size_prefixes[i]);

		if (rest && i)
			rest = text_after(rest, "i") ?: rest;
		if (rest && (!*rest || text_is(rest, "B")))
			return scale_number(&number, UINT64_C(1) << 10 * i, size);
	}
	return fault ?: "is not a number such as 64 or 64K";
}

const char *units_format_size(uint64_t size, struct size_text *buffer)
{
	size_t unit = 0;

	for (; size && size % 1024 == 0 && unit + 1 < ARRAY_SIZE(size_prefixes); unit++)
		size /= 1024;
	snprintf(buffer->text, sizeof(buffer->text), "%" PRIu64 "%s", size, size_prefixes[unit]);
	return buffer->text;
}
