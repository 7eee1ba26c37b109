# SPDX-License-Identifier: BSD-2-Clause
# The part of <memtug.h> that the package uses. Layouts and values come from the header itself.

from libc.stdint cimport uint32_t, uint64_t

cdef extern from "<memtug.h>" nogil:
    enum:
        MEMTUG_ADDRESS_MAX, MEMTUG_FOREVER, MEMTUG_KEY_MAX, MEMTUG_NO_COLOR
        MEMTUG_ENDPOINT_SHARED, MEMTUG_ENDPOINT_PROGRESS_THREAD
        MEMTUG_ACCESS_READ, MEMTUG_ACCESS_WRITE
        MEMTUG_UINT8, MEMTUG_UINT16, MEMTUG_UINT32, MEMTUG_UINT64
        MEMTUG_INT8, MEMTUG_INT16, MEMTUG_INT32, MEMTUG_INT64
        MEMTUG_HALF, MEMTUG_FLOAT, MEMTUG_DOUBLE
        MEMTUG_BFLOAT16, MEMTUG_FLOAT8_E4M3, MEMTUG_FLOAT8_E5M2
        MEMTUG_SUM, MEMTUG_PRODUCT, MEMTUG_MIN, MEMTUG_MAX, MEMTUG_AVERAGE
        MEMTUG_AND, MEMTUG_OR, MEMTUG_XOR
        MEMTUG_BARRIER, MEMTUG_BROADCAST, MEMTUG_REDUCE, MEMTUG_ALLREDUCE
        MEMTUG_SCAN, MEMTUG_EXSCAN, MEMTUG_REDUCE_SCATTER, MEMTUG_REDUCE_SCATTERV
        MEMTUG_GATHER, MEMTUG_GATHERV, MEMTUG_ALLGATHER, MEMTUG_ALLGATHERV
        MEMTUG_SCATTER, MEMTUG_SCATTERV, MEMTUG_ALLTOALL, MEMTUG_ALLTOALLV

    struct memtug_counter
    struct memtug_endpoint
    struct memtug_group
    struct memtug_job
    struct memtug_peer
    struct memtug_region
    struct memtug_remote
    struct memtug_request

    const char *memtug_version()
    const char *memtug_last_error()

    struct memtug_options:
        uint32_t size
        uint32_t flags
        const char **settings

    struct memtug_job_options:
        uint32_t size
        const memtug_options *endpoint
        int (*allgather)(const void *mine, void *all, size_t size, void *arg) noexcept nogil
        void *allgather_arg
        int rank
        int ranks
        const char *name

    int memtug_job_join(const memtug_job_options *options, memtug_job **job)
    int memtug_job_leave(memtug_job *job)
    memtug_endpoint *memtug_job_endpoint(const memtug_job *job)
    int memtug_job_rank(const memtug_job *job)
    int memtug_job_size(const memtug_job *job)
    int memtug_job_nodes(const memtug_job *job)
    int memtug_job_peer(memtug_job *job, int rank, memtug_peer **peer)
    int memtug_job_rank_of(const memtug_job *job, const memtug_peer *peer)

    int memtug_endpoint_open(const memtug_options *options, memtug_endpoint **endpoint)
    int memtug_endpoint_close(memtug_endpoint *endpoint)
    int memtug_endpoint_address(const memtug_endpoint *endpoint, void *address, size_t size)
    int memtug_endpoint_wait(memtug_endpoint *endpoint, int timeout_ms)
    void memtug_endpoint_interrupt(memtug_endpoint *endpoint)
    int memtug_peer_add(memtug_endpoint *endpoint, const void *address, size_t size, memtug_peer **peer)
    int memtug_peer_connect(memtug_peer *peer, int timeout_ms)
    int memtug_peer_status(const memtug_peer *peer)
    int memtug_peer_disconnect(memtug_peer *peer)
    int memtug_peer_remove(memtug_peer *peer)
    void memtug_peer_set_context(memtug_peer *peer, void *context)

    struct memtug_peer_info:
        uint32_t size
        int pid
        uint32_t uid

    int memtug_peer_query(const memtug_peer *peer, memtug_peer_info *info)

    struct memtug_listen_options:
        uint32_t size
        uint32_t flags
        uint32_t uid
        uint32_t gid
        uint32_t max_clients
        int timeout_ms

    struct memtug_client_event:
        uint32_t size
        int status
        memtug_peer *peer
        const char *name

    int memtug_endpoint_listen(memtug_endpoint *endpoint, const char *name,
                               const memtug_listen_options *options)
    int memtug_endpoint_client_event(memtug_endpoint *endpoint, int timeout_ms,
                                     memtug_client_event *event)
    int memtug_peer_lookup_user(memtug_endpoint *endpoint, const char *name, uint32_t uid,
                                int timeout_ms, memtug_peer **peer)

    struct memtug_envelope:
        uint32_t size
        memtug_peer *peer
        uint64_t tag
        uint64_t length

    struct memtug_op:
        uint32_t size
        memtug_counter *counter
        memtug_envelope *envelope

    int memtug_request_status(const memtug_request *request)
    int memtug_request_wait(memtug_request *request, int timeout_ms)
    int memtug_request_cancel(memtug_request *request)
    void memtug_request_free(memtug_request *request)
    int memtug_counter_create(memtug_endpoint *endpoint, memtug_counter **counter)
    void memtug_counter_destroy(memtug_counter *counter)
    int memtug_counter_read(const memtug_counter *counter, uint64_t *ended, uint64_t *failed)
    int memtug_counter_wait(memtug_counter *counter, uint64_t ended, int timeout_ms)

    uint64_t memtug_endpoint_eager_limit(const memtug_endpoint *endpoint)
    int memtug_tag_try_send(memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
                            const memtug_op *op)
    int memtug_tag_send(memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
                        const memtug_op *op, memtug_request **request)
    int memtug_tag_send_wait(memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
                             const memtug_op *op, int timeout_ms, memtug_request **request)
    int memtug_tag_receive(memtug_endpoint *endpoint, memtug_peer *source, uint64_t tag,
                           uint64_t ignore, void *buffer, uint64_t length, const memtug_op *op,
                           memtug_request **request)
    int memtug_tag_probe(memtug_endpoint *endpoint, memtug_peer *source, uint64_t tag,
                         uint64_t ignore, const memtug_op *op, int timeout_ms, void *claim)

    int memtug_memory_alloc(memtug_endpoint *endpoint, uint64_t length, const void *options,
                            void **address)
    int memtug_memory_free(memtug_endpoint *endpoint, void *address)
    int memtug_memory_hold(memtug_endpoint *endpoint)
    void memtug_memory_release(memtug_endpoint *endpoint)
    int memtug_region_register(memtug_endpoint *endpoint, void *address, uint64_t length,
                               unsigned int access, memtug_region **region)
    void memtug_region_deregister(memtug_region *region)
    int memtug_region_key(const memtug_region *region, void *key, size_t size)

    int memtug_remote_open(memtug_peer *peer, const void *key, size_t size, memtug_remote **remote)
    void memtug_remote_close(memtug_remote *remote)
    uint64_t memtug_remote_length(const memtug_remote *remote)
    int memtug_remote_path(memtug_remote *remote, unsigned int access)
    int memtug_remote_pointer(memtug_remote *remote, void **address)
    int memtug_remote_check(memtug_remote *remote)
    int memtug_get(memtug_remote *remote, uint64_t offset, void *buffer, uint64_t length,
                   const memtug_op *op, memtug_request **request)
    int memtug_put(memtug_remote *remote, uint64_t offset, const void *buffer, uint64_t length,
                   const memtug_op *op, memtug_request **request)

    struct memtug_group_options:
        uint32_t size
        uint64_t tag
        int timeout_ms

    int memtug_group_create(memtug_job *job, const int *ranks, int count,
                            const memtug_group_options *options, memtug_group **group)
    int memtug_group_split(memtug_group *group, int color, int key, memtug_group **part)
    int memtug_group_shrink(memtug_group *group, memtug_group **survivors)
    void memtug_group_destroy(memtug_group *group)
    int memtug_group_rank(const memtug_group *group)
    int memtug_group_size(const memtug_group *group)
    int memtug_group_status(memtug_group *group)
    int memtug_group_set_timeout(memtug_group *group, int timeout_ms)

    struct memtug_collective:
        uint32_t size
        uint32_t kind
        const void *send
        void *receive
        uint64_t count
        uint32_t type
        uint32_t reduction
        int root
        const uint64_t *send_counts
        const uint64_t *receive_counts

    int memtug_collective_start(memtug_group *group, const memtug_collective *collective,
                                const memtug_op *op, memtug_request **request)

    enum:
        MEMTUG_ALLOW_USER, MEMTUG_ALLOW_GROUP, MEMTUG_ALLOW_ANYONE, MEMTUG_LISTEN_DISTRUST
        MEMTUG_PUBLISHER_WAIT, MEMTUG_SUBSCRIBER_USER

    struct memtug_publisher
    struct memtug_subscriber

    struct memtug_publisher_options:
        uint32_t size
        uint32_t flags
        uint32_t uid
        uint32_t gid
        uint32_t queue_length
        uint32_t max_held
        uint32_t max_subscribers
        const memtug_options *settings

    int memtug_publisher_open(const char *name, uint64_t max_length,
                              const memtug_publisher_options *options, memtug_publisher **publisher)
    void memtug_publisher_close(memtug_publisher *publisher)
    void memtug_publisher_shutdown(memtug_publisher *publisher)
    int memtug_publisher_borrow(memtug_publisher *publisher, uint64_t length, int timeout_ms,
                                void **buffer)
    int memtug_publisher_publish(memtug_publisher *publisher, void *buffer, uint64_t length)
    int memtug_publisher_discard(memtug_publisher *publisher, void *buffer)
    int memtug_publisher_wait(memtug_publisher *publisher, unsigned int subscribers, int timeout_ms)
    int memtug_publisher_fd(memtug_publisher *publisher)

    struct memtug_subscriber_options:
        uint32_t size
        uint32_t flags
        uint32_t uid
        const memtug_options *settings

    struct memtug_sample:
        const void *data
        uint64_t length
        uint64_t sequence
        uint64_t missed

    int memtug_subscriber_open(const char *name, const memtug_subscriber_options *options,
                               memtug_subscriber **subscriber)
    void memtug_subscriber_close(memtug_subscriber *subscriber)
    int memtug_subscriber_receive(memtug_subscriber *subscriber, int timeout_ms,
                                  const memtug_sample **sample)
    int memtug_subscriber_fd(memtug_subscriber *subscriber)
    void memtug_sample_release(const memtug_sample *sample)
