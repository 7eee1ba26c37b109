// SPDX-License-Identifier: BSD-2-Clause
/*
 * Why a trial failed, and what to do about it.
 *
 * One errno has many causes: EPERM from cross-memory attach may be a filter, Yama or a namespace.
 * So the causes are tested in the order in which the kernel would meet them, and each must have
 * evidence among the two workers' facts. With none, the cause is "unknown".
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "doctor.h"

/* The doctor's pipes and a pair of endpoints need fewer. */
#define DESCRIPTORS_FEW 32
#define DESCRIPTORS_USUAL 1024

static printf_like(4, 5) bool set_cause(struct finding *finding, const char *cause,
					const char *cure, const char *format, ...)
{
	va_list args;

	finding->cause = cause;
	snprintf(finding->cure, REASON_MAX, "%s", cure);
	va_start(args, format);
	vsnprintf(finding->explanation, REASON_MAX, format, args);
	va_end(args);
	return true;
}

static const struct facts *facts_of(const struct failure *failure, unsigned int side)
{
	return &failure->workers[side].facts;
}

static bool namespaces_differ(const struct failure *failure, enum namespace namespace)
{
	uint64_t a = facts_of(failure, 0)->namespaces[namespace];
	uint64_t b = facts_of(failure, 1)->namespaces[namespace];

	return a && b && a != b;
}

bool diagnose_calls(const struct worker workers[PAIR], unsigned int uses, struct finding *finding)
{
	struct facts both = { .denied_calls = workers[0].facts.denied_calls |
					      workers[1].facts.denied_calls };
	char calls[256];

	return denied_calls(&both, uses, calls, sizeof(calls)) &&
	       set_cause(
		       finding, "seccomp",
		       "Allow what it denies in the container's seccomp profile, or in the service's SystemCallFilter.",
		       "A seccomp filter denies %s.", calls);
}

void diagnose_descriptors(const struct facts *facts, uint64_t wanted, struct finding *finding)
{
	set_cause(finding, "descriptors", "", "RLIMIT_NOFILE allows only %" PRIu64 " descriptors.",
		  facts->descriptors);
	snprintf(
		finding->cure, REASON_MAX,
		facts->descriptors_hard >= wanted ?
			"Run \"ulimit -n %" PRIu64 "\" before the job." :
			"Raise the hard limit to %" PRIu64
			": nofile in /etc/security/limits.conf, LimitNOFILE for a service, or the container's ulimit.",
		wanted);
}

void diagnose_pinning(const struct facts *facts, uint64_t size, struct finding *finding)
{
	static const char raise[] =
		"Raise \"ulimit -l\": memlock in /etc/security/limits.conf, LimitMEMLOCK for a service, or the container's ulimit.";
	struct size_text limit;

	if (facts->pin_limit < size && facts->pin_limit < facts->memlock)
		set_cause(
			finding, "pin-cap",
			"Raise max_user_pinned_bytes or max_pinned_bytes in /sys/module/memtug/parameters.",
			"The administrator lets a user pin only %s.",
			units_format_size(facts->pin_limit, &limit));
	else if (facts->memlock < size)
		set_cause(finding, "memlock", raise, "RLIMIT_MEMLOCK allows only %s to be pinned.",
			  facts->memlock ? units_format_size(facts->memlock, &limit) : "0 bytes");
	else
		set_cause(
			finding, "pins-in-use",
			"See who has them with \"memtug top\", or raise RLIMIT_MEMLOCK and the module's caps.",
			"This much may be pinned, but not on top of the pins that the user or the node has already.");
}

static bool diagnose_by_descriptors(const struct failure *failure, struct finding *finding)
{
	const struct outcome *outcome = &failure->trial->outcome;
	struct facts facts = *facts_of(failure, failure->trial->side);

	if (outcome->error != -EMFILE && !strstr(outcome->text, strerror(EMFILE)))
		return false;
	if (failure->trial->step == STEP_START)
		facts_gather(&facts);
	diagnose_descriptors(&facts, facts.descriptors + DESCRIPTORS_USUAL, finding);
	return true;
}

