// SPDX-License-Identifier: BSD-2-Clause
/*
 * Settings that are numbers. Every unit is a power of 1024. A spelling that means different things
 * to different people (1,024, 1.024 or 010) is refused.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/setting.h"
#include "config/text.h"

#define DIGITS "0123456789"

/* Counts below this read better without a unit. */
#define PLAIN_COUNT_LIMIT 65536

static const char *const units[] = { "K", "M", "G", "T" };

static int parse_unit(const char *text, uint64_t *unit)
{
	text += text_blanks(text);
	*unit = 1;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		const char *rest = text_after(text, units[i]);

		if (rest) {
			*unit <<= 10 * (i + 1);
			text = text_is(rest, "iB") || text_is(rest, "i") ? "" : rest;
			break;
		}
	}
	return !*text || text_is(text, "B") ? 0 :
					      fail(-EINVAL, "is not a number such as 64 or 64K");
}

/* Reads what follows the whole part, as hundredths. Three digits might be a group of thousands. */
static int parse_fraction(const char **text, uint64_t *hundredths)
{
	const char *mark = *text;
	size_t digits = *mark == '.' || *mark == ',' ? strspn(mark + 1, DIGITS) : 0;

	*hundredths = 0;
	if (!digits)
		return 0;
	if (*mark == ',' || digits > 2)
		return fail(-EINVAL, "is ambiguous: write a whole number with no separators");
	*hundredths = strtoull(mark + 1, NULL, 10) * (digits == 1 ? 10 : 1);
	*text = mark + 1 + digits;
	return 0;
}

static int parse_number(const char *text, uint64_t *value)
{
	bool hex = text_after(text, "0x");
	size_t digits = strspn(text, DIGITS);
	uint64_t whole, unit, hundredths = 0;
	const char *rest;
	bool too_large;
	char *end;

	if (!digits)
		return fail(-EINVAL, *text == '-' ? "is negative" : "is not a number");
	if (text[0] == '0' && digits > 1)
		return fail(-EINVAL, "is ambiguous: write it without the leading zero");
	errno = 0;
	whole = strtoull(text, &end, hex ? 16 : 10);
	too_large = errno == ERANGE;
	rest = end;
	if ((!hex && parse_fraction(&rest, &hundredths)) || parse_unit(rest, &unit))
		return -EINVAL;
	if (hundredths * unit % 100)
		return fail(-EINVAL, "is not a whole number");
	if (too_large || __builtin_mul_overflow(whole, unit, value))
		return fail(-EINVAL, "is too large");
	*value += hundredths * unit / 100;
	return 0;
}

static int parse(const struct setting *setting, const char *text, void *member)
{
	uint64_t value = UINT64_MAX;

	if (!(setting->unlimited && text_is(text, setting->unlimited)) &&
	    parse_number(text, &value))
		return -EINVAL;
	if (value < setting->min)
		return fail(-EINVAL, "is too small");
	if (value > setting->max)
		return fail(-EINVAL, "is too large");
	if (setting->power_of_two && (value & (value - 1)))
		return fail(-EINVAL, "is not a power of two");
	*(uint64_t *)member = value;
	return 0;
}

static void print(const struct setting *setting, const void *member, FILE *out)
{
	uint64_t value = *(const uint64_t *)member;
	bool plain = !value || (setting->type == &setting_count && value < PLAIN_COUNT_LIMIT);
	const char *unit = "";

	if (setting->unlimited && value == UINT64_MAX) {
		fputs(setting->unlimited, out);
		return;
	}
	for (size_t i = 0; !plain && i < ARRAY_SIZE(units) && value % 1024 == 0; i++) {
		value /= 1024;
		unit = units[i];
	}
	fprintf(out, "%" PRIu64 "%s", value, unit);
}

static void print_range(const struct setting *setting, FILE *out)
{
	if (setting->power_of_two)
		fputs("a power of two from ", out);
	print(setting, &setting->min, out);
	fputs(setting->unlimited ? " or more, or " : " to ", out);
	print(setting, &setting->max, out);
}

const struct setting_type setting_size = { parse, print, print_range, NULL };
const struct setting_type setting_count = { parse, print, print_range, NULL };
