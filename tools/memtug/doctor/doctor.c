// SPDX-License-Identifier: BSD-2-Clause
/* memtug doctor: forces each path in turn, and checks the limits that a job would meet. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "doctor.h"
#include "probe/dma.h"

#define PIN_DEFAULT (UINT64_C(16) << 20)
#define PIN_MAX (UINT64_C(1) << 40)

/* An endpoint, the standard streams and two arenas; and a connection that both sides start. */
#define DESCRIPTORS_BASE 16
#define DESCRIPTORS_A_PEER 1 /* unless they are one job, as MPI's ranks are not */

static const char help[] =
	"Usage: memtug doctor [OPTION...] [-- COMMAND...]\n"
	"Tries each path between two real processes. For each that fails, names the cause and the\n"
	"cure. Run it as the job's user, in the job's container.\n\n"
	"COMMAND starts the second process somewhere else. Its last word names memtug there, as in\n"
	"\"nsenter -t PID -a memtug\".\n\n"
	"  --ranks N    check the descriptor limit for a job of N ranks on this node (one a CPU)\n"
	"  --pin BYTES  check that this much can be pinned (16M)\n"
	"  --json       print one JSON object\n"
	"  --serve      be the second process; this is added to COMMAND\n\n"
	"Exit status: 0 every path that the settings allow works, or lacks only the module; 3 some\n"
	"do not; 1 the two cannot connect, or data arrived wrong; 2 a bad argument or setting.\n";

static const struct check {
	const char *name;
	enum memtug_path path;
	enum memory memory;
	unsigned int uses;
	const char *success;
} checks[] = {
	{ "mapped-shared", MEMTUG_PATH_MAPPED, MEMORY_SHARED, 0,
	  "get and put by a mapping of the library's shared memory" },
	{ "mapped-malloc", MEMTUG_PATH_MAPPED, MEMORY_MALLOC, USE_MODULE,
	  "get and put by the module's mapping of any memory" },
	{ "device", MEMTUG_PATH_DEVICE, MEMORY_MALLOC, USE_MODULE, "get and put by the module" },
	{ "cma", MEMTUG_PATH_CMA, MEMORY_MALLOC, USE_CMA, "get and put by cross-memory attach" },
	{ "copy", MEMTUG_PATH_COPY, MEMORY_MALLOC, 0, "get and put by two copies" },
	{ "background", MEMTUG_PATH_DEVICE, MEMORY_MALLOC, USE_MODULE | USE_BACKGROUND,
	  "get and put by the module, through io_uring" },
};

struct doctor {
	struct worker workers[PAIR];
	unsigned int sides; /* that may differ, so that each must have its turn as the origin */
	uint64_t ranks;
	uint64_t pin;
	bool has_device;
	enum status status;
	size_t count;
	struct finding findings[ARRAY_SIZE(checks) + 5];
};

static printf_like(4, 5) struct finding *add_finding(struct doctor *doctor, const char *name,
						     enum health health, const char *format, ...)
{
	struct finding *finding = &doctor->findings[doctor->count++];
	va_list args;

	finding->name = name;
	finding->health = health;
	va_start(args, format);
	vsnprintf(finding->detail, sizeof(finding->detail), format, args);
	va_end(args);
	return finding;
}

static struct finding *report_trial(struct doctor *doctor, const char *name, enum health health,
				    const struct trial *trial, unsigned int uses)
{
	const char *place = trial->side ? "under the command: " : "outside the command: ";
	struct finding *finding = add_finding(doctor, name, health, "%s%s",
					      doctor->sides == PAIR ? place : "",
					      trial->outcome.text);

	diagnose(&(struct failure){ doctor->workers, trial, USE_ANY | uses }, finding);
	return finding;
}

/* Returns the first error of the trial with each side as the origin. */
static int try_each_way(struct doctor *doctor, struct trial *trial)
{
	for (trial->origin = 0; trial->origin < doctor->sides; trial->origin++) {
		if (probe_try(doctor->workers, trial))
			return trial->outcome.error;
		trial->warns = false;
	}
	return 0;
}

