// SPDX-License-Identifier: BSD-2-Clause
/*
 * Joining through PMIx, as mpirun and srun --mpi=pmix provide it: an allgather made of put, fence
 * and get.
 *
 * libpmix is loaded by the first such join, and stays. It is reference-counted, so an MPI library
 * can share it. But once the count has fallen to zero, version 4 forgets what MPI_Init() needs; and
 * mpirun fails a process that exits before it has. So we hold one reference while a job is open,
 * and until exit if the program has MPI.
 *
 * One lock guards everything here, and is held throughout a join.
 */
#include "job/join.h"
#include "util/fork.h"
#include "util/interpose.h"
#include "util/stdfd.h"

#ifdef HAVE_PMIX

#include <dlfcn.h>
#include <pmix.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/signals.h"
#include "util/system.h"

#define LIBRARY "libpmix.so.2"
#define PAUSE_MAX_MS 64

/* The header's macros call into the library by name, so only these are used. */
static struct {
	typeof(PMIx_Init) *init;
	typeof(PMIx_Finalize) *finalize;
	typeof(PMIx_Put) *put;
	typeof(PMIx_Commit) *commit;
	typeof(PMIx_Fence_nb) *fence;
	typeof(PMIx_Get) *get;
	typeof(PMIx_Error_string) *error_string;
} pmix;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pmix_proc_t self;
static unsigned int holder; /* the process that holds the reference, or 0 */
static unsigned int jobs;
static unsigned int rounds; /* each has a key of its own, since values are cached */

struct session {
	int ranks;
	uint64_t deadline;
	bool reconnected; /* until its first fence: this process has left PMIx, and come back */
};

/* The callback may come after a time-out, so whichever side is the last frees this. */
struct fence {
	pmix_info_t collect;
	atomic_int status;
	int done; /* an eventfd */
	atomic_int users;
};

static bool pmix_resolve(void *library, const char *name, void *pointer)
{
	void *function = dlsym(library, name);

	memcpy(pointer, &function, sizeof(function));
	return function;
}

static void pmix_disconnect(void)
{
	if (holder != fork_generation())
		return;
	pmix.finalize(NULL, 0);
	holder = 0;
}

static void pmix_disconnect_at_exit(void)
{
	if (pthread_mutex_trylock(&lock))
		return;
	pmix_disconnect();
	pthread_mutex_unlock(&lock);
}

static void pmix_disconnect_if_unused(void)
{
	if (!jobs && !dlsym(RTLD_DEFAULT, "MPI_Init"))
		pmix_disconnect();
}

static int pmix_load(void)
{
	void *library;

	if (pmix.init)
		return 0;
	if (program_is_static())
		return fail(-ELIBACC, "PMIX_RANK is set, but a static program cannot load PMIx; %s",
			    "link it dynamically, or use memtug run or an allgather callback");
	library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	if (library)
		interpose_descriptors(library);
	if (library && pmix_resolve(library, "PMIx_Finalize", &pmix.finalize) &&
	    pmix_resolve(library, "PMIx_Put", &pmix.put) &&
	    pmix_resolve(library, "PMIx_Commit", &pmix.commit) &&
	    pmix_resolve(library, "PMIx_Fence_nb", &pmix.fence) &&
	    pmix_resolve(library, "PMIx_Get", &pmix.get) &&
	    pmix_resolve(library, "PMIx_Error_string", &pmix.error_string) &&
	    pmix_resolve(library, "PMIx_Init", &pmix.init))
		return atexit(pmix_disconnect_at_exit) ?
			       fail(-ENOMEM, "no room for an exit handler") :
			       0;
	return fail(-ELIBACC, "a PMIx launcher started this process, but PMIx does not load: %s",
		    dlerror());
}

static int pmix_check(pmix_status_t status, const char *call)
{
	if (status == PMIX_SUCCESS)
		return 0;
	return fail(status == PMIX_ERR_TIMEOUT ? -ETIMEDOUT : -ECOMM, "%s failed: %s", call,
		    pmix.error_string(status));
}

