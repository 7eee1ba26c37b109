/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The library's interface as release 1 declared it: every struct, and the calls that the frozen
 * tests make. Nothing in this file may ever change.
 */
#ifndef FROZEN_RELEASE1_H
#define FROZEN_RELEASE1_H

#include <stddef.h>
#include <stdint.h>

#define MEMTUG_FOREVER (-1)
#define MEMTUG_ENDPOINT_SHARED (1u << 0)
#define MEMTUG_OP_IMMEDIATE (1u << 1)
#define MEMTUG_OP_SYNC (1u << 2)
#define MEMTUG_ADDRESS_MAX 256
#define MEMTUG_PEER_CONNECTED (1u << 0)
#define MEMTUG_AM_IDS 256
#define MEMTUG_AM_IN_PLACE (1u << 0)
#define MEMTUG_TAG_SPACES 16
#define MEMTUG_ENVELOPE_IMMEDIATE (1u << 0)
#define MEMTUG_KEY_MAX 256
#define MEMTUG_ACCESS_READ (1u << 0)
#define MEMTUG_ACCESS_WRITE (1u << 1)
#define MEMTUG_MEMORY_TRY_HUGE (1u << 1)
#define MEMTUG_ADDRESS_TEXT_MAX (2 * 256 + 8)

struct memtug_claim;
struct memtug_conduit;
struct memtug_counter;
struct memtug_device;
struct memtug_endpoint;
struct memtug_group;
struct memtug_job;
struct memtug_peer;
struct memtug_region;
struct memtug_remote;
struct memtug_request;
struct memtug_segment;

enum memtug_log_level {
	MEMTUG_LOG_ERROR = 1,
	MEMTUG_LOG_WARNING,
	MEMTUG_LOG_INFO,
	MEMTUG_LOG_DEBUG,
};

enum memtug_path {
	MEMTUG_PATH_MAPPED,
	MEMTUG_PATH_DEVICE,
	MEMTUG_PATH_CMA,
	MEMTUG_PATH_COPY,
};

enum memtug_atomic_op {
	MEMTUG_ATOMIC_ADD,
	MEMTUG_ATOMIC_AND,
	MEMTUG_ATOMIC_OR,
	MEMTUG_ATOMIC_XOR,
	MEMTUG_ATOMIC_SWAP,
	MEMTUG_ATOMIC_COMPARE_SWAP,
};

enum memtug_transport_kind {
	MEMTUG_TRANSPORT_LOCAL,
	MEMTUG_TRANSPORT_ETHERNET,
	MEMTUG_TRANSPORT_FABRIC,
};

enum memtug_type {
	MEMTUG_UINT8,
	MEMTUG_INT8,
	MEMTUG_UINT16,
	MEMTUG_INT16,
	MEMTUG_UINT32,
	MEMTUG_INT32,
	MEMTUG_UINT64,
	MEMTUG_INT64,
	MEMTUG_FLOAT,
	MEMTUG_DOUBLE,
	MEMTUG_HALF,
	MEMTUG_BFLOAT16,
	MEMTUG_OPAQUE,
};

enum memtug_reduction {
	MEMTUG_SUM,
	MEMTUG_PRODUCT,
	MEMTUG_MIN,
	MEMTUG_MAX,
	MEMTUG_AND,
	MEMTUG_OR,
	MEMTUG_XOR,
	MEMTUG_USER,
};

enum memtug_collective_kind {
	MEMTUG_BARRIER,
	MEMTUG_BROADCAST,
	MEMTUG_REDUCE,
	MEMTUG_ALLREDUCE,
	MEMTUG_REDUCE_SCATTER,
	MEMTUG_GATHER,
	MEMTUG_ALLGATHER,
	MEMTUG_SCATTER,
	MEMTUG_ALLTOALL,
};

typedef void (*memtug_log_fn)(enum memtug_log_level level, const char *text, void *arg);
typedef void (*memtug_done_fn)(int status, void *arg);
typedef void (*memtug_handler_fn)(struct memtug_peer *peer, const void *data, uint64_t length,
				  void *arg);
