// SPDX-License-Identifier: BSD-2-Clause
/*
 * memtug tune: measures the variants that a setting chooses between, such as the protocols on each
 * side of a threshold, and writes the values that pick the fastest. Each setting is tuned with the
 * choices before it in force.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "probe/dma.h"
#include "tune.h"

#define ROUNDS 5

/* A default stays unless it is slower than this at some size: less could be chance. */
#define MARGIN 1.05

static bool module_is_loaded(void)
{
	struct memtug_module_info module = { .size = sizeof(module) };

	return !memtug_module_query(&module);
}

static bool can_offload(void)
{
	char channels[1];
	struct memtug_endpoint *endpoint;
	bool can;

	if (!dma_describe(DMA_USABLE, channels, sizeof(channels)))
		return false;
	endpoint = open_endpoint(NULL);
	can = !memtug_endpoint_background_obstacle(endpoint);
	memtug_endpoint_close(endpoint);
	return can;
}

/* clang-format off */
static const struct tunable tunables[] = {
	{ "inline_threshold", UP_TO, { "16K", "0" },
	  { "latency", "rate" }, .sweep = { 64, 16 * KIB, 2 } },
	{ "piece_size", ONE_OF, { "4K", "8K", "16K", "32K" },
	  { "bandwidth" }, .sweep = { 16 * KIB, 4 * MIB, 4 },
	  .with = { "single_copy_threshold=never" } },
	{ "paths", ONE_OF, { "auto", "device,mapped,cma,copy", "cma,mapped,device,copy" },
	  { "bandwidth", "get" }, .sweep = { 64 * KIB, 16 * MIB, 4 },
	  .with = { "single_copy_threshold=1K" }, .applies = module_is_loaded },
	{ "single_copy_threshold", FROM, { "never", "1K" },
	  { "bandwidth" }, .sweep = { 64 * KIB, 16 * MIB, 2 } },
	{ "mapped_threshold", FROM, { "never", "1K" },
	  { "bandwidth" }, .sweep = { 2 * KIB, 256 * KIB, 2 },
	  .with = { "single_copy_threshold=never" }, .memory = MEMORY_SHARED },
	/* Not "never", which also stops the library from trying such stores by itself. */
	{ "streaming_threshold", FROM, { "1G", "1K" },
	  { "bandwidth" }, .sweep = { MIB, 64 * MIB, 2 }, .memory = MEMORY_SHARED },
	{ "dma_threshold", FROM, { "never", "16K" },
	  { "get", "put" }, .sweep = { 64 * KIB, 16 * MIB, 4 },
	  .with = { "paths=device", "async_threshold=1" }, .applies = can_offload },
};

/* clang-format on */

_Static_assert(ARRAY_SIZE(tunables) + WITH_MAX <= TUNABLES_MAX,
	       "the settings of a variant have no room");

/* A value of a setting, and the variant that it takes at each size. */
struct choice {
	char value[SETTING_MAX];
	unsigned int variant[SIZES_MAX];
};

struct verdict {
	char by_default[SETTING_MAX];
	char chosen[SETTING_MAX]; /* empty if the setting does not apply */
	double loss; /* of the default against the best choice, where that is greatest */
	uint64_t loss_size;
};

static void print_help(void)
{
	puts("Usage: memtug tune [--output FILE] [--rounds N] [--json]\n\n"
	     "Measures where one way to move a message overtakes another, on the first two CPUs\n"
	     "that it may use, and prints a settings file. Its comments say how much slower\n"
	     "each default is. It takes some 30 seconds, and needs an idle machine.\n\n"
	     "  --output FILE  write the settings there too\n"
	     "  --rounds N     how often to measure each way (5)\n"
	     "  --json         print one JSON object instead; FILE is still a settings file\n\n"
	     "Exit status: 0 success; 1 a measurement failed, or FILE cannot be written; 2 a bad\n"
	     "argument or setting; 3 no allowed path works here.");
}

