// SPDX-License-Identifier: BSD-2-Clause
/* Each rank greets the next. Start it alone, or with memtug run, mpirun, srun or torchrun. */
#include <err.h>
#include <memtug.h>
#include <stdio.h>

static struct memtug_job *job;
static int greeted;

static void greet(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	printf("rank %d of %d heard from rank %d\n", memtug_job_rank(job), memtug_job_size(job),
	       memtug_job_rank_of(job, peer));
	greeted = 1;
}

int main(void)
{
	struct memtug_peer *next;

	if (memtug_job_join(NULL, &job) ||
	    memtug_job_peer(job, (memtug_job_rank(job) + 1) % memtug_job_size(job), &next) ||
	    memtug_am_set_handler(memtug_job_endpoint(job), 0, greet, NULL) ||
	    memtug_am_send(next, 0, "hello", 5, NULL, NULL) ||
	    memtug_peer_flush(next, MEMTUG_FOREVER))
		errx(1, "%s", memtug_last_error());
	while (!greeted)
		if (memtug_endpoint_wait(memtug_job_endpoint(job), MEMTUG_FOREVER))
			errx(1, "%s", memtug_last_error());
	return memtug_job_leave(job);
}
