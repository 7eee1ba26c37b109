// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fits endpoints to the job that the launcher's variables describe. An endpoint's name is published
 * before any peer is known, so nothing else can tell whether it needs a conduit.
 *
 * The variables are read once, and the result is constant after that.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "config/units.h"
#include "job/launcher.h"
#include "launch.h"

#define CPUS_MAX 8192

struct launch launch;

/* A rank may be bound to one core. Its launcher has all that the ranks share. */
static int count_cpus(void)
{
	cpu_set_t own[CPUS_MAX / CPU_SETSIZE], parents[ARRAY_SIZE(own)];

	if (sched_getaffinity(0, sizeof(own), own))
		return CPUS_MAX;
	if (!sched_getaffinity(getppid(), sizeof(parents), parents))
		CPU_OR_S(sizeof(own), own, own, parents);
	return CPU_COUNT_S(sizeof(own), own);
}

static void read_launcher_variables(void)
{
	long size, local_size;

	if (launcher_mpi_sizes(&size, &local_size)) {
		launch.is_job = true;
		launch.spans_nodes = size > local_size;
		launch.oversubscribed = local_size > count_cpus();
	}
	if (strtol(getenv("OMPI_MCA_mpi_oversubscribe") ?: "", NULL, 10) > 0)
		launch.oversubscribed = true;
}

void launch_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_launcher_variables);
}

static void forward_log(enum memtug_log_level level, const char *text, void *arg)
{
	FI_LOG(&provider, level <= MEMTUG_LOG_WARNING ? FI_LOG_WARN : FI_LOG_INFO, FI_LOG_EP_CTRL,
	       "%s\n", text);
}

static int check_name(const struct memtug_endpoint *core)
{
	char name[MEMTUG_ADDRESS_MAX];
	int length = memtug_endpoint_address(core, name, sizeof(name));

	if (length <= (int)parameters.name_size)
		return length < 0 ? length : 0;
	FI_WARN(&provider, FI_LOG_EP_CTRL,
		"the address takes %d bytes; open fewer conduits, or raise FI_MEMTUG_NAME_SIZE\n",
		length);
	return -FI_EOVERFLOW;
}

/* @name is that of a setting which exists. */
static struct memtug_setting_info find_setting(struct memtug_endpoint *core, const char *name)
{
	struct memtug_setting_info info = { .size = sizeof(info) };

	for (unsigned int i = 0; !memtug_endpoint_setting(core, i, &info); i++)
		if (!strcmp(info.name, name))
			break;
	return info;
}

static bool is_default(struct memtug_endpoint *core, const char *name)
{
	return !strcmp(find_setting(core, name).source, "default");
}

void launch_init_spin(struct spin_policy *policy, struct memtug_endpoint *core)
{
	const char *spin_us = core ? find_setting(core, "spin_us").value : "0";
	uint64_t limit_us;

	/* The one value that is no number is "forever". */
	spin_init(policy, units_parse_size(spin_us, &limit_us) ? UINT64_MAX : limit_us);
	spin_set_oversubscribed(policy, launch.oversubscribed);
}

/* Adds to @settings what a job needs, and the user has not set. */
static bool add_job_settings(struct memtug_endpoint *core, const char **settings, char *key,
			     size_t size)
{
	/* Open MPI makes this up for each job, for transports that need a key. */
	const char *given = getenv("OMPI_MCA_orte_precondition_transports");
	size_t count = 0;

	/* Only ranks are told the endpoint's name, and nobody connects without the secret in it. */
	if (is_default(core, "trust"))
		settings[count++] = "trust=user";
	if (!launch.spans_nodes)
		return count;
	if (is_default(core, "conduits"))
		settings[count++] = "conduits=auto";
	if (given && is_default(core, "job_key")) {
		snprintf(key, size, "job_key=%s", given);
		settings[count++] = key;
	}
	return count;
}

int launch_open_endpoint(struct memtug_endpoint **core)
{
	/* A receive or a reply that was refused for want of a request could deadlock the job. */
	const char *settings[5] = { "max_requests=1G" };
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.log = forward_log,
	};
	int err = memtug_endpoint_open(&options, core);
	char key[128];

	/* Only an open endpoint can tell what the user has set. */
	if (!err && launch.is_job && add_job_settings(*core, settings + 1, key, sizeof(key))) {
		memtug_endpoint_close(*core);
		err = memtug_endpoint_open(&options, core);
	}
	if (err)
		return log_failure("cannot open an endpoint", err);
	err = check_name(*core);
	if (err)
		memtug_endpoint_close(*core);
	return err;
}