/* PMIx_Init() starts a thread, which must not take the program's signals. */
static int pmix_connect(void)
{
	guard_stdio();
	sigset_t all, before;
	int err = pmix_load();

	if (err || holder == fork_generation())
		return err;
	if (holder)
		return fail(-ECOMM, "a forked child cannot use its parent's connection to PMIx");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pmix_check(pmix.init(&self, NULL, 0), "PMIx_Init");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		holder = fork_generation();
	return err;
}

static void fence_put(struct fence *fence)
{
	if (--fence->users)
		return;
	fd_close(&fence->done);
	free(fence);
}

static void fence_complete(pmix_status_t status, void *arg)
{
	struct fence *fence = arg;

	fence->status = status;
	eventfd_write(fence->done, 1);
	fence_put(fence);
}

static int fail_wait(int err)
{
	if (err == -ETIMEDOUT)
		return fail(err, "join_timeout_ms has passed, and PMIx still waits for a rank");
	return fail(err, "a signal whose handler lacks SA_RESTART ended the join");
}

/* Not every server honours PMIX_TIMEOUT, so the time is kept here. */
static int fence_wait(struct fence *fence, uint64_t deadline)
{
	struct signal_filter signals = SIGNAL_FILTER_INIT;
	int ready = 0;

	for (uint64_t now = clock_now(); !ready && now < deadline; now = clock_now())
		ready = signal_filter_poll(&signals, fence->done, -1,
					   (int)min_u64((deadline - now) / NS_PER_MS + 1,
							INT32_MAX));
	signal_filter_destroy(&signals);
	if (ready <= 0)
		return fail_wait(ready ? ready : -ETIMEDOUT);
	return pmix_check(fence->status, "PMIx_Fence");
}

static int fence_all(const struct session *session)
{
	static const pmix_info_t collect = { .key = PMIX_COLLECT_DATA,
					     .value = { PMIX_BOOL, .data.flag = true } };
	struct fence *fence = malloc(sizeof(*fence));
	pmix_status_t status;
	int err;

	if (!fence)
		return fail(-ENOMEM, "no memory for a PMIx fence");
	*fence = (struct fence){ .collect = collect, .users = 2 };
	fd_private_begin();
	fence->done = fd_private_end(eventfd(0, EFD_CLOEXEC));
	if (fence->done < 0) {
		err = fence->done;
		free(fence);
		return fail(err, "cannot wait for a PMIx fence: %s", error_name(err));
	}
	status = pmix.fence(NULL, 0, &fence->collect, 1, fence_complete, fence);
	if (status == PMIX_SUCCESS) {
		err = fence_wait(fence, session->deadline);
	} else {
		fence->users--; /* there will be no callback */
		err = status == PMIX_OPERATION_SUCCEEDED ? 0 : pmix_check(status, "PMIx_Fence");
	}
	fence_put(fence);
	return err;
}

static void value_free(pmix_value_t *value)
{
	if (value->type == PMIX_BYTE_OBJECT)
		free(value->data.bo.bytes);
	if (value->type == PMIX_STRING)
		free(value->data.string);
	free(value);
}

/* Reads a value that is a number or a run of bytes, and must have this type and size. */
static int pmix_get_value(pmix_rank_t rank, const char *key, pmix_data_type_t type, void *result,
			  size_t size)
{
	pmix_proc_t owner = self;
	pmix_value_t *value;
	bool bytes;
	int err;

	owner.rank = rank;
	err = pmix_check(pmix.get(&owner, key, NULL, 0, &value), "PMIx_Get");
	if (err)
		return err;
	bytes = value->type == PMIX_BYTE_OBJECT;
	if (value->type == type && (!bytes || value->data.bo.size == size))
		memcpy(result, bytes ? (void *)value->data.bo.bytes : &value->data, size);
	else
		err = fail(-EPROTO, "PMIx's value of %s has the wrong type or size", key);
	value_free(value);
	return err;
}

