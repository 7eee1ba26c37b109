// SPDX-License-Identifier: BSD-2-Clause
/*
 * The modex: exchanging addresses through an allgather, which is the program's own, PMIx's, or one
 * made of socket bootstraps.
 *
 * The ranks first exchange fixed-size headers, which show whether the job spans nodes. If so they
 * open conduits, which lengthens their addresses, and exchange headers again. Then they exchange
 * addresses.
 *
 * An allgather waits for every rank. So all decide alike from the headers whether to go on, and a
 * rank that has failed still takes part, with the error in its header.
 */
#include <stdio.h>
#include <stdlib.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "util/release.h"
#include "util/system.h"

/* Its size and @release never change, so that ranks of two releases can refuse each other. */
struct modex_header {
	uint32_t release;
	int32_t error;
	int32_t rank;
	int32_t ranks;
	uint32_t length; /* of the address */
	uint32_t reserved;
	uint64_t id; /* of the endpoint */
	uint64_t node;
	uint64_t key[2]; /* rank 0's becomes the job's */
	char reason[136]; /* for @error */
};

_Static_assert(sizeof(struct modex_header) == 192,
	       "every release must pass the allgather this size");

struct modex {
	struct memtug_job *job;
	memtug_allgather_fn allgather;
	void *arg;
	struct modex_header *headers;
	char *addresses;
	char address[MEMTUG_ADDRESS_MAX];
};

static int modex_fill_header(struct modex *modex, struct modex_header *header)
{
	struct memtug_endpoint *endpoint = modex->job->endpoint;
	int length = memtug_endpoint_address(endpoint, modex->address, MEMTUG_ADDRESS_MAX);

	if (length < 0)
		return length;
	header->length = length;
	header->id = endpoint->host.address.id;
	header->node = endpoint->host.contact.node;
	return header->rank ? 0 : random_fill(header->key, sizeof(header->key));
}

static int modex_check_header(const struct modex_header *header, int rank, int ranks)
{
	int err = job_check_release(header->release, rank);

	if (err)
		return err;
	if (header->rank != rank || header->ranks != ranks)
		return fail(-EINVAL, "block %d of %d came from a process that is rank %d of %d",
			    rank, ranks, header->rank, header->ranks);
	if (header->error < 0)
		return fail(header->error, "rank %d failed to start: %.*s", rank,
			    (int)sizeof(header->reason), header->reason);
	if (!header->length || header->length > MEMTUG_ADDRESS_MAX)
		return fail(-EPROTO, "rank %d's address has %u bytes", rank, header->length);
	return 0;
}

/* @err is this rank's error so far, or 0. */
static int modex_exchange_headers(struct modex *modex, int err)
{
	const struct memtug_job *job = modex->job;
	struct modex_header header = { .release = RELEASE, .rank = job->rank, .ranks = job->ranks };
	char reason[ERROR_TEXT_MAX];

	header.error = err ? err : modex_fill_header(modex, &header);
	if (header.error) {
		snprintf(reason, sizeof(reason), "%s", memtug_last_error());
		memcpy(header.reason, reason, strnlen(reason, sizeof(header.reason)));
	}
	err = modex->allgather(&header, modex->headers, sizeof(header), modex->arg);
	if (header.error)
		return fail(header.error, "%s", reason);
	for (int rank = 0; !err && rank < job->ranks; rank++)
		err = modex_check_header(&modex->headers[rank], rank, job->ranks);
	return err;
}

/* The lowest rank that is not on rank 0's node, or 0. */
static int first_remote_rank(const struct modex *modex)
{
	for (int rank = 1; rank < modex->job->ranks; rank++)
		if (modex->headers[rank].node != modex->headers[0].node)
			return rank;
	return 0;
}

static int modex_open_conduit(const struct modex *modex, const uint64_t key[2])
{
	struct memtug_endpoint *endpoint = modex->job->endpoint;
	struct memtug_conduit *conduit;
	int err = memtug_endpoint_set_job_key(endpoint, key, 2 * sizeof(*key));

	if (!err && memtug_endpoint_conduit(endpoint, 0, &conduit))
		err = memtug_conduit_open(endpoint, NULL, NULL);
	if (err)
		return fail(-ENETUNREACH, "ranks 0 and %d are on different nodes: %s",
			    first_remote_rank(modex), memtug_last_error());
	return 0;
}

static int modex_span_nodes(struct modex *modex)
{
	uint64_t *node = (uint64_t *)modex->addresses; /* which has no other use yet */
	struct memtug_job *job = modex->job;
	int err;

	if (job->one_node)
		return fail(-ENETUNREACH, "ranks 0 and %d cannot share memory",
			    first_remote_rank(modex));
	for (int rank = 0; rank < job->ranks; rank++)
		node[rank] = modex->headers[rank].node;
	err = nodes_init(&job->nodes, node, job->ranks);
	if (!err)
		err = modex_open_conduit(modex, modex->headers[0].key);
	return modex_exchange_headers(modex, err);
}

static int modex_exchange_addresses(const struct modex *modex, struct addr_table_writer *writer)
{
	const struct modex_header *headers = modex->headers;
	int ranks = modex->job->ranks;
	size_t longest = 0;
	int err;

	for (int rank = 0; rank < ranks; rank++)
		longest = max_u64(longest, headers[rank].length);
	err = modex->allgather(modex->address, modex->addresses, longest, modex->arg);
	for (int rank = 0; !err && rank < ranks; rank++)
		err = addr_table_add(writer, rank, headers[rank].id,
				     modex->addresses + rank * longest, headers[rank].length);
	addr_table_commit(writer, err);
	return err;
}

int modex_join(struct memtug_job *job, memtug_allgather_fn allgather, void *arg, int err)
{
	struct modex modex = { .job = job, .allgather = allgather, .arg = arg };
	struct addr_table_writer writer = { 0 };

	modex.headers = calloc(job->ranks, sizeof(struct modex_header));
	if (!modex.headers)
		return fail(-ENOMEM, "no memory to join a job of %d ranks", job->ranks);
	modex.addresses = calloc(job->ranks, MEMTUG_ADDRESS_MAX);
	if (!err && !modex.addresses)
		err = fail(-ENOMEM, "no memory for the addresses of %d ranks", job->ranks);
	if (!err)
		err = addr_table_create(&writer, &job->addr_table, job->ranks);
	err = modex_exchange_headers(&modex, err);
	if (!err && first_remote_rank(&modex))
		err = modex_span_nodes(&modex);
	if (!err)
		err = modex_exchange_addresses(&modex, &writer);
	addr_table_writer_destroy(&writer);
	free(modex.addresses);
	free(modex.headers);
	return err;
}
