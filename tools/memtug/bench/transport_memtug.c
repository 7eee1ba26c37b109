// SPDX-License-Identifier: BSD-2-Clause
/*
 * The benchmark's transport by libmemtug, used as a runtime would: short messages go at once with
 * no request, one counter sees the rest end, and the library does the waiting.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "transport_memtug.h"

#define TAG 1

/* Idle turns between two looks at the peers. */
#define SPINS 1024

_Noreturn void port_fail(const struct rank *rank, int err, const char *doing)
{
	rank_fail(rank, err == -EOPNOTSUPP ? STATUS_UNAVAILABLE : STATUS_FAILED,
		  "rank %u cannot %s: %s", rank->id, doing, memtug_last_error());
}

void port_idle(struct rank *rank)
{
	struct port *port = rank->port;

	rank_idle(rank);
	if (++port->idle_calls % SPINS == 0)
		port_check(rank, memtug_peer_status(port->peers[!rank->id]), "reach another rank");
}

static void port_poll(struct rank *rank)
{
	port_progress(rank);
}

/* The parent has opened an endpoint already, and printed what there is to say about that. */
static void log_once_open(enum memtug_log_level level, const char *text, void *arg)
{
	const struct port *port = arg;

	if (port->endpoint)
		print_log(level, text, NULL);
}

static int allgather_addresses(const void *mine, void *all, size_t size, void *arg)
{
	struct rank *rank = arg;

	rank_publish(rank, mine, size);
	rank_barrier_all(rank);
	for (unsigned int id = 0; id < rank->plan->ranks; id++)
		memcpy((char *)all + id * size, rank_published(rank, id), size);
	rank_barrier_all(rank);
	return 0;
}

static void join_job(struct rank *rank, const char *const *settings)
{
	struct port *port = rank->port;
	struct memtug_options endpoint = {
		.size = sizeof(endpoint),
		.settings = settings,
		.log = log_once_open,
		.log_arg = port,
	};
	struct memtug_job_options options = {
		.size = sizeof(options),
		.endpoint = &endpoint,
		.allgather = allgather_addresses,
		.allgather_arg = rank,
		.rank = (int)rank->id,
		.ranks = (int)rank->plan->ranks,
	};

	port_check(rank, memtug_job_join(&options, &port->job), "join the job");
	port->endpoint = memtug_job_endpoint(port->job);
	for (unsigned int id = 0; id < rank->plan->ranks; id++)
		if (rank_talks_to(rank, id))
			port_check(rank, memtug_job_peer(port->job, (int)id, &port->peers[id]),
				   "add a peer");
}

static void open_port(struct rank *rank, const char *const *settings)
{
	struct port *port = rank_calloc(rank, 1,
					sizeof(*port) + rank->plan->ranks * sizeof(*port->peers));

	rank->port = port;
	join_job(rank, settings);
	port->inject_limit = memtug_endpoint_eager_limit(port->endpoint);
	port->envelope.size = sizeof(port->envelope);
	port->watched = (struct memtug_op){ sizeof(port->watched), .envelope = &port->envelope };
	port->counted.size = sizeof(port->counted);
	port_check(rank, memtug_counter_create(port->endpoint, &port->counted.counter),
		   "make a counter");
}

static void close_port(struct rank *rank)
{
	memtug_counter_destroy(rank->port->counted.counter);
	memtug_job_leave(rank->port->job);
	free(rank->port);
}

static void *alloc_memory(struct rank *rank, uint64_t length)
{
	void *memory;

	port_check(rank, memtug_memory_alloc(rank->port->endpoint, length, NULL, &memory),
		   "allocate shared memory");
	return memory;
}

static void free_memory(struct rank *rank, void *memory)
{
	port_check(rank, memtug_memory_free(rank->port->endpoint, memory), "free shared memory");
}

/* If this fails, the message goes with a request, which reports any error that lasts. */
static inline bool try_inject(struct port *port, unsigned int to, const void *data, uint64_t size)
{
	return size <= port->inject_limit &&
	       !memtug_tag_try_send(port->peers[to], TAG, data, size, NULL);
}

static void send_message(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	struct port *port = rank->port;

	if (!try_inject(port, to, data, size))
		port_check(rank,
			   memtug_tag_send_wait(port->peers[to], TAG, data, size, NULL,
						MEMTUG_FOREVER, NULL),
			   "send");
}

static void receive_message(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	struct port *port = rank->port;

	port_check(rank,
		   memtug_tag_receive_wait(port->endpoint, port->peers[from], TAG, 0, data, size,
					   port->blocking, MEMTUG_FOREVER, NULL),
		   "receive");
}

static void start_send(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	struct port *port = rank->port;

	if (try_inject(port, to, data, size))
		return;
	port->started++;
	port_check(rank, memtug_tag_send(port->peers[to], TAG, data, size, &port->counted, NULL),
		   "send");
}

static void start_receive(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	struct port *port = rank->port;

	port->started++;
	port_check(rank,
		   memtug_tag_receive(port->endpoint, port->peers[from], TAG, 0, data, size,
				      &port->counted, NULL),
		   "receive");
}

static void wait_all(struct rank *rank)
{
	struct port *port = rank->port;

	port_check(rank, memtug_counter_wait(port->counted.counter, port->started, MEMTUG_FOREVER),
		   "finish its messages");
}

