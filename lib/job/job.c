// SPDX-License-Identifier: BSD-2-Clause
/* The public calls of a job: joining, leaving, and looking up ranks and nodes. */
#include <stdio.h>
#include <stdlib.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "link/node.h"
#include "util/abi.h"
#include "util/fd.h"
#include "util/release.h"

int job_check_release(uint32_t release, int rank)
{
	char who[sizeof("rank -2147483648")];

	snprintf(who, sizeof(who), "rank %d", rank);
	return release_check(release, who);
}

uint64_t job_deadline(const struct memtug_job *job)
{
	uint64_t ms = job->endpoint->config.join_timeout_ms;

	return ms > INT64_MAX / NS_PER_MS ? UINT64_MAX : clock_now() + ms * NS_PER_MS;
}

static struct locality locality_of(const struct memtug_job *job, int rank)
{
	return job->nodes.locality ? job->nodes.locality[rank] :
				     (struct locality){ .local_rank = rank };
}

static int node_size(const struct memtug_job *job, int node)
{
	const int *start = job->nodes.start;

	return start ? start[node + 1] - start[node] : job->ranks;
}

static int read_options(struct memtug_job_options *known, const struct memtug_job_options *options)
{
	int err = abi_read(known, sizeof(*known), options,
			   size_through(struct memtug_job_options, ranks));

	if (err)
		return err;
	if (known->flags & ~MEMTUG_JOB_ONE_NODE)
		return fail(-EINVAL, "the job's options have unknown flags %#x", known->flags);
	if (known->name && (known->allgather || !*known->name))
		return fail(-EINVAL, "the job's name is empty, or comes with an allgather");
	if (!known->allgather && !known->name && (known->rank || known->ranks))
		return fail(-EINVAL, "the options give a rank or a size, but no allgather or name");
	if ((known->allgather || known->name) &&
	    (known->rank < 0 || known->rank >= known->ranks || known->ranks > MEMTUG_RANKS_MAX))
		return fail(-EINVAL, "there is no rank %d of %d", known->rank, known->ranks);
	return 0;
}

static int user_allgather(const void *mine, void *all, size_t size, void *arg)
{
	const struct memtug_job_options *options = arg;
	int err = options->allgather(mine, all, size, options->allgather_arg);

	if (err > 0)
		return fail(-EINVAL, "the allgather callback returned %d", err);
	return err ? fail(err, "the allgather callback failed: %s", error_name(err)) : 0;
}

static int prepare_node(struct memtug_endpoint *endpoint)
{
	guard_own_endpoint(endpoint);
	return link_host_prepare_node(&endpoint->host);
}

static int job_bootstrap(struct memtug_job *job, struct memtug_job_options *options)
{
	int err = memtug_endpoint_open(options->endpoint, &job->endpoint);

	if (!err)
		err = prepare_node(job->endpoint);
	if (!options->allgather)
		return join_by_launcher(job, options, err);
	job->launcher = "callback";
	job->rank = options->rank;
	job->ranks = options->ranks;
	return modex_join(job, user_allgather, options, err);
}

/* All zeroes, at which nothing listens, if the table is corrupt. */
static struct address address_of(const struct memtug_job *job, int rank)
{
	struct address address = { 0 };
	struct contact contact;

	if (!contact_unpack(&contact, addr_table_get(&job->addr_table, rank), MEMTUG_ADDRESS_MAX))
		memcpy(&address, &contact, sizeof(address));
	return address;
}

static int rank_at(const struct memtug_job *job, const struct address *address)
{
	int rank = addr_table_find(&job->addr_table, address->id);
	struct address known;

	if (rank < 0)
		return NO_RANK;
	known = address_of(job, rank);
	return secret_equal(known.secret, address->secret) ? rank : NO_RANK;
}

static bool is_member(const void *job, const struct address *address)
{
	return rank_at(job, address) != NO_RANK;
}

static struct address local_address_of(const void *arg, int local_rank)
{
	const struct memtug_job *job = arg;
	int node = locality_of(job, job->rank).node;

	return address_of(job, memtug_job_node_rank(job, node, local_rank));
}

static int local_rank_at(const void *arg, const struct address *address)
{
	const struct memtug_job *job = arg;
	int rank = rank_at(job, address);

	if (rank == NO_RANK || locality_of(job, rank).node != locality_of(job, job->rank).node)
		return NO_RANK;
	return locality_of(job, rank).local_rank;
}

static const struct node_ops node_ops = { local_address_of, local_rank_at };

static bool watch_next_rank(void *arg)
{
	struct memtug_job *job = arg;
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *peer;

	for (; job->ranks_gone < job->ranks; job->ranks_gone++) {
		if (job->ranks_gone == job->rank)
			continue;
		read_once(address, sizeof(address),
			  addr_table_get(&job->addr_table, job->ranks_gone), sizeof(address));
		if (peer_find(job->endpoint, address, sizeof(address), &peer))
			return true;
		/* The core watches it from now on, and asks again only once it has gone. */
		if (peer_watch(peer)) {
			job->ranks_gone++;
			return true;
		}
	}
	return false;
}

