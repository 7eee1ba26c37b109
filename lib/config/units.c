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

static const struct time_unit {
	uint64_t us;
	const char *names[5];
} time_units[] = {
	{ 1, { "us", "usec", "\u00b5s", "\u03bcs" } },
	{ US_PER_MS, { "ms", "msec" } },
	{ US_PER_MS * 1000, { "s", "sec", "second", "seconds" } },
	{ US_PER_MS * 1000 * 60, { "m", "min", "minute", "minutes" } },
	{ US_PER_MS * 1000 * 60 * 60, { "h", "hour", "hours" } },
	{ US_PER_MS * 1000 * 60 * 60 * 24, { "d", "day", "days" } },
};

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

/* Returns microseconds, or 0. A capital M alone may well mean mega. */
static uint64_t find_time_unit(const char *text)
{
	if (!strcmp(text, "M"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
		for (const char *const *name = time_units[i].names; *name; name++)
			if (text_is(text, *name))
				return time_units[i].us;
	return 0;
}

const char *units_parse_duration(const char *text, uint64_t step_us, uint64_t *duration)
{
	struct number number;
	const char *fault = parse_number(text, &number);
	uint64_t unit_us;

	if (fault)
		return fault;
	unit_us = *number.unit ? find_time_unit(number.unit) : step_us;
	if (!unit_us)
		return "is not a duration such as 500ms, 30s or 5m";
	if (unit_us < step_us && (number.hundredths || number.whole % (step_us / unit_us)))
		return "is finer than the setting's unit";
	if (unit_us >= step_us)
		return scale_number(&number, unit_us / step_us, duration);
	*duration = number.whole / (step_us / unit_us);
	return NULL;
}

const char *units_format_size(uint64_t size, struct size_text *buffer)
{
	size_t unit = 0;

	for (; size && size % 1024 == 0 && unit + 1 < ARRAY_SIZE(size_prefixes); unit++)
		size /= 1024;
	snprintf(buffer->text, sizeof(buffer->text), "%" PRIu64 "%s", size, size_prefixes[unit]);
	return buffer->text;
}