typedef int (*memtug_allgather_fn)(const void *mine, void *all, size_t size, void *arg);
typedef void (*memtug_combine_fn)(void *left, const void *right, uint64_t count, void *arg);

struct memtug_module_info {
	uint32_t size;
	uint32_t abi_version;
	uint64_t features;
	uint64_t max_regions;
	uint64_t max_mappings;
	uint64_t pin_limit;
};

struct memtug_options {
	uint32_t size;
	uint32_t flags;
	const char *const *settings;
	const char *settings_file;
	memtug_log_fn log;
	void *log_arg;
};

struct memtug_setting_info {
	uint32_t size;
	uint32_t reserved;
	const char *name;
	const char *help;
	const char *value;
	const char *default_value;
	const char *range;
	const char *source;
};

struct memtug_op {
	uint32_t size;
	uint32_t flags;
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	uint64_t immediate;
	struct memtug_envelope *envelope;
	uint32_t space;
	uint32_t reserved;
	struct memtug_conduit *conduit;
};

struct memtug_peer_info {
	uint32_t size;
	uint32_t flags;
	uint64_t pending;
};

struct memtug_envelope {
	uint32_t size;
	uint32_t flags;
	struct memtug_peer *peer;
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
	uint64_t received;
	uint32_t path;
	uint32_t reserved;
};

struct memtug_memory_options {
	uint32_t size;
	uint32_t flags;
	uint32_t policy;
	uint32_t node_count;
	const int *nodes;
};

struct memtug_piece {
	void *buffer;
	uint64_t offset;
	uint64_t length;
};

struct memtug_stride {
	uint64_t count;
	uint64_t local;
	uint64_t remote;
};

struct memtug_update {
	uint64_t offset;
	uint64_t operand;
	uint64_t compare;
	uint32_t op;
	uint32_t width;
};

struct memtug_transport_info {
	uint32_t size;
	uint32_t kind;
	uint32_t flags;
	int32_t priority;
	int32_t numa_node;
	uint32_t distance;
	const char *provider;
	const char *interface;
	const char *network;
	const char *obstacle;
};

struct memtug_conduit_info {
	uint32_t size;
	uint32_t transport;
	int32_t priority;
	uint32_t peers;
	uint64_t window;
	uint64_t sent;
	uint64_t received;
	uint64_t rma_bytes;
	uint64_t registrations;
	uint64_t cached_bytes;
	uint64_t retries;
	uint64_t dropped;
};

struct memtug_export_info {
	uint32_t size;
	uint32_t access;
	uint64_t length;
};

struct memtug_mapping_options {
	uint32_t size;
	uint32_t access;
	uint64_t offset;
	uint64_t length;
	void *fixed_address;
};

struct memtug_mapping_info {
	uint32_t size;
	uint32_t reserved;
	uint64_t length;
	void *start;
};

struct memtug_job_options {
	uint32_t size;
	uint32_t flags;
	const struct memtug_options *endpoint;
	memtug_allgather_fn allgather;
	void *allgather_arg;
	int32_t rank;
	int32_t ranks;
};

struct memtug_rank_info {
	uint32_t size;
	int32_t node;
	int32_t local_rank;
	int32_t local_size;
};

struct memtug_place {
	int32_t node;
	int32_t package;
	int32_t numa;
	int32_t cache;
};

struct memtug_group_options {
	uint32_t size;
	uint32_t flags;
	uint64_t tag;
	const struct memtug_place *place;
	int32_t timeout_ms;
	uint32_t reserved;
};

struct memtug_member_info {
	uint32_t size;
	int32_t node;
	struct memtug_peer *peer;
	struct memtug_place place;
	int32_t parent;
	uint32_t reserved;
};

struct memtug_group_info {
	uint32_t size;
	uint32_t flags;
	int32_t nodes;
	int32_t local_size;
	uint64_t collectives;
	uint64_t mapped;
	const char *kernels;
};

struct memtug_collective {
	uint32_t size;
	uint32_t kind;
	const void *send;
	void *receive;
	uint64_t count;
	uint32_t type;
	uint32_t reduction;
	int32_t root;
	uint32_t width;
	memtug_combine_fn combine;
	void *combine_arg;
};