/* Returns false if @value is none of the variants. */
static bool make_choice(const struct costs *costs, const char *value, struct choice *choice)
{
	const struct tunable *tunable = costs->tunable;
	uint64_t threshold = UINT64_MAX;
	unsigned int variant = 0;

	snprintf(choice->value, sizeof(choice->value), "%s", value);
	if (tunable->kind == ONE_OF) {
		while (variant < costs->variants && strcmp(value, tunable->variants[variant]))
			variant++;
	} else if (units_parse_size(value, &threshold)) {
		threshold = UINT64_MAX;
	}
	for (unsigned int i = 0; i < costs->sizes; i++) {
		if (tunable->kind != ONE_OF)
			variant = costs->size[i] > threshold ||
				  (costs->size[i] == threshold && tunable->kind == FROM);
		choice->variant[i] = variant;
	}
	return variant < costs->variants;
}

/* The values worth having, and null after the last. */
static const char *value_at(const struct costs *costs, unsigned int index, struct size_text *text)
{
	const struct tunable *tunable = costs->tunable;

	if (tunable->kind == ONE_OF)
		return index < costs->variants ? tunable->variants[index] : NULL;
	if (index < costs->sizes)
		return units_format_size(costs->size[index], text);
	return index == costs->sizes ? tunable->variants[tunable->kind == UP_TO] : NULL;
}

static double total_cost(const struct costs *costs, const struct choice *choice)
{
	double total = 0;

	for (unsigned int i = 0; i < costs->sizes; i++)
		total += costs->cost[choice->variant[i]][i];
	return total;
}

static void choose_value(const struct costs *costs, struct verdict *verdict)
{
	struct choice usual, best, choice;
	struct size_text text;
	const char *value;

	if (!make_choice(costs, verdict->by_default, &usual)) {
		complain("the default of %s is none of the values measured", costs->tunable->name);
		exit(STATUS_FAILED);
	}
	best = usual;
	for (unsigned int i = 0; (value = value_at(costs, i, &text)); i++) {
		make_choice(costs, value, &choice);
		if (total_cost(costs, &choice) < total_cost(costs, &best))
			best = choice;
	}
	verdict->loss = 1;
	for (unsigned int i = 0; i < costs->sizes; i++) {
		double loss = costs->cost[usual.variant[i]][i] / costs->cost[best.variant[i]][i];

		if (loss > verdict->loss) {
			verdict->loss = loss;
			verdict->loss_size = costs->size[i];
		}
	}
	strcpy(verdict->chosen, verdict->loss > MARGIN ? best.value : usual.value);
}

static void find_defaults(struct verdict *verdicts)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };
	struct memtug_endpoint *endpoint = open_endpoint(NULL);

	for (unsigned int i = 0; !memtug_endpoint_setting(endpoint, i, &setting); i++)
		for (size_t k = 0; k < ARRAY_SIZE(tunables); k++)
			if (!strcmp(setting.name, tunables[k].name))
				snprintf(verdicts[k].by_default, SETTING_MAX, "%s",
					 setting.default_value);
	memtug_endpoint_close(endpoint);
}

/* Puts @setting in the place of the one that has its name, or else after the last. */
static void override_setting(const char **settings, const char *setting)
{
	while (*settings && strncmp(*settings, setting, strcspn(setting, "=") + 1) != 0)
		settings++;
	*settings = setting;
}

static enum status tune_setting(size_t index, struct verdict *verdicts, unsigned int rounds)
{
	char texts[ARRAY_SIZE(tunables)][2 * SETTING_MAX];
	const char *settings[TUNABLES_MAX + 1] = {};
	struct costs costs = { .tunable = &tunables[index] };
	enum status status;

	for (size_t k = 0; k < ARRAY_SIZE(tunables); k++) {
		snprintf(texts[k], sizeof(texts[k]), "%s=%.*s", tunables[k].name, SETTING_MAX,
			 *verdicts[k].chosen ? verdicts[k].chosen : verdicts[k].by_default);
		settings[k] = texts[k];
	}
	for (size_t i = 0; i < WITH_MAX && costs.tunable->with[i]; i++)
		override_setting(settings, costs.tunable->with[i]);
	complain("measuring %s", tunables[index].name);
	status = measure_costs(&costs, settings, index, rounds);
	if (!status)
		choose_value(&costs, &verdicts[index]);
	return status;
}

