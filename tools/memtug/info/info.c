// SPDX-License-Identifier: BSD-2-Clause
/* memtug info: the module, the paths that two real processes get, and the settings. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "probe/probe.h"

struct report {
	struct memtug_module_info module;
	char module_error[REASON_MAX];
	struct trial probes[MEMORY_KINDS * 2];
	size_t probed;
};

static void print_help(void)
{
	puts("Usage: memtug info [--transports] [--json]\n\n"
	     "Shows the version, the kernel module and its limits, and the settings in force.\n"
	     "Starts two processes, gets and puts between them, and shows the path that each\n"
	     "transfer took and what stood in the way of the better ones. \"memtug doctor\"\n"
	     "tries every path, and says how to mend those that fail.\n\n"
	     "  --transports  instead list what conduits to other nodes can be opened on\n"
	     "  --json        print one JSON object\n\n"
	     "Exit status: 0 success; 1 a process died, or data arrived wrong; 2 a bad argument or\n"
	     "setting; 3 no allowed path works here, or there is no transport.");
}

static const char *operation_name(const struct trial *probe)
{
	return probe->access == MEMTUG_ACCESS_READ ? "get" : "put";
}

static enum status run_probes(struct report *report)
{
	struct worker workers[PAIR] = {};
	enum status status = STATUS_OK;

	for (; report->probed < ARRAY_SIZE(report->probes); report->probed++) {
		struct trial *probe = &report->probes[report->probed];
		int err;

		probe->memory = report->probed / 2;
		probe->access = report->probed % 2 ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ;
		probe->size = PROBE_SIZE;
		err = probe_try(workers, probe);
		if (err && err != -EOPNOTSUPP) {
			complain("%s; \"memtug doctor\" looks for the cause", probe->outcome.text);
			status = STATUS_FAILED;
			break;
		}
		if (err) {
			probe->outcome.path = err;
			status = STATUS_UNAVAILABLE;
		}
	}
	probe_end(workers);
	return status;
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
		printf("  pinned memory  at most %s\n",
		       units_format_size(module->pin_limit, &pin_limit));
}

static void print_probe(const struct trial *probe)
{
	printf("  %s, %s memory: ", operation_name(probe), memory_names[probe->memory]);
	if (probe->outcome.path < 0)
		printf("none\n      %s\n", probe->outcome.text);
	else
		puts(memtug_path_name(probe->outcome.path));
	for (int path = 0; path < PATHS; path++)
		if (*probe->outcome.obstacle[path])
			printf("      not %s: %s\n", memtug_path_name(path),
			       probe->outcome.obstacle[path]);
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

static void print_probe_json(const char *before, const struct trial *probe)
{
	const char *comma = "";

	json_string(before, "operation", operation_name(probe));
	json_string(",", "memory", memory_names[probe->memory]);
	json_string(",", "path", memtug_path_name(probe->outcome.path));
	if (probe->outcome.path < 0)
		json_string(",", "reason", probe->outcome.text);
	printf(",\"obstacles\":{");
	for (int path = 0; path < PATHS; path++) {
		if (*probe->outcome.obstacle[path]) {
			json_string(comma, memtug_path_name(path), probe->outcome.obstacle[path]);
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

static enum status show_info(bool json)
{
	struct report report = { .module.size = sizeof(report.module) };
	struct memtug_endpoint *endpoint = open_endpoint(NULL);
	enum status status;

	if (memtug_module_query(&report.module))
		snprintf(report.module_error, REASON_MAX, "%s", memtug_last_error());
	status = run_probes(&report);
	if (json)
		print_json(&report, endpoint);
	else
		print_text(&report, endpoint);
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
	return transports ? show_transports(json) : show_info(json);
}
