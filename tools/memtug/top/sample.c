// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the processes that have an endpoint or the module open, and reads them.
 *
 * All of it comes through /proc, so the kernel decides who may see what. A process may vanish at any
 * point, and is then left out. Its name, cgroup and counters are whatever it likes.
 */
#include <dirent.h>
#include <errno.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wctype.h>

#include "procfs.h"
#include "bench/rank.h"
#include "shm/name_label.h"
#include "top.h"

#define MODULE_TOTALS "/sys/class/misc/memtug/"
#define CONNECTIONS_MAX (1 << 21) /* in a sample, which bounds its memory */
#define STAT_START_TIME 20 /* the field of /proc/PID/stat, counting from the one after the name */
#define TEXT_MAX 8192
#define NAMES_MAX 1024 /* of one process */

struct scan {
	struct sample *sample;
	size_t process_room;
	size_t connections;
	struct memtug_traffic *entries;
	size_t entry_room;
};

void *allocate_or_exit(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (memory)
		return memory;
	complain("out of memory");
	exit(STATUS_FAILED);
}

/* Returns how many entries the scan now holds, or an error. */
static int read_entries(struct scan *scan, pid_t pid)
{
	for (;;) {
		int count;

		scan->entries->size = sizeof(*scan->entries);
		count = memtug_traffic_read(pid, scan->entries, scan->entry_room);
		if (count < 0 || (size_t)count <= scan->entry_room)
			return count;
		free(scan->entries);
		scan->entry_room = 2 * (size_t)count;
		scan->entries = allocate_or_exit(scan->entry_room, sizeof(*scan->entries));
	}
}

static void keep_entries(struct process *process, const struct memtug_traffic *entries, int count)
{
	process->count = count;
	process->connections = allocate_or_exit(count, sizeof(*process->connections));
	for (int i = 0; i < count; i++) {
		const struct memtug_traffic *entry = &entries[i];
		const struct memtug_flow flows[PATH_COUNT] = { entry->mapped, entry->device,
							       entry->cma, entry->copy,
							       entry->conduit };
		struct connection *connection = &process->connections[i];

		*connection = (struct connection){ entry->endpoint, entry->peer,
						   .flags = entry->flags };
		for (int path = 0; path < PATH_COUNT; path++) {
			connection->flows.in[path].total = flows[path].in;
			connection->flows.out[path].total = flows[path].out;
		}
	}
}

static void add_descriptor(struct module_use *module, pid_t pid, const char *name)
{
	char text[1024];

	read_text(text, sizeof(text), "/proc/%d/fdinfo/%s", pid, name);
	module->present |= !!text_field(text, "memtug-regions:");
	module->regions += text_number(text, "memtug-regions:");
	module->mappings += text_number(text, "memtug-mappings:");
	module->pinned += text_number(text, "memtug-pinned-bytes:");
	module->copied.total += text_number(text, "memtug-copied-bytes:");
}

static const char *role_of(char kind)
{
	if (kind == NAME_SERVER)
		return "server";
	return kind == NAME_PUBLISHER ? "publisher" : kind == NAME_SUBSCRIBER ? "subscriber" : NULL;
}

/* Whether a name is UTF-8 that is safe to print, whatever the user's locale. */
static bool is_printable(const char *name)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
	wchar_t wide[MEMTUG_NAME_MAX + 1];
	bool printable = mbstowcs(wide, name, ARRAY_SIZE(wide)) < ARRAY_SIZE(wide);

	for (const wchar_t *at = wide; printable && *at; at++)
		printable = iswprint(*at);
	uselocale(before);
	if (utf8)
		freelocale(utf8);
	return printable;
}

/* @label is the rest of a descriptor's link, after NAME_LABEL. Any process can make one up. */
static void add_name(struct process *process, char *label)
{
	static const char end[] = " (deleted)";
	size_t length = strlen(label), count = process->name_count;
	struct process_name *names;

	if (length <= 2 + strlen(end) || length > 2 + MEMTUG_NAME_MAX + strlen(end))
		return;
	label[length - strlen(end)] = '\0';
	if (!role_of(*label) || count == NAMES_MAX)
		return;
	names = reallocarray(process->names, count + 1, sizeof(*names));
	if (!names)
		return;
	names[count].role = role_of(*label);
	if (is_printable(label + 2))
		strcpy(names[count].text, label + 2);
	else
		copy_printable(names[count].text, sizeof(names->text), label + 2);
	process->names = names;
	process->name_count++;
}

/* This finds its names, and programs that use the ioctls, XPMEM or KNEM too. */
static void read_descriptors(struct process *process)
{
	static const char labelled[] = "/memfd:" NAME_LABEL;
	const struct dirent *entry;
	pid_t pid = process->pid;
	char text[512];
	DIR *directory;

	snprintf(text, sizeof(text), "/proc/%d/fd", pid);
	directory = opendir(text);
	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		ssize_t length = readlinkat(dirfd(directory), entry->d_name, text,
					    sizeof(text) - 1);

		text[length < 0 ? 0 : length] = '\0';
		if (!strncmp(text, labelled, strlen(labelled)))
			add_name(process, text + strlen(labelled));
		else if (strstr(text, "/memtug") || strstr(text, "/knem"))
			add_descriptor(&process->module, pid, entry->d_name);
	}
	closedir(directory);
}

