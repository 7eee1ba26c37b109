// SPDX-License-Identifier: BSD-2-Clause
/* The attributes of conduits, and the setting that lists conduits to open. */
#include <fnmatch.h>
#include <stdlib.h>

#include "config/attributes.h"
#include "config/setting.h"
#include "config/text.h"

#define BLANKS " \t"

static const char *const kind_names[] = {
	[MEMTUG_TRANSPORT_LOCAL] = "local",
	[MEMTUG_TRANSPORT_ETHERNET] = "ethernet",
	[MEMTUG_TRANSPORT_FABRIC] = "fabric",
};

const char *memtug_transport_kind_name(int kind)
{
	return kind >= 0 && kind < (int)ARRAY_SIZE(kind_names) ? kind_names[kind] : NULL;
}

static int parse_kinds(char *list, unsigned int *kinds)
{
	for (const char *name; (name = strsep(&list, "+"));) {
		unsigned int kind = 0;

		while (kind < ARRAY_SIZE(kind_names) && !text_is(name, kind_names[kind]))
			kind++;
		if (kind == ARRAY_SIZE(kind_names))
			return fail(-EINVAL, "has a kind that is not local, ethernet or fabric");
		*kinds |= 1u << kind;
	}
	return 0;
}

static int parse_number(const char *name, const char *text, uint64_t min, uint64_t max,
			uint64_t *value)
{
	const struct setting range = { .min = min, .max = max };

	if (setting_size.parse(&range, text, value))
		return fail(-EINVAL, "has a %s that %s (%ju to %ju)", name, memtug_last_error(),
			    (uintmax_t)min, (uintmax_t)max);
	return 0;
}

static int parse_one(struct attributes *attributes, const char *name, char *value)
{
	struct excerpt excerpt;

	if (text_is(name, "kind"))
		return parse_kinds(value, &attributes->kinds);
	if (text_is(name, "priority"))
		return parse_number("priority", value, 0, 1000, &attributes->priority);
	if (text_is(name, "window"))
		return parse_number("window", value, WINDOW_MIN, WINDOW_MAX, &attributes->window);
	if (text_is(name, "provider"))
		attributes->provider = value;
	else if (text_is(name, "interface"))
		attributes->interface = value;
	else if (text_is(name, "include"))
		attributes->include = value;
	else if (text_is(name, "exclude"))
		attributes->exclude = value;
	else
		return fail(-EINVAL, "has the unknown attribute \"%s\"",
			    text_excerpt(name, &excerpt));
	return 0;
}

int attributes_parse(struct attributes *attributes, const char *text, size_t length)
{
	char *rest;

	*attributes = (struct attributes){ .priority = UINT64_MAX };
	if (length >= sizeof(attributes->text))
		return fail(-EINVAL, "is too long");
	memcpy(attributes->text, text, length);
	rest = text_trim(attributes->text);
	if (!*rest || text_is(rest, "auto"))
		return 0;
	for (char *value; (value = strsep(&rest, ","));) {
		char *name = text_trim(strsep(&value, "="));
		int err;

		if (!value || !*text_trim(value))
			return fail(-EINVAL, "has an attribute that is not name=value");
		err = parse_one(attributes, name, text_trim(value));
		if (err)
			return err;
	}
	return 0;
}

/* White space separates conduits, except after a comma. */
size_t attributes_next(const char **text)
{
	const char *end = *text += strspn(*text, BLANKS);

	while (*end && !strchr(BLANKS, *end))
		end += *end == ',' ? 1 + strspn(end + 1, BLANKS) : 1;
	return end - *text;
}

bool attributes_match(const char *patterns, const char *name)
{
	char copy[ATTRIBUTES_MAX], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", patterns);
	for (const char *pattern; (pattern = strsep(&rest, "+"));)
		if (!fnmatch(pattern, name, FNM_CASEFOLD))
			return true;
	return false;
}

static int conduits_parse(const struct setting *setting, const char *text, void *member)
{
	struct attributes attributes;
	unsigned int count = 0;
	size_t length;

	for (const char *at = text; (length = attributes_next(&at)); at += length) {
		if (++count > MEMTUG_CONDUITS_MAX)
			return fail(-EINVAL, "names more than %u conduits", MEMTUG_CONDUITS_MAX);
		if (attributes_parse(&attributes, at, length))
			return -EINVAL;
	}
	return setting_text.parse(setting, text, member);
}

static void conduits_print_range(const struct setting *setting, FILE *out)
{
	fputs("auto, attributes for each conduit, or nothing", out);
}

const struct setting_type setting_conduits = { conduits_parse, setting_text_print,
					       conduits_print_range, setting_text_release };
