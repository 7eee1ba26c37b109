// SPDX-License-Identifier: BSD-2-Clause
/*
 * bench-ucx TEST[,TEST...] [OPTION...]
 *
 * The tests of memtug bench by UCX's own interface, with no MPI above it. It asks for no feature
 * that the tests do not use, since each can cost time. A message's tag is its sender's rank.
 */
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "bench/bench.h"

struct port {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_mem_h memory; /* of the buffers, while they are allocated here or registered */
	ucp_request_param_t options; /* for operations on the buffers */
	ucp_rkey_h key;
	uint64_t address; /* of the owner's buffer */
	bool has_put; /* since the last flush */
	unsigned int started;
	void **requests;
	ucp_ep_h peers[];
};

struct offer {
	uint64_t address;
	char key[PUBLISH_MAX - sizeof(uint64_t)];
};

static uint64_t features = UCP_FEATURE_TAG;

static void check_status(const struct rank *rank, ucs_status_t status, const char *doing)
{
	if (status != UCS_OK)
		rank_fail(rank, STATUS_FAILED, "rank %u cannot %s: %s", rank->id, doing,
			  ucs_status_string(status));
}

static void poll_worker(struct rank *rank)
{
	if (!ucp_worker_progress(rank->port->worker))
		rank_idle(rank);
}

static inline void wait_for(struct rank *rank, void *request)
{
	ucs_status_t status;

	if (!request)
		return;
	if (UCS_PTR_IS_ERR(request))
		check_status(rank, UCS_PTR_STATUS(request), "start an operation");
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
		poll_worker(rank);
	ucp_request_free(request);
	check_status(rank, status, "finish an operation");
}

static void add_peers(struct rank *rank)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	struct port *port = rank->port;
	ucp_address_t *address;
	size_t length;

	check_status(rank, ucp_worker_get_address(port->worker, &address, &length),
		     "get its address");
	rank_publish(rank, address, length);
	ucp_worker_release_address(port->worker, address);
	rank_barrier_all(rank);
	for (unsigned int id = 0; id < rank->plan->ranks; id++) {
		params.address = rank_published(rank, id);
		if (rank_talks_to(rank, id))
			check_status(rank, ucp_ep_create(port->worker, &params, &port->peers[id]),
				     "add a peer");
	}
}

static void open_port(struct rank *rank, const char *const *settings)
{
	struct port *port = rank_calloc(rank, 1,
					sizeof(*port) + rank->plan->ranks * sizeof(ucp_ep_h));
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = features,
		.estimated_num_eps = rank->plan->ranks,
	};
	ucp_worker_params_t worker = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};

	rank->port = port;
	port->requests = rank_calloc(rank, STARTED_MAX(rank), sizeof(*port->requests));
	check_status(rank, ucp_init(&params, NULL, &port->context), "start UCX");
	check_status(rank, ucp_worker_create(port->context, &worker, &port->worker),
		     "make a worker");
	add_peers(rank);
}

static void close_port(struct rank *rank)
{
	ucp_worker_destroy(rank->port->worker);
	ucp_cleanup(rank->port->context);
	free(rank->port->requests);
	free(rank->port);
}

/* Null @address allocates. Naming the memory in each operation spares UCX a look-up. */
static void map_memory(struct rank *rank, void *address, uint64_t length)
{
	struct port *port = rank->port;
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		.address = address,
		.length = length,
		.flags = address ? 0 : UCP_MEM_MAP_ALLOCATE,
	};

	check_status(rank, ucp_mem_map(port->context, &params, &port->memory), "map memory");
#if UCP_API_MAJOR > 1 || UCP_API_MINOR >= 15
	port->options.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
	port->options.memh = port->memory;
#endif
}

static void *alloc_memory(struct rank *rank, uint64_t length)
{
	ucp_mem_attr_t attributes = { .field_mask = UCP_MEM_ATTR_FIELD_ADDRESS };

	map_memory(rank, NULL, length);
	check_status(rank, ucp_mem_query(rank->port->memory, &attributes), "find its memory");
	return attributes.address;
}

static void free_memory(struct rank *rank, void *memory)
{
	check_status(rank, ucp_mem_unmap(rank->port->context, rank->port->memory), "unmap memory");
	rank->port->options.op_attr_mask = 0;
}

static inline void *post_send(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	return ucp_tag_send_nbx(rank->port->peers[to], data, size, rank->id, &rank->port->options);
}

static inline void *post_receive(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	return ucp_tag_recv_nbx(rank->port->worker, data, size, from, UINT64_MAX,
				&rank->port->options);
}

static void send_message(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	wait_for(rank, post_send(rank, to, data, size));
}

