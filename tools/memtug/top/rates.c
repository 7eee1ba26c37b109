// SPDX-License-Identifier: BSD-2-Clause
/* What two samples say together: how much has moved between them, and who is whose peer. */
#include <stdlib.h>

#include "top.h"

/* Peers are of one user, so no other can pass for one by claiming its name. */
struct name {
	uint64_t endpoint;
	uid_t uid;
	pid_t pid;
};

static int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int connection_order(const void *a, const void *b)
{
	const struct connection *x = a, *y = b;

	return compare_u64(x->endpoint, y->endpoint) ?: compare_u64(x->id, y->id);
}

static int name_order(const void *a, const void *b)
{
	const struct name *x = a, *y = b;

	return compare_u64(x->endpoint, y->endpoint) ?: compare_u64(x->uid, y->uid);
}

static int process_order(const void *a, const void *b)
{
	return compare_u64(((const struct process *)a)->pid, ((const struct process *)b)->pid);
}

static uint64_t counter_delta(uint64_t from, uint64_t to)
{
	return to > from ? to - from : 0;
}

static struct connection *find_connection(const struct process *process, uint64_t endpoint,
					  uint64_t id)
{
	return bsearch(&(struct connection){ endpoint, .id = id }, process->connections,
		       process->count, sizeof(*process->connections), connection_order);
}

/* What a removed peer had is now among its endpoint's former ones. */
static void subtract_previous(struct process *process, const struct connection *old)
{
	struct connection *current = find_connection(process, old->endpoint, old->id) ?:
					     find_connection(process, old->endpoint, 0);

	for (int path = 0; current && path < PATH_COUNT; path++) {
		struct amount *in = &current->flows.in[path], *out = &current->flows.out[path];

		in->recent = counter_delta(old->flows.in[path].total, in->recent);
		out->recent = counter_delta(old->flows.out[path].total, out->recent);
	}
}

static void add_amount(struct amount *sum, const struct amount *part)
{
	sum->total += part->total;
	sum->recent += part->recent;
}

/* A process that is new since @old has done everything recently. */
static void compare_process(struct process *process, const struct process *old)
{
	for (size_t i = 0; i < process->count; i++) {
		struct flows *flows = &process->connections[i].flows;

		for (int path = 0; path < PATH_COUNT; path++) {
			flows->in[path].recent = flows->in[path].total;
			flows->out[path].recent = flows->out[path].total;
		}
	}
	for (size_t i = 0; old && i < old->count; i++)
		subtract_previous(process, &old->connections[i]);
	process->module.copied.recent = counter_delta(old ? old->module.copied.total : 0,
						      process->module.copied.total);
}

bool connection_is_live(const struct connection *connection)
{
	bool live = connection->flags & MEMTUG_PEER_CONNECTED;

	for (int path = 0; path < PATH_COUNT; path++)
		live |= connection->flows.in[path].recent || connection->flows.out[path].recent;
	return live && connection->id;
}

static void sum_up(struct process *process)
{
	for (size_t i = 0; i < process->count; i++) {
		const struct connection *connection = &process->connections[i];

		process->endpoints += !connection->id;
		process->peers += connection_is_live(connection);
		for (int path = 0; path < PATH_COUNT; path++) {
			add_amount(&process->flows.in[path], &connection->flows.in[path]);
			add_amount(&process->flows.out[path], &connection->flows.out[path]);
		}
	}
}

/* Fills @names with those of every endpoint, and returns how many. */
static size_t list_names(const struct sample *sample, struct name *names)
{
	size_t count = 0;

	for (size_t i = 0; i < sample->count; i++) {
		const struct process *process = &sample->processes[i];

		for (size_t k = 0; k < process->count; k++)
			if (!process->connections[k].id)
				names[count++] = (struct name){ process->connections[k].endpoint,
								process->uid, process->pid };
	}
	qsort(names, count, sizeof(*names), name_order);
	return count;
}

static void find_peers(struct sample *sample, size_t endpoints)
{
	struct name *names = allocate_or_exit(endpoints, sizeof(*names));
	size_t count = list_names(sample, names);

	for (size_t i = 0; i < sample->count; i++) {
		const struct process *process = &sample->processes[i];

		for (size_t k = 0; k < process->count; k++) {
			struct name wanted = { process->connections[k].id, .uid = process->uid };
			const struct name *name = bsearch(&wanted, names, count, sizeof(*names),
							  name_order);

			process->connections[k].pid = name ? name->pid : 0;
		}
	}
	free(names);
}

void sample_compare(struct sample *sample, const struct sample *before)
{
	size_t endpoints = 0;

	sample->seconds = (double)(sample->ns - before->ns) / 1e9;
	sample->module.copied.recent = counter_delta(before->module.copied.total,
						     sample->module.copied.total);
	for (size_t i = 0; i < sample->count; i++) {
		struct process *process = &sample->processes[i];
		const struct process *old = bsearch(process, before->processes, before->count,
						    sizeof(*process), process_order);

		compare_process(process,
				old && old->start_time == process->start_time ? old : NULL);
		sum_up(process);
		endpoints += process->endpoints;
	}
	find_peers(sample, endpoints);
}