/* Tells the endpoint whom to trust, and has it share memory with the ranks of its node. */
static int join_node(struct memtug_job *job)
{
	struct locality here = locality_of(job, job->rank);
	int count = node_size(job, here.node);

	budget_apply(job->endpoint, count);
	guard_own_endpoint(job->endpoint);
	link_host_set_job(&job->endpoint->host, is_member, job);
	/* So far only the ranks have it. */
	job->endpoint->address_given = false;
	job->endpoint->watch_next_peer = watch_next_rank;
	job->endpoint->watch_arg = job;
	return link_host_join_node(&job->endpoint->host, &node_ops, count, here.local_rank,
				   job_deadline(job));
}

int memtug_job_join(const struct memtug_job_options *options, struct memtug_job **result)
{
	struct memtug_job_options known;
	char reason[ERROR_TEXT_MAX];
	struct memtug_job *job;
	int err;

	if (!result)
		return fail_null("result pointer");
	err = read_options(&known, options);
	if (err)
		return err;
	job = calloc(1, sizeof(*job));
	if (!job) {
		err = fail(-ENOMEM, "no memory for a job");
		return known.allgather ? err :
					 join_by_launcher(&(struct memtug_job){ 0 }, &known, err);
	}
	job->nodes.count = 1;
	job->claim = -1;
	job->one_node = known.flags & MEMTUG_JOB_ONE_NODE;
	err = job_bootstrap(job, &known);
	if (!err)
		err = join_node(job);
	if (err) {
		memcpy(reason, memtug_last_error(), sizeof(reason));
		memtug_job_leave(job);
		return fail(err, "%s", reason);
	}
	job->id = addr_table_job_id(&job->addr_table);
	*result = job;
	return 0;
}

int memtug_job_leave(struct memtug_job *job)
{
	int err;

	if (!job || (job->endpoint && endpoint_inherited(job->endpoint)))
		return 0;
	err = memtug_endpoint_close(job->endpoint);
	if (err == -EDEADLK)
		return err;
	if (job->release_launcher)
		job->release_launcher();
	fd_close(&job->claim);
	addr_table_unmap(&job->addr_table);
	nodes_destroy(&job->nodes);
	free(job);
	return err;
}

struct memtug_endpoint *memtug_job_endpoint(const struct memtug_job *job)
{
	return job ? job->endpoint : NULL;
}

const char *memtug_job_launcher(const struct memtug_job *job)
{
	return job ? job->launcher : NULL;
}

static int check_job(const struct memtug_job *job)
{
	if (!job)
		return fail_null("job");
	return endpoint_inherited(job->endpoint) ? fail_inherited() : 0;
}

int memtug_job_rank(const struct memtug_job *job)
{
	return check_job(job) ?: job->rank;
}

int memtug_job_size(const struct memtug_job *job)
{
	return check_job(job) ?: job->ranks;
}

int memtug_job_nodes(const struct memtug_job *job)
{
	return check_job(job) ?: job->nodes.count;
}

static int check_rank(const struct memtug_job *job, int rank)
{
	int err = check_job(job);

	if (err)
		return err;
	if (rank < 0 || rank >= job->ranks)
		return fail(-EINVAL, "a job of %d has no rank %d", job->ranks, rank);
	return 0;
}

int memtug_job_peer(struct memtug_job *job, int rank, struct memtug_peer **peer)
{
	char address[MEMTUG_ADDRESS_MAX];
	int err = check_rank(job, rank);

	if (err)
		return err;
	read_once(address, sizeof(address), addr_table_get(&job->addr_table, rank),
		  sizeof(address));
	return memtug_peer_add(job->endpoint, address, sizeof(address), peer);
}

int memtug_job_rank_of(const struct memtug_job *job, const struct memtug_peer *peer)
{
	int rank = -ENOENT;

	if (!job || !peer)
		return fail_null("job or the peer");
	if (endpoint_inherited(job->endpoint))
		return fail_inherited();
	if (peer->endpoint == job->endpoint)
		rank = addr_table_find(&job->addr_table, peer->link.address.id);
	return rank < 0 ? fail(rank, "the peer is not of this job") : rank;
}

int memtug_job_locate(const struct memtug_job *job, int rank, struct memtug_rank_info *info)
{
	struct memtug_rank_info result = { 0 };
	int err = check_rank(job, rank);

	if (err)
		return err;
	result.node = locality_of(job, rank).node;
	result.local_rank = locality_of(job, rank).local_rank;
	result.local_size = node_size(job, result.node);
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_rank_info, local_size));
}

int memtug_job_node_rank(const struct memtug_job *job, int node, int local_rank)
{
	int err = check_job(job);

	if (err)
		return err;
	if (node < 0 || node >= job->nodes.count)
		return fail(-EINVAL, "a job on %d nodes has no node %d", job->nodes.count, node);
	if (local_rank < 0 || local_rank >= node_size(job, node))
		return fail(-EINVAL, "node %d has no local rank %d", node, local_rank);
	return job->nodes.rank_list ? job->nodes.rank_list[job->nodes.start[node] + local_rank] :
				      local_rank;
}
