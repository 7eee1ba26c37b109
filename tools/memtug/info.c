// SPDX-License-Identifier: BSD-2-Clause
/* memtug info: the module, the paths that two real processes get, and the settings. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "transport_memtug.h"

#define PATHS (MEMTUG_PATH_COPY + 1)
#define REASON_MAX 512
#define PROBE_SIZE 65536

/* What one operation on one kind of memory came to. Strings are empty where they do not apply. */
struct probe {
	enum memory memory;
	unsigned int access;
	int path; /* negative if there is none */
	char error[REASON_MAX];
	char obstacle[PATHS][REASON_MAX];
};

/* It lies in shared memory, where the origin adds the probes. */
struct report {
	struct memtug_module_info module;
	char module_error[REASON_MAX];
	struct probe probes[MEMORY_KINDS * 2];
	size_t probed;
};

static void print_help(void)
{
	puts("Usage: memtug info [--transports] [--json]\n\n"
	     "Shows the version, the kernel module and its limits, and the settings in force.\n"
	     "Starts two processes, gets and puts between them, and shows the path that each\n"
	     "transfer took and what stood in the way of the better ones.\n\n"
	     "  --transports  instead list what conduits to other nodes can be opened on\n"
	     "  --json        print one JSON object");
}

static const char *operation_name(const struct probe *probe)
{
	return probe->access == MEMTUG_ACCESS_READ ? "get" : "put";
}

/* By nature, or by the order in the paths setting. */
static bool is_better(int path, int than, const char *order)
{
	const char *place = strstr(order, memtug_path_name(path));
	const char *other = strstr(order, memtug_path_name(than));

	return path < than || (place && other && place < other);
}

static void note_path(struct probe *probe, const struct rank *rank)
{
	const struct port *port = rank->port;

	probe->path = port_check(rank, memtug_remote_path(port->remote, probe->access),
				 "find a path");
	for (int path = 0; path < PATHS; path++) {
		const char *obstacle;

		if (!is_better(path, probe->path, setting_value(port->endpoint, "paths")))
			continue;
		obstacle = memtug_remote_obstacle(port->remote, probe->access, path);
		snprintf(probe->obstacle[path], REASON_MAX, "%s", obstacle ? obstacle : "");
	}
}

static void run_probe(struct rank *rank, struct probe *probe)
{
	struct window window;

	window_open(&window, rank, probe->memory, PROBE_SIZE, 1);
	probe->path = window_expose(&window);
	if (probe->path < 0) {
		snprintf(probe->error, REASON_MAX, "%s", memtug_last_error());
	} else {
		window_transfer(&window, probe->access == MEMTUG_ACCESS_READ ? GET : PUT,
				WAIT_SERVING);
		if (rank->id == ORIGIN)
			note_path(probe, rank);
	}
	window_close(&window);
}

static void run_probes(struct rank *rank, void *arg)
{
	struct report *report = arg;

	for (size_t i = 0; i < ARRAY_SIZE(report->probes); i++) {
		struct probe probe = {
			.memory = i / 2,
			.access = i % 2 ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ,
		};

		run_probe(rank, &probe);
		if (rank->id == ORIGIN)
			report->probes[report->probed++] = probe;
	}
}

static void print_module(const struct report *report)
{
	const struct memtug_module_info *module = &report->module;
	struct size_text pin_limit;

	if (*report->module_error) {
		printf("Module: not available: %s\n", report->module_error);
		return;
	}
	printf("Module: loaded, ABI %" PRIu32 ", features %#" PRIx64 "\n", module->abi_version,
	       module->features);
	printf("  regions        at most %" PRIu64 "\n", module->max_regions);
	printf("  mappings       at most %" PRIu64 "\n", module->max_mappings);
	if (module->pin_limit == UINT64_MAX)
		puts("  pinned memory  no limit");
	else
		printf("  pinned memory  at most %s\n", format_size(module->pin_limit, &pin_limit));
}

static void print_probe(const struct probe *probe)
{
	printf("  %s, %s memory: ", operation_name(probe), memory_names[probe->memory]);
	if (probe->path < 0)
		printf("none\n      %s\n", probe->error);
	else
		puts(memtug_path_name(probe->path));
	for (int path = 0; path < PATHS; path++)
		if (*probe->obstacle[path])
			printf("      not %s: %s\n", memtug_path_name(path), probe->obstacle[path]);
}

