// SPDX-License-Identifier: BSD-2-Clause
/* Settings that are numbers: their ranges, and how they are shown. units.c reads them. */
#include <inttypes.h>

#include "config/setting.h"
#include "config/text.h"
#include "config/units.h"

/* Counts below this read better without a unit. */
#define PLAIN_COUNT_LIMIT 65536

static int number_parse(const struct setting *setting, const char *text, void *member)
{
	uint64_t value = UINT64_MAX;
	const char *fault = NULL;

	if (!setting->unlimited || !text_is(text, setting->unlimited))
		fault = units_parse_size(text, &value);
	if (fault)
		return fail(-EINVAL, "%s", fault);
	if (value < setting->min)
		return fail(-EINVAL, "is too small");
	if (value > setting->max)
		return fail(-EINVAL, "is too large");
	if (setting->power_of_two && (value & (value - 1)))
		return fail(-EINVAL, "is not a power of two");
	*(uint64_t *)member = value;
	return 0;
}

static void number_print(const struct setting *setting, const void *member, FILE *out)
{
	uint64_t value = *(const uint64_t *)member;
	struct size_text buffer;

	if (setting->unlimited && value == UINT64_MAX)
		fputs(setting->unlimited, out);
	else if (setting->type == &setting_count && value < PLAIN_COUNT_LIMIT)
		fprintf(out, "%" PRIu64, value);
	else
		fputs(units_format_size(value, &buffer), out);
}

static void number_print_range(const struct setting *setting, FILE *out)
{
	if (setting->power_of_two)
		fputs("a power of two from ", out);
	number_print(setting, &setting->min, out);
	fputs(setting->unlimited ? " or more, or " : " to ", out);
	number_print(setting, &setting->max, out);
}

const struct setting_type setting_size = { number_parse, number_print, number_print_range, NULL };
const struct setting_type setting_count = { number_parse, number_print, number_print_range, NULL };