/* A connection that was cut may follow from a shortage at its other end. */
static bool diagnose_by_few_descriptors(const struct failure *failure, struct finding *finding)
{
	for (int side = 0; side < PAIR; side++) {
		const struct facts *facts = facts_of(failure, side);

		if (facts->descriptors && facts->descriptors < DESCRIPTORS_FEW) {
			diagnose_descriptors(facts, facts->descriptors + DESCRIPTORS_USUAL,
					     finding);
			return true;
		}
	}
	return false;
}

static bool diagnose_by_seccomp(const struct failure *failure, struct finding *finding)
{
	return diagnose_calls(failure->workers, failure->uses & ~USE_BACKGROUND, finding) ||
	       (failure->trial->signal == SIGSYS &&
		(diagnose_calls(failure->workers, ~0u, finding) ||
		 set_cause(
			 finding, "seccomp",
			 "Allow the call, whose number is in the kernel's audit log, in the seccomp profile.",
			 "A seccomp filter killed the process.")));
}

static bool diagnose_by_command(const struct failure *failure, struct finding *finding)
{
	return failure->trial->step == STEP_START &&
	       failure->workers[failure->trial->side].command &&
	       set_cause(
		       finding, "command",
		       "End the command with the same version of memtug, and have it pass standard input and output on unchanged.",
		       "The command did not start the second process.");
}

static bool diagnose_by_opening(const struct failure *failure, struct finding *finding)
{
	const struct trial *trial = failure->trial;
	int err = trial->outcome.error;

	if (trial->step != STEP_OPEN || err == -ECHILD || err == -ENOMEM || err == -ENFILE)
		return false;
	if (!facts_of(failure, trial->side)->namespaces[NAMESPACE_NET] &&
	    strstr(trial->outcome.text, "cannot listen"))
		return set_cause(
			finding, "namespaces", "Mount /proc in the container.",
			"Sockets in socket_dir are reached through /proc, which is missing.");
	return set_cause(
		finding, "setting",
		"Correct it, in the environment or the settings file, or mend the file or directory that it names.",
		"A setting is wrong, or names something that cannot be used.");
}

static bool diagnose_by_connecting(const struct failure *failure, struct finding *finding)
{
	const struct facts *a = facts_of(failure, 0), *b = facts_of(failure, 1);
	const struct worker *workers = failure->workers;
	const char *share = "Set socket_dir on both sides to one directory that both have mounted.";

	if (failure->trial->step != STEP_CONNECT)
		return false;
	if (*a->boot && *b->boot && memcmp(a->boot, b->boot, sizeof(a->boot)) != 0)
		return set_cause(finding, "other-node",
				 "Use a conduit: \"memtug info --transports\" lists them.",
				 "The two processes run on different kernels.");
	if (memcmp(workers[0].directory, workers[1].directory, sizeof(workers->directory)) != 0)
		return set_cause(finding, "namespaces", share,
				 "The two processes do not see the same directory as socket_dir.");
	if (!workers[0].directory[1] && namespaces_differ(failure, NAMESPACE_NET))
		return set_cause(
			finding, "namespaces", share,
			"The two processes are in different network namespaces, which abstract sockets do not cross.");
	if (a->user_unmapped || b->user_unmapped)
		return set_cause(
			finding, "namespaces", "Map the user, to an id other than 65534.",
			"The user reads as the id of all those that the user namespace does not map, so peers cannot be told from strangers.");
	return failure->trial->outcome.error == -EACCES &&
	       set_cause(finding, "user", "Run both as the same user of the node.",
			 "The two processes belong to different users.");
}