struct memtug_segment_options {
	uint32_t size;
	uint32_t flags;
	uint64_t control_length;
	uint64_t alignment;
	const struct memtug_memory_options *memory;
};

struct memtug_part {
	uint32_t size;
	uint32_t reserved;
	void *data;
	uint64_t length;
	void *control;
	uint64_t control_length;
};

struct memtug_flow {
	uint64_t in;
	uint64_t out;
};

struct memtug_traffic {
	uint32_t size;
	uint32_t flags;
	uint64_t endpoint;
	uint64_t peer;
	struct memtug_flow mapped;
	struct memtug_flow device;
	struct memtug_flow cma;
	struct memtug_flow copy;
	struct memtug_flow conduit;
};

int memtug_module_query(struct memtug_module_info *info);
int memtug_request_status(const struct memtug_request *request);
int memtug_request_wait(struct memtug_request *request, int timeout_ms);
int memtug_request_cancel(struct memtug_request *request);
void memtug_request_free(struct memtug_request *request);
int memtug_counter_create(struct memtug_endpoint *endpoint, struct memtug_counter **counter);
void memtug_counter_destroy(struct memtug_counter *counter);
int memtug_counter_wait(struct memtug_counter *counter, uint64_t ended, int timeout_ms);
int memtug_endpoint_open(const struct memtug_options *options, struct memtug_endpoint **endpoint);
int memtug_endpoint_close(struct memtug_endpoint *endpoint);
int memtug_endpoint_address(const struct memtug_endpoint *endpoint, void *address, size_t size);
int memtug_endpoint_setting(struct memtug_endpoint *endpoint, unsigned int index,
			    struct memtug_setting_info *info);
int memtug_endpoint_progress(struct memtug_endpoint *endpoint);
int memtug_endpoint_arm(struct memtug_endpoint *endpoint);
int memtug_peer_add(struct memtug_endpoint *endpoint, const void *address, size_t size,
		    struct memtug_peer **peer);
int memtug_peer_connect(struct memtug_peer *peer, int timeout_ms);
int memtug_peer_status(const struct memtug_peer *peer);
int memtug_peer_flush(struct memtug_peer *peer, int timeout_ms);
int memtug_peer_fence(struct memtug_peer *peer);
void memtug_peer_set_context(struct memtug_peer *peer, void *context);
void *memtug_peer_context(const struct memtug_peer *peer);
int memtug_peer_query(const struct memtug_peer *peer, struct memtug_peer_info *info);
int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
			  memtug_handler_fn handler, void *arg);
int memtug_am_set_flags(struct memtug_endpoint *endpoint, unsigned int id, unsigned int flags);
int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length,
		   const struct memtug_op *op, struct memtug_request **request);
int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data,
		       uint64_t length);
int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data);
int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length);
int memtug_tag_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
		    const struct memtug_op *op, struct memtug_request **request);
int memtug_tag_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		       uint64_t ignore, void *buffer, uint64_t length, const struct memtug_op *op,
		       struct memtug_request **request);
int memtug_tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
			 const struct memtug_op *op, int timeout_ms,
			 struct memtug_request **request);
int memtug_tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			    uint64_t tag, uint64_t ignore, void *buffer, uint64_t length,
			    const struct memtug_op *op, int timeout_ms,
			    struct memtug_request **request);
int memtug_tag_probe(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		     uint64_t ignore, const struct memtug_op *op, int timeout_ms,
		     struct memtug_claim **claim);
int memtug_claim_receive(struct memtug_claim *claim, void *buffer, uint64_t length,
			 const struct memtug_op *op, struct memtug_request **request);
int memtug_region_register(struct memtug_endpoint *endpoint, void *address, uint64_t length,
			   unsigned int access, struct memtug_region **region);
void memtug_region_deregister(struct memtug_region *region);
int memtug_region_key(const struct memtug_region *region, void *key, size_t size);
int memtug_memory_alloc(struct memtug_endpoint *endpoint, uint64_t length,
			const struct memtug_memory_options *options, void **address);