static void print_settings(FILE *out, const struct verdict *verdicts, bool has_module)
{
	struct size_text size;
	double worst = 1;

	fprintf(out, "# From memtug tune, version %s, %s the module.\n", memtug_version(),
		has_module ? "with" : "without");
	for (size_t k = 0; k < ARRAY_SIZE(tunables); k++) {
		const struct verdict *verdict = &verdicts[k];

		if (!*verdict->chosen)
			continue;
		fprintf(out, "\n# The default, %s, ", verdict->by_default);
		if (verdict->loss > 1)
			fprintf(out, "takes up to %.1f%% longer than the best value, at %s.\n",
				(verdict->loss - 1) * 100,
				units_format_size(verdict->loss_size, &size));
		else
			fputs("is the best value.\n", out);
		fprintf(out, "%s = %s\n", tunables[k].name, verdict->chosen);
		worst = MAX(worst, verdict->loss);
	}
	fprintf(out, "\n# The defaults are within %.1f%% of the best values.\n", (worst - 1) * 100);
}

static void print_json(const struct verdict *verdicts, bool has_module)
{
	const char *before = "{";

	json_string("{", "version", memtug_version());
	printf(",\"with_module\":%s,\"settings\":[", has_module ? "true" : "false");
	for (size_t k = 0; k < ARRAY_SIZE(tunables); k++) {
		const struct verdict *verdict = &verdicts[k];

		if (!*verdict->chosen)
			continue;
		json_string(before, "name", tunables[k].name);
		json_string(",", "value", verdict->chosen);
		json_string(",", "default", verdict->by_default);
		printf(",\"loss_percent\":%.1f,\"loss_size\":", (verdict->loss - 1) * 100);
		if (verdict->loss > 1)
			printf("%" PRIu64 "}", verdict->loss_size);
		else
			printf("null}");
		before = ",{";
	}
	puts("]}");
}

static enum status cannot_write(const char *path)
{
	complain("cannot write to %s: %s", path, strerror(errno));
	return STATUS_FAILED;
}

static enum status tune_all(const char *path, unsigned int rounds, bool json)
{
	struct verdict verdicts[ARRAY_SIZE(tunables)] = {};
	bool has_module = module_is_loaded();
	enum status status = STATUS_OK;
	FILE *file;

	/* Appending shows that it can be written, and leaves it whole if the run fails. */
	if (path) {
		file = fopen(path, "ae");
		if (!file || fclose(file))
			return cannot_write(path);
	}
	find_defaults(verdicts);
	for (size_t k = 0; !status && k < ARRAY_SIZE(tunables); k++)
		if (!tunables[k].applies || tunables[k].applies())
			status = tune_setting(k, verdicts, rounds);
	if (status)
		return status;
	if (json)
		print_json(verdicts, has_module);
	else
		print_settings(stdout, verdicts, has_module);
	if (!path)
		return STATUS_OK;
	file = fopen(path, "we");
	if (file)
		print_settings(file, verdicts, has_module);
	return !file || fclose(file) ? cannot_write(path) : STATUS_OK;
}

enum status tune_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "rounds", required_argument, NULL, 'r' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	const char *path = NULL;
	unsigned int rounds = ROUNDS;
	bool json = false;
	int option;

	while ((option = next_option(argc, argv, options)) >= 0) {
		if (option == 'h') {
			print_help();
			return STATUS_OK;
		}
		if (option == 'o')
			path = optarg;
		if (option == 'r')
			rounds = number_argument("tune", "--rounds", 1, ROUNDS_MAX);
		json |= option == 'j';
	}
	if (optind < argc)
		bad_usage("tune", "unexpected argument %s", argv[optind]);
	return tune_all(path, rounds, json);
}