static bool check_connection(struct doctor *doctor)
{
	struct trial trial = { .warns = true };
	const struct finding *finding;

	if (!try_each_way(doctor, &trial)) {
		add_finding(doctor, "connection", HEALTH_OK, "two processes connect");
		return true;
	}
	finding = report_trial(doctor, "connection", HEALTH_FAILED, &trial, 0);
	doctor->status = strcmp(finding->cause, "setting") ? STATUS_FAILED : STATUS_USAGE;
	return false;
}

static bool is_allowed(const struct doctor *doctor, enum memtug_path path)
{
	for (int side = 0; side < PAIR; side++) {
		const char *paths = doctor->workers[side].paths;

		if (strcmp(paths, "auto") != 0 && !strstr(paths, memtug_path_name(path)))
			return false;
	}
	return true;
}

/* A node need not have the module, unless the paths setting asks for it. */
static bool lacks_only_the_module(const struct doctor *doctor, const struct finding *finding)
{
	for (int side = 0; side < PAIR; side++)
		if (strstr(doctor->workers[side].paths, "device"))
			return false;
	return !strcmp(finding->cause, "module-absent") || !strcmp(finding->cause, "secure-boot");
}

static void check_path(struct doctor *doctor, const struct check *check)
{
	struct trial trial = {
		.path = memtug_path_name(check->path),
		.memory = check->memory,
		.size = PROBE_SIZE,
		.access = MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE,
		.background = check->uses & USE_BACKGROUND,
	};
	struct finding *finding;

	if (!is_allowed(doctor, check->path)) {
		add_finding(doctor, check->name, HEALTH_SKIPPED, "the paths setting leaves it out");
	} else if (trial.background && !doctor->has_device) {
		add_finding(doctor, check->name, HEALTH_SKIPPED, "it needs the device path");
	} else if (!try_each_way(doctor, &trial)) {
		add_finding(doctor, check->name, HEALTH_OK, "%s", check->success);
		doctor->has_device |= check->path == MEMTUG_PATH_DEVICE;
	} else if (trial.background && trial.outcome.error == -EOPNOTSUPP) {
		report_trial(doctor, check->name, HEALTH_WARNING, &trial, check->uses);
	} else {
		finding = report_trial(doctor, check->name, HEALTH_FAILED, &trial, check->uses);
		if (lacks_only_the_module(doctor, finding))
			finding->health = HEALTH_WARNING;
		else if (doctor->status != STATUS_FAILED)
			doctor->status = trial.outcome.error == -EILSEQ ? STATUS_FAILED :
									  STATUS_UNAVAILABLE;
	}
}

static void check_pinning(struct doctor *doctor)
{
	struct trial trial = { .path = "device", .memory = MEMORY_SHARED, .size = doctor->pin };
	const struct facts *facts;
	struct size_text size;

	units_format_size(doctor->pin, &size);
	if (!doctor->has_device) {
		add_finding(doctor, "pinning", HEALTH_SKIPPED, "it needs the device path");
		return;
	}
	for (; trial.origin < doctor->sides; trial.origin++) {
		facts = &doctor->workers[!trial.origin].facts;
		if (probe_try(doctor->workers, &trial))
			report_trial(doctor, "pinning", HEALTH_WARNING, &trial, 0);
		else if (trial.outcome.pinned < 0)
			add_finding(doctor, "pinning", HEALTH_SKIPPED, "it takes /proc to tell");
		else if ((uint64_t)trial.outcome.pinned < doctor->pin)
			diagnose_pinning(
				facts, doctor->pin,
				add_finding(
					doctor, "pinning", HEALTH_WARNING,
					"a region of %s cannot be pinned, so KNEM's copies look each page up",
					size.text));
		else
			continue;
		return;
	}
	add_finding(doctor, "pinning", HEALTH_OK, "a region of %s can be pinned", size.text);
}