/* People paste this report into messages. */
static const char *shown_value(const struct memtug_setting_info *setting)
{
	return *setting->value && !strcmp(setting->name, "job_key") ? "(hidden)" : setting->value;
}

static void print_text(const struct report *report, struct memtug_endpoint *endpoint)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };

	printf("memtug %s\n\n", memtug_version());
	print_module(report);
	puts("\nPaths between two processes:");
	for (size_t i = 0; i < report->probed; i++)
		print_probe(&report->probes[i]);
	puts("\nSettings:");
	for (unsigned int i = 0; !memtug_endpoint_setting(endpoint, i, &setting); i++)
		printf("  %-22s %-12s %s\n", setting.name,
		       *setting.value ? shown_value(&setting) : "\"\"", setting.source);
}

static void print_module_json(const struct report *report)
{
	const struct memtug_module_info *module = &report->module;

	if (*report->module_error) {
		json_string("{\"available\":false,", "reason", report->module_error);
		putchar('}');
		return;
	}
	printf("{\"available\":true,\"abi_version\":%" PRIu32 ",\"features\":%" PRIu64,
	       module->abi_version, module->features);
	printf(",\"max_regions\":%" PRIu64 ",\"max_mappings\":%" PRIu64, module->max_regions,
	       module->max_mappings);
	if (module->pin_limit == UINT64_MAX)
		printf(",\"pin_limit\":null}");
	else
		printf(",\"pin_limit\":%" PRIu64 "}", module->pin_limit);
}

static void print_probe_json(const char *before, const struct probe *probe)
{
	const char *comma = "";

	json_string(before, "operation", operation_name(probe));
	json_string(",", "memory", memory_names[probe->memory]);
	json_string(",", "path", memtug_path_name(probe->path));
	if (probe->path < 0)
		json_string(",", "reason", probe->error);
	printf(",\"obstacles\":{");
	for (int path = 0; path < PATHS; path++) {
		if (*probe->obstacle[path]) {
			json_string(comma, memtug_path_name(path), probe->obstacle[path]);
			comma = ",";
		}
	}
	printf("}}");
}

static void print_json(const struct report *report, struct memtug_endpoint *endpoint)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };

	json_string("{", "version", memtug_version());
	printf(",\"module\":");
	print_module_json(report);
	printf(",\"paths\":[");
	for (size_t i = 0; i < report->probed; i++)
		print_probe_json(i ? ",{" : "{", &report->probes[i]);
	printf("],\"settings\":[");
	for (unsigned int i = 0; !memtug_endpoint_setting(endpoint, i, &setting); i++) {
		json_string(i ? ",{" : "{", "name", setting.name);
		json_string(",", "value", shown_value(&setting));
		json_string(",", "source", setting.source);
		json_string(",", "default", setting.default_value);
		json_string(",", "range", setting.range);
		json_string(",", "help", setting.help);
		putchar('}');
	}
	puts("]}");
}

static enum status show(bool json)
{
	struct report *report = shared_alloc(sizeof(*report));
	struct plan plan = { .ranks = PAIR, .measuring = PAIR, .body = run_probes, .arg = report };
	struct memtug_endpoint *endpoint = open_endpoint(NULL);
	enum status status;

	report->module.size = sizeof(report->module);
	if (memtug_module_query(&report->module))
		snprintf(report->module_error, REASON_MAX, "%s", memtug_last_error());
	status = ranks_run(&plan);
	if (json)
		print_json(report, endpoint);
	else
		print_text(report, endpoint);
	for (size_t i = 0; !status && i < report->probed; i++)
		if (report->probes[i].path < 0)
			status = STATUS_UNAVAILABLE;
	memtug_endpoint_close(endpoint);
	return status;
}

enum status info_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "transports", no_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	bool json = false, transports = false;
	int option;

	while ((option = next_option(argc, argv, options)) >= 0) {
		if (option == 'h') {
			print_help();
			return STATUS_OK;
		}
		json |= option == 'j';
		transports |= option == 't';
	}
	if (optind < argc)
		bad_usage("info", "unexpected argument %s", argv[optind]);
	return transports ? show_transports(json) : show(json);
}