static void receive_message(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	wait_for(rank, post_receive(rank, from, data, size));
}

static inline void keep_request(struct port *port, void *request)
{
	if (request)
		port->requests[port->started++] = request;
}

static void start_send(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	keep_request(rank->port, post_send(rank, to, data, size));
}

static void start_receive(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	keep_request(rank->port, post_receive(rank, from, data, size));
}

static void wait_all(struct rank *rank)
{
	for (unsigned int i = 0; i < rank->port->started; i++)
		wait_for(rank, rank->port->requests[i]);
	rank->port->started = 0;
}

static void receive_asleep(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	void *request = post_receive(rank, from, data, size);

	while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
		if (!ucp_worker_progress(rank->port->worker))
			check_status(rank, ucp_worker_wait(rank->port->worker), "sleep");
	wait_for(rank, request);
}

static void pack_rkey(const struct buffers *buffers, struct offer *offer)
{
	struct rank *rank = buffers->rank;
	size_t length;
	void *key;

	check_status(rank, ucp_rkey_pack(rank->port->context, rank->port->memory, &key, &length),
		     "make a key");
	check_status(rank, length > sizeof(offer->key) ? UCS_ERR_BUFFER_TOO_SMALL : UCS_OK,
		     "send a key");
	memcpy(offer->key, key, length);
	ucp_rkey_buffer_release(key);
	offer->address = (uintptr_t)buffers->start[0];
}

static void register_region(const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	struct port *port = rank->port;
	struct offer offer = {};

	if (buffers->memory == MEMORY_MALLOC)
		map_memory(rank, buffers->start[0], buffers->length);
	if (rank->id == OWNER)
		pack_rkey(buffers, &offer);
	rank_broadcast(rank, OWNER, &offer, sizeof(offer));
	port->address = offer.address;
	if (rank->id == ORIGIN)
		check_status(rank, ucp_ep_rkey_unpack(port->peers[OWNER], offer.key, &port->key),
			     "open the region");
}

static void deregister_region(const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;

	if (rank->id == ORIGIN)
		ucp_rkey_destroy(rank->port->key);
	rank_barrier(rank, WAIT_PROGRESS);
	if (buffers->memory == MEMORY_MALLOC)
		free_memory(rank, buffers->start[0]);
}

static void start_get(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	struct port *port = rank->port;

	keep_request(port, ucp_get_nbx(port->peers[OWNER], data, size, port->address + offset,
				       port->key, &port->options));
}

static void start_put(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	struct port *port = rank->port;

	port->has_put = true;
	keep_request(port, ucp_put_nbx(port->peers[OWNER], data, size, port->address + offset,
				       port->key, &port->options));
}

static void start_increment(struct rank *rank, uint64_t *old, uint64_t offset)
{
	static const uint64_t one = 1;
	struct port *port = rank->port;
	ucp_request_param_t fetch;

	/* UCX reads only the fields of the mask, and zeroing the rest would take it time. */
	fetch.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	fetch.datatype = ucp_dt_make_contig(sizeof(one));
	fetch.reply_buffer = old;
	keep_request(port, ucp_atomic_op_nbx(port->peers[OWNER], UCP_ATOMIC_OP_ADD, &one, 1,
					     port->address + offset, port->key, &fetch));
}

/* The request of a get or an atomic says that it is complete, but that of a put does not. */
static void flush_region(struct rank *rank)
{
	static const ucp_request_param_t plain;

	wait_all(rank);
	if (rank->port->has_put)
		wait_for(rank, ucp_ep_flush_nbx(rank->port->peers[OWNER], &plain));
	rank->port->has_put = false;
}

static void choose_features(struct bench *bench)
{
	for (unsigned int i = 0; i < bench->test_count; i++) {
		if (bench->tests[i]->flags & TEST_REGION)
			features |= UCP_FEATURE_RMA | UCP_FEATURE_AMO64;
		if (bench->tests[i]->flags & TEST_SLEEPS)
			features |= UCP_FEATURE_WAKEUP;
	}
	/* UCX would otherwise listen on every network that it finds. */
	setenv("UCX_TLS", "sm,self", false);
}

const struct transport peer_transport = {
	.name = "UCX",
	.prepare = choose_features,
	.open = open_port,
	.close = close_port,
	.progress = poll_worker,
	.allocate = alloc_memory,
	.release = free_memory,
	.send = send_message,
	.receive = receive_message,
	.start_send = start_send,
	.start_receive = start_receive,
	.finish = wait_all,
	.receive_asleep = receive_asleep,
	.register_region = register_region,
	.deregister_region = deregister_region,
	.get = start_get,
	.put = start_put,
	.fetch_increment = start_increment,
	.flush = flush_region,
};
