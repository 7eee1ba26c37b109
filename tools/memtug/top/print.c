// SPDX-License-Identifier: BSD-2-Clause
/* A sample as a table, busiest process first, or as JSON. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "top.h"

#define COLUMNS "%7s %-8.8s %-15s %5s %6s %6s %-13s %8s %6s %s"

/* It sets no mode of the terminal's, so there is nothing to restore however the command ends. */
#define HOME "\033[H"
#define CLEAR_LINE "\033[K"
#define CLEAR_REST "\033[J"

struct canvas {
	bool screen;
	int rows; /* that are left */
	int columns;
};

struct paths_text {
	char text[48];
};

static const char *path_label(int path)
{
	return path <= MEMTUG_PATH_COPY ? memtug_path_name(path) : "conduit";
}

static printf_like(2, 3) void print_row(struct canvas *canvas, const char *format, ...)
{
	char text[512];
	va_list args;

	if (canvas->rows <= 0)
		return;
	canvas->rows--;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("%s%.*s\n", canvas->screen ? CLEAR_LINE : "", canvas->columns, text);
}

static const char *format_rounded(double bytes, struct size_text *buffer)
{
	static const char *const units[] = { "", "K", "M", "G", "T", "P", "E" };
	size_t unit = 0;

	for (; bytes >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		bytes /= 1024;
	snprintf(buffer->text, sizeof(buffer->text), "%.*f%s", unit && bytes < 9.95, bytes,
		 units[unit]);
	return buffer->text;
}

static double recent_bytes(const struct amount amounts[PATH_COUNT])
{
	double sum = 0;

	for (int path = 0; path < PATH_COUNT; path++)
		sum += (double)amounts[path].recent;
	return sum;
}

/* Those in use, busiest first; or if there is none, those that have been, in brackets. */
static const char *list_paths(const struct flows *flows, struct paths_text *buffer)
{
	bool idle = recent_bytes(flows->in) + recent_bytes(flows->out) == 0;
	char *end = buffer->text;
	uint64_t bytes[PATH_COUNT];

	for (int path = 0; path < PATH_COUNT; path++)
		bytes[path] = idle ? flows->in[path].total + flows->out[path].total :
				     flows->in[path].recent + flows->out[path].recent;
	for (;;) {
		int most = 0;

		for (int path = 1; path < PATH_COUNT; path++)
			most = bytes[path] > bytes[most] ? path : most;
		if (!bytes[most])
			break;
		bytes[most] = 0;
		end = stpcpy(end, end > buffer->text ? "," : idle ? "(" : "");
		end = stpcpy(end, path_label(most));
	}
	stpcpy(end, end == buffer->text ? "-" : idle ? ")" : "");
	return buffer->text;
}

static void print_peer(struct canvas *canvas, const struct connection *peer, double seconds)
{
	struct size_text in, out;
	struct paths_text paths;
	char name[32];

	if (peer->pid)
		snprintf(name, sizeof(name), "pid %d", peer->pid);
	else
		snprintf(name, sizeof(name), "%016" PRIx64, peer->id);
	print_row(canvas, "%16s %-21s %6s %6s %s%s", "peer", name,
		  format_rounded(recent_bytes(peer->flows.in) / seconds, &in),
		  format_rounded(recent_bytes(peer->flows.out) / seconds, &out),
		  list_paths(&peer->flows, &paths),
		  peer->flags & (MEMTUG_PEER_FAST_SEND | MEMTUG_PEER_FAST_RECEIVE) ? " fast-box" :
										     "");
}

static void print_process(struct canvas *canvas, const struct process *process, double seconds)
{
	struct size_text in, out, module = { "-" }, pinned;
	struct paths_text paths;
	char pid[16], peers[16];

	snprintf(pid, sizeof(pid), "%d", process->pid);
	snprintf(peers, sizeof(peers), "%u", process->peers);
	if (process->module.present)
		format_rounded((double)process->module.copied.recent / seconds, &module);
	print_row(canvas, COLUMNS, pid, process->user, process->command,
		  process->overflowing ? "?" : peers,
		  format_rounded(recent_bytes(process->flows.in) / seconds, &in),
		  format_rounded(recent_bytes(process->flows.out) / seconds, &out),
		  list_paths(&process->flows, &paths), module.text,
		  format_rounded((double)process->pinned, &pinned), process->cgroup);
}

static void print_summary(struct canvas *canvas, const struct sample *sample)
{
	const struct module_use *module = &sample->module;
	struct size_text pinned, copied;

	if (module->present)
		print_row(canvas,
			  "Module: %" PRIu64 " regions, %" PRIu64
			  " mappings, %s pinned, %s/s copied",
			  module->regions, module->mappings,
			  format_rounded((double)module->pinned, &pinned),
			  format_rounded((double)module->copied.recent / sample->seconds, &copied));
	else
		print_row(canvas, "Module: not loaded");
	print_row(canvas, "Processes: %zu%s", sample->count,
		  sample->hidden ? ", of those that this user may look at" : "");
	print_row(canvas, COLUMNS, "PID", "USER", "COMMAND", "PEERS", "IN/s", "OUT/s", "PATHS",
		  "MODULE/s", "PINNED", "CGROUP");
}

static double load_of(const struct process *process)
{
	return process->count ? recent_bytes(process->flows.in) + recent_bytes(process->flows.out) :
				(double)process->module.copied.recent;
}

static int busiest_first(const void *a, const void *b)
{
	const struct process *x = a, *y = b;

	return (load_of(x) < load_of(y)) - (load_of(x) > load_of(y)) ?: x->pid - y->pid;
}

void print_sample(const struct sample *sample, bool peers, bool screen)
{
	struct process *sorted = allocate_or_exit(sample->count, sizeof(*sorted));
	struct canvas canvas = { screen, INT_MAX, INT_MAX };
	struct winsize size;

	if (screen && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		canvas = (struct canvas){ screen, size.ws_row - 1, size.ws_col };
	memcpy(sorted, sample->processes, sample->count * sizeof(*sorted));
	qsort(sorted, sample->count, sizeof(*sorted), busiest_first);
	fputs(screen ? HOME : "", stdout);
	print_summary(&canvas, sample);
	for (const struct process *process = sorted; process < sorted + sample->count; process++) {
		print_process(&canvas, process, sample->seconds);
		for (size_t i = 0; i < process->name_count; i++)
			print_row(&canvas, "%16s %s", process->names[i].role,
				  process->names[i].text);
		for (size_t i = 0; peers && i < process->count; i++)
			if (connection_is_live(&process->connections[i]))
				print_peer(&canvas, &process->connections[i], sample->seconds);
	}
	fputs(screen ? CLEAR_REST : "", stdout);
	free(sorted);
}

static void print_amount_json(const char *name, const struct amount *amount, double seconds)
{
	printf("\"%s_bytes\":%" PRIu64 ",\"%s_rate\":%.0f", name, amount->total, name,
	       (double)amount->recent / seconds);
}

static void print_flows_json(const struct flows *flows, double seconds)
{
	for (int path = 0; path < PATH_COUNT; path++) {
		printf("%s\"%s\":{", path ? "," : ",\"paths\":{", path_label(path));
		print_amount_json("in", &flows->in[path], seconds);
		putchar(',');
		print_amount_json("out", &flows->out[path], seconds);
		putchar('}');
	}
	putchar('}');
}

static void print_module_json(const struct module_use *module, double seconds)
{
	if (!module->present) {
		printf(",\"module\":null");
		return;
	}
	printf(",\"module\":{\"regions\":%" PRIu64 ",\"mappings\":%" PRIu64
	       ",\"pinned_bytes\":%" PRIu64 ",",
	       module->regions, module->mappings, module->pinned);
	print_amount_json("copied", &module->copied, seconds);
	putchar('}');
}

static void print_peer_json(const char *before, const struct connection *peer, double seconds)
{
	printf("%s{\"endpoint\":\"%016" PRIx64 "\",\"pid\":", before, peer->id);
	if (peer->pid)
		printf("%d", peer->pid);
	else
		printf("null");
	printf(",\"fast_send\":%s,\"fast_receive\":%s",
	       peer->flags & MEMTUG_PEER_FAST_SEND ? "true" : "false",
	       peer->flags & MEMTUG_PEER_FAST_RECEIVE ? "true" : "false");
	print_flows_json(&peer->flows, seconds);
	putchar('}');
}

static void print_names_json(const struct process *process)
{
	printf(",\"names\":[");
	for (size_t i = 0; i < process->name_count; i++) {
		json_string(i ? ",{" : "{", "role", process->names[i].role);
		json_string(",", "name", process->names[i].text);
		putchar('}');
	}
	putchar(']');
}

static void print_process_json(const struct process *process, double seconds)
{
	unsigned int printed = 0;

	printf("{\"pid\":%d,\"uid\":%u", process->pid, process->uid);
	json_string(",", "user", process->user);
	json_string(",", "command", process->command);
	json_string(",", "cgroup", process->cgroup);
	printf(",\"pinned_bytes\":%" PRIu64 ",\"complete\":%s", process->pinned,
	       process->overflowing ? "false" : "true");
	print_module_json(&process->module, seconds);
	print_flows_json(&process->flows, seconds);
	print_names_json(process);
	printf(",\"endpoints\":[");
	for (size_t i = 0; i < process->count; i++)
		if (!process->connections[i].id)
			printf("%s\"%016" PRIx64 "\"", printed++ ? "," : "",
			       process->connections[i].endpoint);
	printf("],\"peers\":[");
	printed = 0;
	for (size_t i = 0; i < process->count; i++)
		if (connection_is_live(&process->connections[i]))
			print_peer_json(printed++ ? "," : "", &process->connections[i], seconds);
	printf("]}");
}

void print_sample_json(const struct sample *sample)
{
	printf("{\"seconds\":%.6f,\"hidden\":%u", sample->seconds, sample->hidden);
	print_module_json(&sample->module, sample->seconds);
	printf(",\"processes\":[");
	for (size_t i = 0; i < sample->count; i++) {
		fputs(i ? "," : "", stdout);
		print_process_json(&sample->processes[i], sample->seconds);
	}
	puts("]}");
}