int memtug_memory_free(struct memtug_endpoint *endpoint, void *address);
const char *memtug_path_name(int path);
int memtug_remote_open(struct memtug_peer *peer, const void *key, size_t size,
		       struct memtug_remote **remote);
void memtug_remote_close(struct memtug_remote *remote);
int memtug_remote_path(struct memtug_remote *remote, unsigned int access);
int memtug_remote_pointer(struct memtug_remote *remote, void **address);
int memtug_get(struct memtug_remote *remote, uint64_t offset, void *buffer, uint64_t length,
	       const struct memtug_op *op, struct memtug_request **request);
int memtug_put(struct memtug_remote *remote, uint64_t offset, const void *buffer, uint64_t length,
	       const struct memtug_op *op, struct memtug_request **request);
int memtug_get_vector(struct memtug_remote *remote, const struct memtug_piece *pieces, size_t count,
		      const struct memtug_op *op, struct memtug_request **request);
int memtug_put_strided(struct memtug_remote *remote, const struct memtug_piece *block,
		       const struct memtug_stride *strides, size_t count,
		       const struct memtug_op *op, struct memtug_request **request);
int memtug_atomic(struct memtug_remote *remote, const struct memtug_update *update, void *fetched,
		  const struct memtug_op *op, struct memtug_request **request);
int memtug_put_notify(struct memtug_remote *remote, uint64_t offset, const void *buffer,
		      uint64_t length, struct memtug_remote *flag,
		      const struct memtug_update *update, const struct memtug_op *op,
		      struct memtug_request **request);
int memtug_word_wait(struct memtug_endpoint *endpoint, const void *word, unsigned int width,
		     uint64_t *value, int timeout_ms);
int memtug_endpoint_transport(struct memtug_endpoint *endpoint, unsigned int index,
			      struct memtug_transport_info *info);
int memtug_conduit_open(struct memtug_endpoint *endpoint, const char *attributes,
			struct memtug_conduit **conduit);
int memtug_conduit_query(struct memtug_conduit *conduit, struct memtug_conduit_info *info);
int memtug_peer_conduit(struct memtug_peer *peer, struct memtug_conduit **conduit);
int memtug_address_format(const void *address, size_t size, char *text, size_t room);
int memtug_address_parse(const char *text, void *address, size_t size);
int memtug_device_open(const struct memtug_options *options, struct memtug_device **device);
void memtug_device_close(struct memtug_device *device);
int memtug_export_create(struct memtug_device *device, void *address, uint64_t length,
			 unsigned int mode, uint64_t *cookie);
int memtug_export_withdraw(struct memtug_device *device, uint64_t cookie);
int memtug_export_query(struct memtug_device *device, uint64_t cookie,
			struct memtug_export_info *info);
int memtug_mapping_create(struct memtug_device *device, uint64_t cookie,
			  const struct memtug_mapping_options *options, void **address);
int memtug_mapping_query(struct memtug_device *device, const void *address,
			 struct memtug_mapping_info *info);
int memtug_mapping_remove(struct memtug_device *device, const void *address);
int memtug_job_join(const struct memtug_job_options *options, struct memtug_job **job);
int memtug_job_leave(struct memtug_job *job);
struct memtug_endpoint *memtug_job_endpoint(const struct memtug_job *job);
int memtug_job_rank(const struct memtug_job *job);
int memtug_job_size(const struct memtug_job *job);
int memtug_job_peer(struct memtug_job *job, int rank, struct memtug_peer **peer);
int memtug_job_rank_of(const struct memtug_job *job, const struct memtug_peer *peer);
int memtug_job_locate(const struct memtug_job *job, int rank, struct memtug_rank_info *info);
int memtug_group_create(struct memtug_job *job, const int *ranks, int count,
			const struct memtug_group_options *options, struct memtug_group **group);
int memtug_group_of_peers(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
			  int count, const struct memtug_group_options *options,
			  struct memtug_group **group);
