// SPDX-License-Identifier: BSD-2-Clause
/* Settings that are numbers: their ranges, and how they are shown. units.c reads them. */
#include <inttypes.h>
#include <string.h>

#include "config/setting.h"
#include "config/text.h"
#include "config/units.h"

/* Counts below this read better without a unit. */
#define PLAIN_COUNT_LIMIT 65536

static int number_store(const struct setting *setting, uint64_t value, void *member)
{
	if (value < setting->min)
		return fail(-EINVAL, "is too small");
	if (value > setting->max)
		return fail(-EINVAL, "is too large");
	if (setting->power_of_two && (value & (value - 1)))
		return fail(-EINVAL, "is not a power of two");
	*(uint64_t *)member = value;
	return 0;
}

static int size_parse(const struct setting *setting, const char *text, void *member)
{
	uint64_t value = UINT64_MAX;
	const char *fault = NULL;

	if (!setting->unlimited || !text_is(text, setting->unlimited))
		fault = units_parse_size(text, &value);
	return fault ? fail(-EINVAL, "%s", fault) : number_store(setting, value, member);
}

/* A count may be 64K, but not 64KB. That is only a warning, since no settings file may stop opening. */
static int count_parse(const struct setting *setting, const char *text, void *member)
{
	int err = size_parse(setting, text, member);
	bool hex = text_after(text, "0x");
	const char *unit = hex ? text + 2 + strspn(text + 2, "0123456789abcdefABCDEF") : text;

	if (err || !strpbrk(unit, "bB"))
		return err;
	return fail(SETTING_DOUBTFUL, "has a unit of bytes, but is read as a count of %" PRIu64,
		    *(uint64_t *)member);
}

/* For the same reason, a duration with the unit of a size is read as that size. */
static int duration_parse(const struct setting *setting, const char *text, void *member)
{
	const char *unit = setting->step_us == US_PER_MS ? "ms" : "us";
	const char *fault = NULL;
	uint64_t value = UINT64_MAX;

	if (!setting->unlimited || !text_is(text, setting->unlimited))
		fault = units_parse_duration(text, setting->step_us, &value);
	if (!fault)
		return number_store(setting, value, member);
	if (units_parse_size(text, &value))
		return fail(-EINVAL, "%s", fault);
	return number_store(setting, value, member) ?:
						      fail(SETTING_DOUBTFUL,
							   "is read as %" PRIu64 " %s; write a duration as 500ms, 30s or 5m",
							   value, unit);
}

static void number_print(const struct setting *setting, const void *member, FILE *out)
{
	uint64_t value = *(const uint64_t *)member;
	struct size_text buffer;

	if (setting->unlimited && value == UINT64_MAX)
		fputs(setting->unlimited, out);
	else if (setting->type == &setting_duration ||
		 (setting->type == &setting_count && value < PLAIN_COUNT_LIMIT))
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

const struct setting_type setting_size = { size_parse, number_print, number_print_range, NULL };
const struct setting_type setting_count = { count_parse, number_print, number_print_range, NULL };
const struct setting_type setting_duration = { duration_parse, number_print, number_print_range,
					       NULL };
