/* SPDX-License-Identifier: BSD-2-Clause */
/* Jobs: a rank, a size and peers in one call. Include <memtug.h>, not this file. */
#ifndef MEMTUG_JOB_H
#define MEMTUG_JOB_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* No job has more ranks. */
#define MEMTUG_RANKS_MAX (1 << 20)

/* If the ranks are not all on one node, the join fails with -ENETUNREACH and opens no conduit. */
#define MEMTUG_JOB_ONE_NODE (1u << 0)

struct memtug_options;

/**
 * typedef memtug_allgather_fn - Gives each rank a block of bytes from every rank.
 * @mine: This rank's block.
 * @all: Receives the blocks, in order of rank, this rank's among them.
 * @size: The length of one block: the same on every rank, and at most MEMTUG_ADDRESS_MAX.
 * @arg: &memtug_job_options.allgather_arg.
 *
 * memtug_job_join() calls it a few times, equally often on every rank, and never after it has
 * returned. The blocks hold secrets. The join_timeout_ms setting does not limit this function.
 *
 * Return: 0, or a negative errno, which the join returns.
 */
typedef int (*memtug_allgather_fn)(const void *mine, void *all, size_t size, void *arg);

/**
 * struct memtug_job_options - How to join a job.
 * @size: sizeof(struct memtug_job_options).
 * @flags: MEMTUG_JOB_* bits, the same on every rank.
 * @endpoint: For memtug_endpoint_open(), or null. Its settings also govern the join.
 * @allgather: The program's own way to reach the other ranks. By default the launcher's is used.
 * @allgather_arg: Passed to @allgather.
 * @rank: With @allgather or @name, this process's rank, from 0. Otherwise zero.
 * @ranks: With @allgather or @name, the number of ranks. Otherwise zero.
 * @name: Null, or in place of a launcher and of @allgather, a text that no other job on this machine
 *        has. It is what MEMTUG_JOB would be, and no launcher's variables are read.
 */
struct memtug_job_options {
	uint32_t size;
	uint32_t flags;
	const struct memtug_options *endpoint;
	memtug_allgather_fn allgather;
	void *allgather_arg;
	int32_t rank;
	int32_t ranks;
	const char *name;
};

/**
 * memtug_job_join() - Open an endpoint, and exchange addresses with the other ranks.
 * @options: Null for the defaults.
 * @job: Receives the handle. Release it with memtug_job_leave().
 *
 * Every rank calls this, and it returns once all have. It finds them through
 * the options' allgather or name, or else through whatever started the process: memtug run, torchrun,
 * DeepSpeed, a PMIx launcher such as mpirun, Flux, MPICH's Hydra or srun. A process with no
 * launcher's variables is a job of one.
 *
 * If the job spans nodes, this opens the default conduit, unless the conduits setting has opened
 * any, and sets a random job key.
 *
 * A process may join again, before or after it leaves, and gets a separate job with the same ranks.
 * All ranks must make their joins in the same order.
 *
 * Return:
 * * 0 - Done. No connection has been made yet.
 * * -ETIMEDOUT - A rank did not join within join_timeout_ms.
 * * -EINTR - A signal handler without SA_RESTART ran. This rank has given up.
 * * -ECONNRESET - A rank ended, or gave up, before all had joined.
 * * -EINVAL - The options or the launcher's variables make no sense, or the ranks disagree.
 * * -EACCES - Rank 0 belongs to another user.
 * * -EADDRINUSE - Another process is this rank, such as the one that started this process.
 * * -ENOTSUP - The variables are those of a launcher that memtug cannot use.
 * * -EPROTONOSUPPORT - The ranks run different releases of memtug.
 * * -ELIBACC, -ECOMM - PMIx is needed, and is missing or has failed, or the program is static.
 * * -ENETUNREACH - The job spans nodes, and there is no way to bootstrap or to connect them.
 * * Another errno - From memtug_endpoint_open(), the callback, or a rank that failed to start.
 */
MEMTUG_API int memtug_job_join(const struct memtug_job_options *options, struct memtug_job **job);

