/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of settings, and the types of value that its rows take. */
#ifndef CONFIG_SETTING_H
#define CONFIG_SETTING_H

#include <stdio.h>

#include "config/config.h"

/* Weakest first. */
enum source {
	SOURCE_DEFAULT,
	SOURCE_FILE,
	SOURCE_ENVIRONMENT,
	SOURCE_OPTIONS,
};

struct setting;

/* From @parse: the value is stored, but may not be what was meant. The error text says why. */
#define SETTING_DOUBTFUL 1

/*
 * @parse stores what @text means in @member. If it cannot, the error text completes a sentence
 * whose subject is @text, such as "is not a number". What @print writes, @parse reads back.
 */
struct setting_type {
	int (*parse)(const struct setting *setting, const char *text, void *member);
	void (*print)(const struct setting *setting, const void *member, FILE *out);
	void (*print_range)(const struct setting *setting, FILE *out);
	void (*release)(void *member); /* optional */
};

struct setting {
	const char *name;
	size_t offset; /* in struct config */
	const struct setting_type *type;
	const char *default_value; /* as the type prints it */
	const char *help;

	/* For numbers. */
	uint64_t min;
	uint64_t max;
	bool power_of_two;
	uint64_t step_us; /* the unit of a duration */
	const char *unlimited; /* a word that stands for UINT64_MAX, or null */

	/* For choices: the name of each value of the enum, then null. */
	const char *const *choices;
};

extern const struct setting_type setting_size; /* uint64_t */
extern const struct setting_type setting_count; /* uint64_t */
extern const struct setting_type setting_duration; /* uint64_t */
extern const struct setting_type setting_choice; /* an enum */
extern const struct setting_type setting_paths; /* struct path_order */
extern const struct setting_type setting_directory; /* char *, null when empty */
extern const struct setting_type setting_text; /* the same */
extern const struct setting_type setting_conduits; /* the same */

void setting_text_print(const struct setting *setting, const void *member, FILE *out);
void setting_text_release(void *member);

/* Null past the last row. */
const struct setting *setting_at(unsigned int index);

/* The row's index, or -ENOENT. */
int setting_find(const char *name);

static inline void *setting_member(const struct setting *setting, struct config *config)
{
	return (char *)config + setting->offset;
}

#endif