void memtug_group_destroy(struct memtug_group *group);
int memtug_group_member(const struct memtug_group *group, int rank,
			struct memtug_member_info *info);
int memtug_group_query(const struct memtug_group *group, struct memtug_group_info *info);
int memtug_barrier(struct memtug_group *group);
int memtug_allreduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		     int type, int reduction);
int memtug_collective_run(struct memtug_group *group, const struct memtug_collective *collective);
int memtug_segment_create(struct memtug_group *group, uint64_t length,
			  const struct memtug_segment_options *options,
			  struct memtug_segment **segment);
int memtug_segment_destroy(struct memtug_segment *segment);
int memtug_segment_part(const struct memtug_segment *segment, int rank, struct memtug_part *part);
int memtug_traffic_read(int pid, struct memtug_traffic *entries, size_t room);

/* As in a program that was linked then, each call names its version. */
#define RELEASE_1(call) __asm__(".symver memtug_" #call ", memtug_" #call "@MEMTUG_1.0")

RELEASE_1(module_query);
RELEASE_1(request_status);
RELEASE_1(request_wait);
RELEASE_1(request_cancel);
RELEASE_1(request_free);
RELEASE_1(counter_create);
RELEASE_1(counter_destroy);
RELEASE_1(counter_wait);
RELEASE_1(endpoint_open);
RELEASE_1(endpoint_close);
RELEASE_1(endpoint_address);
RELEASE_1(endpoint_setting);
RELEASE_1(endpoint_progress);
RELEASE_1(endpoint_arm);
RELEASE_1(peer_add);
RELEASE_1(peer_connect);
RELEASE_1(peer_status);
RELEASE_1(peer_flush);
RELEASE_1(peer_fence);
RELEASE_1(peer_set_context);
RELEASE_1(peer_context);
RELEASE_1(peer_query);
RELEASE_1(am_set_handler);
RELEASE_1(am_set_flags);
RELEASE_1(am_send);
RELEASE_1(am_try_send);
RELEASE_1(am_reserve);
RELEASE_1(am_commit);
RELEASE_1(tag_send);
RELEASE_1(tag_receive);
RELEASE_1(tag_send_wait);
RELEASE_1(tag_receive_wait);
RELEASE_1(tag_probe);
RELEASE_1(claim_receive);
RELEASE_1(region_register);
RELEASE_1(region_deregister);
RELEASE_1(region_key);
RELEASE_1(memory_alloc);
RELEASE_1(memory_free);
RELEASE_1(path_name);
RELEASE_1(remote_open);
RELEASE_1(remote_close);
RELEASE_1(remote_path);
RELEASE_1(remote_pointer);
RELEASE_1(get);
RELEASE_1(put);
RELEASE_1(get_vector);
RELEASE_1(put_strided);
RELEASE_1(atomic);
RELEASE_1(put_notify);
RELEASE_1(word_wait);
RELEASE_1(endpoint_transport);
RELEASE_1(conduit_open);
RELEASE_1(conduit_query);
RELEASE_1(peer_conduit);
RELEASE_1(address_format);
RELEASE_1(address_parse);
RELEASE_1(device_open);
RELEASE_1(device_close);
RELEASE_1(export_create);
RELEASE_1(export_withdraw);
RELEASE_1(export_query);
RELEASE_1(mapping_create);
RELEASE_1(mapping_query);
RELEASE_1(mapping_remove);
RELEASE_1(job_join);
RELEASE_1(job_leave);
RELEASE_1(job_endpoint);
RELEASE_1(job_rank);
RELEASE_1(job_size);
RELEASE_1(job_peer);
RELEASE_1(job_rank_of);
RELEASE_1(job_locate);
RELEASE_1(group_create);
RELEASE_1(group_of_peers);
RELEASE_1(group_destroy);
RELEASE_1(group_member);
RELEASE_1(group_query);
RELEASE_1(barrier);
RELEASE_1(allreduce);
RELEASE_1(collective_run);
RELEASE_1(segment_create);
RELEASE_1(segment_destroy);
RELEASE_1(segment_part);
RELEASE_1(traffic_read);

#endif