static bool diagnose_by_absence(const struct facts *facts, struct finding *finding)
{
	static const char *const bars[] = {
		[BAR_SECURE_BOOT] = "Secure Boot is on",
		[BAR_LOCKDOWN] = "the kernel is locked down, as under Secure Boot",
		[BAR_SIG_ENFORCE] = "module.sig_enforce is set, as under Secure Boot",
	};

	if (facts->module_bar == BAR_DISABLED)
		return set_cause(
			finding, "module-absent",
			"Have it loaded early in the next boot, through /etc/modules-load.d.",
			"The module is not loaded, and kernel.modules_disabled forbids loading any.");
	if (facts->module_bar != BAR_NONE && facts->module_bar < ARRAY_SIZE(bars))
		return set_cause(
			finding, "secure-boot",
			"Sign the module, enrol the key, reboot, and run \"modprobe memtug\". DKMS signs it by itself, with a key that \"mokutil --import /var/lib/dkms/mok.pub\" enrols.",
			"The module is not loaded, and %s, so it needs a signature that the kernel trusts.",
			bars[facts->module_bar]);
	if (facts->module_installed)
		return set_cause(finding, "module-absent", "Run \"modprobe memtug\" as root.",
				 "The module is installed, but not loaded.");
	return set_cause(
		finding, "module-absent",
		"On the node, install memtug-dkms and the kernel's headers, and run \"modprobe memtug\" as root.",
		"The module is not loaded, and is not to be seen among this kernel's.");
}

static bool diagnose_by_device(const struct facts *facts, struct finding *finding)
{
	switch (facts->module_error) {
	case -ENODEV:
		if (facts->module_minor < 0)
			return diagnose_by_absence(facts, finding);
		return set_cause(finding, "device-missing",
				 "Pass the node's " DEVICE_PATH
				 " into the container, and again after each load of the module.",
				 "The module is loaded, as device 10:%d, but " DEVICE_PATH " %s.",
				 facts->module_minor,
				 facts->device_mode ? "is not that" : "does not exist here");
	case -EACCES:
		if (facts->device_nodev)
			return set_cause(finding, "device-permissions", "Mount it without nodev.",
					 DEVICE_PATH " lies on a mount that forbids devices.");
		return set_cause(
			finding, "device-permissions",
			"As root, put the udev rule KERNEL==\"memtug\", MODE=\"0666\" in /etc/udev/rules.d/99-memtug.rules, and run \"udevadm trigger --name-match=memtug\". Opening the device grants nothing. If the mode allows it already, a security module forbids it.",
			"This user may not open " DEVICE_PATH
			", which has mode %03o and belongs to user %u.",
			facts->device_mode & 0777, facts->device_owner);
	case -EPERM:
		return set_cause(
			finding, "device-permissions",
			"Give the container the device, or the service DeviceAllow=" DEVICE_PATH
			".",
			"The cgroup does not allow device 10:%d.", facts->module_minor);
	case -ESHUTDOWN:
		return set_cause(
			finding, "module-draining",
			"Finish the upgrade, or write N to /sys/module/memtug/parameters/drain.",
			"The administrator is draining the module.");
	case -EPROTONOSUPPORT:
		return set_cause(finding, "module-version",
				 "Install a module and a library of the same major version.",
				 "The module has an interface that this library does not know.");
	default:
		return false;
	}
}

static bool diagnose_by_module(const struct failure *failure, struct finding *finding)
{
	const struct trial *trial = failure->trial;
	const struct facts *owner = facts_of(failure, !trial->origin);

	if (!(failure->uses & USE_MODULE) || trial->step < STEP_TRANSFER)
		return false;
	if (diagnose_by_device(facts_of(failure, 0), finding) ||
	    diagnose_by_device(facts_of(failure, 1), finding))
		return true;
	/* Without live regions, which the module refuses an undumpable owner, all must be pinned. */
	if (!strstr(trial->outcome.text, "pinning would exceed"))
		return false;
	diagnose_pinning(owner, trial->size, finding);
	return true;
}

void diagnose_hung_dma(const char *channels, struct finding *finding)
{
	set_cause(finding, "dma-hung",
		  "Look in the kernel's log, and reload the engine's driver or the module as root.",
		  "The module has given up %s, for not finishing a copy.", channels);
}