/* "PID (NAME) S PARENT ...", where the name may hold anything. */
static bool read_identity(struct process *process)
{
	char text[1024], *name, *field;

	read_text(text, sizeof(text), "/proc/%d/stat", process->pid);
	name = strchr(text, '(');
	field = strrchr(text, ')');
	if (!name || !field)
		return false;
	*field++ = '\0';
	copy_printable(process->command, sizeof(process->command), name + 1);
	for (int i = 1; i < STAT_START_TIME && field; i++)
		field = strchr(field + 1, ' ');
	process->start_time = field ? strtoull(field, NULL, 10) : 0;
	return true;
}

/* A look-up may go to a server, and neighbours in the list are mostly one user's. */
static void look_up_user(struct process *process)
{
	static char name[sizeof(process->user)];
	static uid_t named;

	if (!*name || named != process->uid) {
		const struct passwd *user = getpwuid(process->uid);

		named = process->uid;
		if (user)
			copy_printable(name, sizeof(name), user->pw_name);
		else
			snprintf(name, sizeof(name), "%u", named);
	}
	strcpy(process->user, name);
}

static bool read_status(struct process *process)
{
	static char text[1 << 20]; /* the list of groups comes before VmPin, and can be long */
	const char *ids;
	char *effective;

	read_text(text, sizeof(text), "/proc/%d/status", process->pid);
	ids = text_field(text, "Uid:");
	if (!ids)
		return false;
	strtoul(ids, &effective, 10);
	process->uid = strtoul(effective, NULL, 10);
	process->pinned = text_number(text, "VmPin:") * 1024;
	look_up_user(process);
	return true;
}

/* That of version 2, unless only the memory controller of version 1 says anything. */
static void read_cgroup(struct process *process)
{
	const char *path, *memory;
	char text[TEXT_MAX];

	read_text(text, sizeof(text), "/proc/%d/cgroup", process->pid);
	path = text_field(text, "0::");
	memory = strstr(text, ":memory:");
	if (memory && (!path || !strncmp(path, "/\n", 2)))
		path = memory + strlen(":memory:");
	copy_printable(process->cgroup, sizeof(process->cgroup), path ? path : "");
}

static void append_process(struct scan *scan, const struct process *process)
{
	struct sample *sample = scan->sample;

	if (sample->count == scan->process_room) {
		struct process *larger = allocate_or_exit(2 * sample->count, sizeof(*larger));

		memcpy(larger, sample->processes, sample->count * sizeof(*larger));
		free(sample->processes);
		sample->processes = larger;
		scan->process_room *= 2;
	}
	sample->processes[sample->count++] = *process;
	scan->connections += process->count;
}

static int sample_process(struct scan *scan, pid_t pid)
{
	struct process process = { .pid = pid };
	int count = read_entries(scan, pid);

	scan->sample->hidden += count == -EACCES;
	if (count < 0 && count != -EOVERFLOW)
		return count;
	process.overflowing = count < 0 || scan->connections + count > CONNECTIONS_MAX;
	read_descriptors(&process);
	if (!count && !process.module.present && !process.name_count)
		return 0;
	read_cgroup(&process);
	if (!read_identity(&process) || !read_status(&process)) {
		free(process.names);
		return 0;
	}
	keep_entries(&process, scan->entries, process.overflowing ? 0 : count);
	qsort(process.connections, process.count, sizeof(*process.connections), connection_order);
	append_process(scan, &process);
	return 0;
}

/* Once, since every sample would say it again. */
static void warn_of_other_release(void)
{
	static bool warned;

	if (!warned)
		complain("%s; such processes are left out", memtug_last_error());
	warned = true;
}

static void sample_all(struct scan *scan)
{
	DIR *directory = opendir("/proc");
	const struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		int err = pid > 0 ? sample_process(scan, pid) : 0;

		if (err == -EPROTONOSUPPORT)
			warn_of_other_release();
		/* To go on would be to show an idle node. */
		if (err == -EMFILE || err == -ENFILE || err == -ENOMEM) {
			complain("%s", memtug_last_error());
			exit(STATUS_FAILED);
		}
	}
	if (!directory || access("/proc/self/fd", F_OK)) {
		complain("cannot read /proc: %s", strerror(errno));
		exit(STATUS_FAILED);
	}
	closedir(directory);
}

int sample_take(struct sample *sample, pid_t only)
{
	int64_t regions = read_number(MODULE_TOTALS "regions", -1);
	struct scan scan = { sample, .process_room = 1, .entry_room = 1 };
	int err = 0;

	*sample = (struct sample){
		.ns = now_ns(),
		.module.present = regions >= 0,
		.module.regions = regions,
		.module.mappings = read_number(MODULE_TOTALS "mappings", 0),
		.module.pinned = read_number(MODULE_TOTALS "pinned_bytes", 0),
		.module.copied.total = read_number(MODULE_TOTALS "copied_bytes", 0),
		.processes = allocate_or_exit(scan.process_room, sizeof(*sample->processes)),
	};
	scan.entries = allocate_or_exit(scan.entry_room, sizeof(*scan.entries));
	if (only)
		err = sample_process(&scan, only);
	else
		sample_all(&scan);
	free(scan.entries);
	return err;
}

void sample_free(struct sample *sample)
{
	for (size_t i = 0; i < sample->count; i++) {
		free(sample->processes[i].connections);
		free(sample->processes[i].names);
	}
	free(sample->processes);
}