static bool has_put(pmix_rank_t rank, const char *key)
{
	static const pmix_info_t immediate = { .key = PMIX_IMMEDIATE,
					       .value = { PMIX_BOOL, .data.flag = true } };
	pmix_proc_t owner = self;
	pmix_value_t *value;

	owner.rank = rank;
	if (pmix.get(&owner, key, &immediate, 1, &value) != PMIX_SUCCESS)
		return false;
	value_free(value);
	return true;
}

static int await_put(const struct session *session, pmix_rank_t rank, const char *key)
{
	struct signal_filter signals = SIGNAL_FILTER_INIT;
	int ready = 0;

	for (int ms = 1; !ready && !has_put(rank, key); ms = (int)min_u64(2ULL * ms, PAUSE_MAX_MS))
		ready = clock_now() < session->deadline ? signal_filter_poll(&signals, -1, -1, ms) :
							  -ETIMEDOUT;
	signal_filter_destroy(&signals);
	return ready ? fail_wait(ready) : 0;
}

/*
 * A server strikes a rank that disconnects from any fence that is open, even if that is the next job's
 * and the rank is about to come back. So no fence may open before all of the server's ranks are back.
 */
static int await_local_ranks(const struct session *session, const char *key)
{
	pmix_proc_t job = self;
	pmix_value_t *list;
	int err = 0;

	job.rank = PMIX_RANK_WILDCARD;
	if (pmix.get(&job, PMIX_LOCAL_PEERS, NULL, 0, &list) != PMIX_SUCCESS)
		return 0;
	for (char *next = list->type == PMIX_STRING ? list->data.string : NULL; next && !err;)
		err = await_put(session, strtoul(strsep(&next, ","), NULL, 10), key);
	value_free(list);
	return err;
}

static int pmix_allgather(const void *mine, void *all, size_t size, void *arg)
{
	pmix_value_t value = { PMIX_BYTE_OBJECT, .data.bo = { (char *)mine, size } };
	struct session *session = arg;
	pmix_key_t key;
	int err;

	snprintf(key, sizeof(key), "memtug.%u", rounds++);
	err = pmix_check(pmix.put(PMIX_GLOBAL, key, &value), "PMIx_Put");
	if (!err)
		err = pmix_check(pmix.commit(), "PMIx_Commit");
	if (!err && session->reconnected)
		err = await_local_ranks(session, key);
	session->reconnected = false;
	if (!err)
		err = fence_all(session);
	for (int rank = 0; !err && rank < session->ranks; rank++)
		err = pmix_get_value(rank, key, PMIX_BYTE_OBJECT, (char *)all + rank * size, size);
	return err;
}

static int pmix_join_locked(struct memtug_job *job, struct session *session)
{
	uint32_t ranks;
	int err = pmix_get_value(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &ranks,
				 sizeof(ranks));

	if (err)
		return err;
	if (ranks > MEMTUG_RANKS_MAX || self.rank >= ranks)
		return fail(-EINVAL, "PMIx says that this is rank %u of %u", self.rank, ranks);
	session->ranks = (int)ranks;
	job->ranks = (int)ranks;
	job->rank = (int)self.rank;
	return modex_join(job, pmix_allgather, session, 0);
}

static void pmix_job_release(void)
{
	pthread_mutex_lock(&lock);
	jobs--;
	pmix_disconnect_if_unused();
	pthread_mutex_unlock(&lock);
}

int pmix_join(struct memtug_job *job)
{
	struct session session = { .deadline = job_deadline(job) };
	int err;

	pthread_mutex_lock(&lock);
	session.reconnected = rounds && !holder;
	err = pmix_connect();
	if (!err) {
		jobs++;
		job->release_launcher = pmix_job_release;
		err = pmix_join_locked(job, &session);
	}
	pthread_mutex_unlock(&lock);
	return err;
}

#else

int pmix_join(struct memtug_job *job)
{
	return fail(-ELIBACC,
		    "a PMIx launcher started this process, but the library was built without PMIx");
}

#endif