static bool diagnose_by_uring(const struct failure *failure, struct finding *finding)
{
	int disabled = facts_of(failure, failure->trial->origin)->uring_disabled;

	if (!(failure->uses & USE_BACKGROUND))
		return false;
	if (disabled)
		return set_cause(finding, "io-uring",
				 "Run \"sysctl kernel.io_uring_disabled=0\" as root.",
				 "kernel.io_uring_disabled is %d.", disabled);
	if (diagnose_calls(failure->workers, USE_BACKGROUND, finding))
		return true;
	return failure->trial->outcome.error == -EOPNOTSUPP &&
	       set_cause(
		       finding, "io-uring",
		       "Leave async_threshold at its default, and use a library built with liburing on a kernel that has io_uring.",
		       "io_uring is switched off or left out.");
}

static bool diagnose_by_yama(const struct failure *failure, struct finding *finding)
{
	int scope = facts_of(failure, failure->trial->origin)->yama;
	struct trial permitted = *failure->trial;

	if (scope >= 2)
		return set_cause(
			finding, "yama",
			scope == 2 ?
				"Load the module, which needs no ptrace rights, or run \"sysctl kernel.yama.ptrace_scope=1\" as root." :
				"Load the module, which needs no ptrace rights. Only a reboot lowers this scope.",
			"Yama's ptrace_scope is %d, which allows it to %s.", scope,
			scope == 2 ? "administrators only" : "nobody");
	if (scope != 1)
		return false;
	/* Two children of this process can show that the cure works. A command may go anywhere. */
	permitted.setting = "ptracer=parent";
	if (!failure->workers[1].command && probe_try(failure->workers, &permitted))
		return false;
	return set_cause(
		finding, "yama",
		"Start the job with \"memtug run\", or set ptracer to parent or any, or load the module.",
		"Yama's ptrace_scope is 1, which keeps processes from attaching to any but their descendants.");
}

static bool diagnose_by_ptrace(const struct failure *failure, struct finding *finding)
{
	const struct trial *trial = failure->trial;
	const char *text = trial->outcome.text;

	if (!(failure->uses & USE_CMA) || trial->step != STEP_TRANSFER)
		return false;
	if (strstr(text, "pid namespace"))
		return set_cause(
			finding, "namespaces",
			"Put both in one pid namespace, or load the module, which needs no pid.",
			"One process cannot see the other from its pid namespace.");
	if (strstr(text, "the kernel lacks it"))
		return set_cause(finding, "kernel", "Load the module, or use another kernel.",
				 "The kernel was built without CONFIG_CROSS_MEMORY_ATTACH.");
	if (!strstr(text, "not permitted"))
		return false;
	if (namespaces_differ(failure, NAMESPACE_USER))
		return set_cause(
			finding, "namespaces",
			"Put both in one user namespace, or load the module, which needs no ptrace rights.",
			"One process has no ptrace rights in the other's user namespace.");
	if (facts_of(failure, !trial->origin)->undumpable)
		return set_cause(
			finding, "undumpable",
			"Make the program readable and not set-id, or have it call prctl(PR_SET_DUMPABLE, 1).",
			"The owner is not dumpable, so no other process may attach to it.");
	return diagnose_by_yama(failure, finding);
}

void diagnose(const struct failure *failure, struct finding *finding)
{
	static bool (*const suspects[])(const struct failure *failure, struct finding *finding) = {
		diagnose_by_descriptors, diagnose_by_command,	 diagnose_by_seccomp,
		diagnose_by_opening,	 diagnose_by_connecting, diagnose_by_module,
		diagnose_by_uring,	 diagnose_by_ptrace,	 diagnose_by_few_descriptors,
	};

	for (size_t i = 0; i < ARRAY_SIZE(suspects); i++)
		if (suspects[i](failure, finding))
			return;
	set_cause(
		finding, "unknown",
		"Look in the kernel's log and the audit log for a refusal by AppArmor or SELinux, and run this under \"strace -f\".",
		"None of the known causes fits.");
}