static void send_strided(struct rank *rank, unsigned int to, void *data,
			 const struct blocks *blocks)
{
	struct port *port = rank->port;
	struct memtug_stride stride = { .count = blocks->count, .local = blocks->stride };

	port->started++;
	port_check(rank,
		   memtug_tag_send_strided(port->peers[to], TAG, data, blocks->size, &stride, 1,
					   &port->counted, NULL),
		   "send");
	wait_all(rank);
}

static void receive_strided(struct rank *rank, unsigned int from, void *data,
			    const struct blocks *blocks)
{
	struct port *port = rank->port;
	struct memtug_stride stride = { .count = blocks->count, .local = blocks->stride };

	port->started++;
	port_check(rank,
		   memtug_tag_receive_strided(port->endpoint, port->peers[from], TAG, 0, data,
					      blocks->size, &stride, 1, &port->counted, NULL),
		   "receive");
	wait_all(rank);
}

const char *port_path_name(const struct rank *rank, int path)
{
	struct memtug_conduit *conduit = NULL;

	memtug_peer_conduit(rank->port->peers[!rank->id], &conduit);
	return conduit ? "conduit" : memtug_path_name(path);
}

static uint64_t mapped_collectives(const struct rank *rank)
{
	struct memtug_group_info info = { .size = sizeof(info) };

	if (rank->port->group)
		port_check(rank, memtug_group_query(rank->port->group, &info), "query its group");
	return info.mapped;
}

static void watch_path(struct rank *rank)
{
	struct port *port = rank->port;

	port->blocking = &port->watched;
	port->counted.envelope = &port->envelope;
	port->envelope.peer = NULL;
	port->mapped = mapped_collectives(rank);
}

static const char *watched_path(struct rank *rank)
{
	struct port *port = rank->port;

	port->blocking = NULL;
	port->counted.envelope = NULL;
	if (port->envelope.peer)
		return port_path_name(rank, (int)port->envelope.path);
	return port_path_name(rank, mapped_collectives(rank) > port->mapped ? MEMTUG_PATH_MAPPED :
									      MEMTUG_PATH_COPY);
}

static uint64_t spin_ns(struct rank *rank)
{
	uint64_t us;

	if (units_parse_size(setting_value(rank->port->endpoint, "spin_us"), &us) || us > 100000)
		rank_fail(rank, STATUS_USAGE, "a receiver does not sleep soon with this spin_us");
	return us * 1000;
}

static void join_group(struct rank *rank)
{
	struct port *port = rank->port;
	struct memtug_group_options options = { .size = sizeof(options),
						.flags = rank->plan->eager ? MEMTUG_GROUP_EAGER :
									     0 };

	if (!port->group)
		port_check(rank, memtug_group_create(port->job, NULL, 0, &options, &port->group),
			   "make a group");
}

static void run_barrier(struct rank *rank)
{
	port_check(rank, memtug_barrier(rank->port->group), "pass a barrier");
}

static void run_bcast(struct rank *rank, unsigned int root, void *data, uint64_t size)
{
	port_check(rank, memtug_broadcast(rank->port->group, data, size, (int)root), "broadcast");
}

static void run_allreduce(struct rank *rank, const void *out, void *in, uint64_t size)
{
	port_check(rank,
		   memtug_allreduce(rank->port->group, out, in, size / sizeof(double),
				    MEMTUG_DOUBLE, MEMTUG_SUM),
		   "reduce");
}

static void run_reduce_scatter(struct rank *rank, const void *out, void *in, uint64_t size)
{
	port_check(rank,
		   memtug_reduce_scatter(rank->port->group, out, in, size / sizeof(double),
					 MEMTUG_DOUBLE, MEMTUG_SUM),
		   "reduce");
}

static void run_allgather(struct rank *rank, const void *out, void *in, uint64_t size)
{
	port_check(rank, memtug_allgather(rank->port->group, out, in, size), "gather");
}

static void run_alltoall(struct rank *rank, const void *out, void *in, uint64_t size)
{
	port_check(rank, memtug_alltoall(rank->port->group, out, in, size), "exchange blocks");
}

const struct transport memtug_transport = {
	.name = "memtug",
	.prepare = port_prepare,
	.open = open_port,
	.close = close_port,
	.progress = port_poll,
	.allocate = alloc_memory,
	.release = free_memory,
	.send = send_message,
	.receive = receive_message,
	.start_send = start_send,
	.start_receive = start_receive,
	.finish = wait_all,
	.send_strided = send_strided,
	.receive_strided = receive_strided,
	.put_strided = port_put_strided,
	.watch_path = watch_path,
	.watched_path = watched_path,
	.receive_asleep = receive_message,
	.spin_ns = spin_ns,
	.register_region = port_register,
	.deregister_region = port_deregister,
	.get = port_get,
	.put = port_put,
	.fetch_increment = port_fetch_increment,
	.flush = port_flush,
	.region_path = port_region_path,
	.join = join_group,
	.barrier = run_barrier,
	.bcast = run_bcast,
	.allreduce = run_allreduce,
	.reduce_scatter = run_reduce_scatter,
	.allgather = run_allgather,
	.alltoall = run_alltoall,
};