static void check_dma(struct doctor *doctor)
{
	char usable[REASON_MAX], hung[REASON_MAX / 2];
	bool has_channel = dma_describe(DMA_USABLE, usable, sizeof(usable));

	if (!doctor->has_device)
		add_finding(doctor, "dma", HEALTH_SKIPPED, "it needs the device path");
	else if (dma_describe(DMA_HUNG, hung, sizeof(hung)))
		diagnose_hung_dma(hung, add_finding(doctor, "dma", HEALTH_WARNING,
						    "copies that ask can use %s",
						    has_channel ? usable : "no channel"));
	else if (has_channel)
		add_finding(doctor, "dma", HEALTH_OK, "copies that ask can use %s", usable);
	else
		add_finding(doctor, "dma", HEALTH_SKIPPED,
			    "no DMA channel is free and allowed, so a CPU makes every copy");
}

static void check_descriptors(struct doctor *doctor)
{
	const struct facts *a = &doctor->workers[0].facts, *b = &doctor->workers[1].facts;
	const struct facts *lower = a->descriptors < b->descriptors ? a : b;
	uint64_t wanted = DESCRIPTORS_BASE + DESCRIPTORS_A_PEER * (doctor->ranks - 1);
	bool enough = lower->descriptors >= wanted;
	struct finding *finding = add_finding(doctor, "descriptors",
					      enough ? HEALTH_OK : HEALTH_WARNING,
					      "one of %" PRIu64 " ranks may take %" PRIu64
					      ", and the limit is %" PRIu64,
					      doctor->ranks, wanted, lower->descriptors);

	/* The program has files of its own. */
	if (!enough)
		diagnose_descriptors(lower, 2 * wanted, finding);
}

static void check_calls(struct doctor *doctor)
{
	struct finding *finding = add_finding(doctor, "optional-calls", HEALTH_OK,
					      "no filter denies membarrier or pidfd_open");

	if (!diagnose_calls(doctor->workers, USE_OPTIONAL, finding))
		return;
	finding->health = HEALTH_WARNING;
	strcpy(finding->detail,
	       "without membarrier each send fences; without pidfd_open a peer's child can hide its death");
}

static void run_checks(struct doctor *doctor)
{
	if (!check_connection(doctor))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		check_path(doctor, &checks[i]);
	check_dma(doctor);
	check_pinning(doctor);
	check_descriptors(doctor);
	check_calls(doctor);
}

static uint64_t pin_argument(void)
{
	uint64_t size;

	if (units_parse_size(optarg, &size) || !size || size > PIN_MAX)
		bad_usage("doctor", "--pin: \"%s\" is not a size from 1 to 1T, such as 64M",
			  optarg);
	return size;
}

enum status doctor_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'r' }, { "pin", required_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },	   { "serve", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },	   {},
	};
	struct doctor doctor = { .sides = 1, .pin = PIN_DEFAULT };
	bool json = false;

	doctor.ranks = MAX(sysconf(_SC_NPROCESSORS_ONLN), PAIR);
	for (int option; (option = next_option_of(argc, argv, "+:h", options)) >= 0;) {
		if (option == 'h') {
			fputs(help, stdout);
			return STATUS_OK;
		}
		if (option == 's')
			return probe_serve();
		if (option == 'r')
			doctor.ranks = number_argument("doctor", "--ranks", 1, MEMTUG_RANKS_MAX);
		if (option == 'p')
			doctor.pin = pin_argument();
		json |= option == 'j';
	}
	if (optind < argc && strcmp(argv[optind - 1], "--") != 0)
		bad_usage("doctor", "unexpected argument %s", argv[optind]);
	if (optind < argc) {
		doctor.workers[1].command = argv + optind;
		doctor.sides = PAIR;
	}
	run_checks(&doctor);
	probe_end(doctor.workers);
	if (json)
		print_findings_json(doctor.findings, doctor.count);
	else
		print_findings(doctor.findings, doctor.count);
	return doctor.status;
}