/**
 * memtug_job_leave() - Close the job's endpoint, and release the job.
 * @job: The job.
 *
 * What this rank has sent is delivered first. It does not wait for the other ranks to leave.
 *
 * Return: What memtug_endpoint_close() returned. The job is released unless that is -EDEADLK.
 */
MEMTUG_API int memtug_job_leave(struct memtug_job *job);

/**
 * memtug_job_endpoint() - Get the endpoint that the job's peers belong to.
 * @job: The job.
 *
 * Return: The endpoint, which only memtug_job_leave() may close; or null if @job is null.
 */
MEMTUG_API struct memtug_endpoint *memtug_job_endpoint(const struct memtug_job *job);

/**
 * memtug_job_rank() - This process's rank.
 * @job: The job.
 *
 * Return: A number from 0 up to, but not including, memtug_job_size().
 */
MEMTUG_API int memtug_job_rank(const struct memtug_job *job);

/**
 * memtug_job_size() - How many ranks the job has.
 * @job: The job.
 *
 * Return: At least 1.
 */
MEMTUG_API int memtug_job_size(const struct memtug_job *job);

/**
 * memtug_job_peer() - Get the handle of a rank.
 * @job: The job.
 * @rank: Any rank, this process's own included.
 * @peer: Receives the handle, as from memtug_peer_add().
 *
 * A rank costs nothing until it is asked for here, or itself connects. Each call searches for
 * the handle, so keep it for a tight loop. A handler may call this.
 *
 * Return: 0, -EINVAL if there is no such rank, or an error of memtug_peer_add().
 */
MEMTUG_API int memtug_job_peer(struct memtug_job *job, int rank, struct memtug_peer **peer);

/**
 * memtug_job_rank_of() - Find the rank of a peer, such as the sender of a message.
 * @job: The job.
 * @peer: The peer.
 *
 * Return: Its rank, or -ENOENT if it is not of this job.
 */
MEMTUG_API int memtug_job_rank_of(const struct memtug_job *job, const struct memtug_peer *peer);

/**
 * struct memtug_rank_info - Where a rank runs.
 * @size: sizeof(struct memtug_rank_info).
 * @node: Its node. Nodes count from 0, in the order of their lowest ranks.
 * @local_rank: Its place among that node's ranks, from 0, in order of rank.
 * @local_size: How many ranks that node has.
 *
 * A node is a set of ranks that reach each other through shared memory: they run on one kernel, and
 * share either a socket_dir or, without one, a network namespace; and their node settings agree.
 */
struct memtug_rank_info {
	uint32_t size;
	int32_t node;
	int32_t local_rank;
	int32_t local_size;
};

/**
 * memtug_job_locate() - Find out where a rank runs.
 * @job: The job.
 * @rank: Any rank.
 * @info: Filled in.
 *
 * Return: 0, or -EINVAL if there is no such rank.
 */
MEMTUG_API int memtug_job_locate(const struct memtug_job *job, int rank,
				 struct memtug_rank_info *info);

/**
 * memtug_job_nodes() - How many nodes the job spans.
 * @job: The job.
 *
 * Return: At least 1.
 */
MEMTUG_API int memtug_job_nodes(const struct memtug_job *job);

/**
 * memtug_job_node_rank() - List the ranks of a node.
 * @job: The job.
 * @node: As in &struct memtug_rank_info.
 * @local_rank: Likewise. 0 gives the node's lowest rank.
 *
 * Return: The rank, or -EINVAL if there is no such node or place.
 */
MEMTUG_API int memtug_job_node_rank(const struct memtug_job *job, int node, int local_rank);

/**
 * memtug_job_launcher() - How the ranks found each other.
 * @job: The job.
 *
 * Return: "callback", "memtug", "torchrun", "deepspeed", "pmix", "flux", "hydra", "slurm" or
 * "none"; null if @job is null.
 */
MEMTUG_API const char *memtug_job_launcher(const struct memtug_job *job);

#ifdef __cplusplus
}
#endif

#endif
