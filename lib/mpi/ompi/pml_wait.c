// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waiting for the pml's requests, and testing them.
 *
 * Open MPI's own functions do all the work on a request that has ended. Ours stand in front of them
 * for the time before, and watch memtug's rings where opal_progress() would go round every component.
 * That still has its turn every microsecond or so, and always if the program polls more seldom.
 *
 * With threads, the variables here are only hints, for which a lost update does no harm.
 */
#include "mpi/ompi/pml_request.h"

#include <time.h>

#define OWN_SPINS 4 /* on the endpoint, for each opal_progress() */
#define EARLY_SPINS 64 /* before Open MPI's own wait takes over: some tens of microseconds */
#define TIGHT_TESTS_MAX 16 /* in a tight loop, for each opal_progress() */
#define TIGHT_NS UINT64_C(500) /* the most from one test to the next in such a loop */

static ompi_request_fns_t stock;
static atomic_bool spinning; /* other threads then leave it to Open MPI, which lets them sleep */
static atomic_int tests_due = 1; /* from one opal_progress() to the next */
static atomic_int skips_left;
static _Atomic uint64_t progressed_at;

static force_inline void spin(unsigned int count)
{
	if (count % OWN_SPINS && !opal_progress_yield_when_idle)
		memtug_endpoint_poll(mpi_node.endpoint, true);
	else
		opal_progress();
}

int pml_wait(struct memtug_request *handle)
{
	int status;

	for (unsigned int count = 1; (status = memtug_request_status(handle)) == -EINPROGRESS;
	     count++)
		spin(count);
	memtug_request_free(handle);
	return status;
}

static force_inline bool is_ours_and_pending(const ompi_request_t *request)
{
	return !REQUEST_COMPLETE(request) && request->req_free == pml_request_free;
}

static force_inline bool awaits_this_node(ompi_request_t *request)
{
	return is_ours_and_pending(request) &&
	       (likely(!pml_request_of(request)->wildcard.type) ||
		!atomic_load_explicit(&pml.wildcard_was_remote, memory_order_relaxed));
}

/* It is bounded, since Open MPI's wait for several requests ends as soon as any has failed. */
static force_inline void wait_early(size_t count, ompi_request_t **requests)
{
	unsigned int spins = 1;

	if (atomic_load_explicit(&spinning, memory_order_relaxed))
		return;
	atomic_store_explicit(&spinning, true, memory_order_relaxed);
	for (size_t i = 0; i < count; i++)
		while (awaits_this_node(requests[i]) && spins < EARLY_SPINS)
			spin(spins++);
	atomic_store_explicit(&spinning, false, memory_order_relaxed);
}

int pml_request_finish(ompi_request_t *request, ompi_status_public_t *status)
{
	int error;

	wait_early(1, &request);
	ompi_request_wait_completion(request);
	error = request->req_status.MPI_ERROR;
	if (status != MPI_STATUS_IGNORE)
		OMPI_COPY_STATUS(status, request->req_status, false);
	ompi_request_free(&request);
	return error;
}

static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
	wait_early(count, requests);
	return stock.req_wait_all(count, requests, statuses);
}

static int wait_one(ompi_request_t **request, ompi_status_public_t *status)
{
	wait_early(1, request);
	return stock.req_wait(request, status);
}

/* The count only doubles, so a program that tests in short bursts still has a turn in each. */
static noinline void review_skipping(void)
{
	uint64_t before = atomic_load_explicit(&progressed_at, memory_order_relaxed), now;
	int due = atomic_load_explicit(&tests_due, memory_order_relaxed);
	struct timespec time;

	if (opal_progress_yield_when_idle)
		return;
	clock_gettime(CLOCK_MONOTONIC, &time);
	now = (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
	atomic_store_explicit(&progressed_at, now, memory_order_relaxed);
	due = now - before < due * TIGHT_NS ? (int)min_u64(UINT64_C(2) * due, TIGHT_TESTS_MAX) : 1;
	atomic_store_explicit(&tests_due, due, memory_order_relaxed);
	atomic_store_explicit(&skips_left, due - 1, memory_order_relaxed);
}

bool pml_skips_progress(void)
{
	int left = atomic_load_explicit(&skips_left, memory_order_relaxed);

	if (likely(left)) {
		atomic_store_explicit(&skips_left, left - 1, memory_order_relaxed);
		return true;
	}
	review_skipping();
	return false;
}

static force_inline void test_progress(void)
{
	if (pml_skips_progress())
		memtug_endpoint_poll(mpi_node.endpoint, false);
	else
		opal_progress();
}

static int test_one(ompi_request_t **request, int *done, ompi_status_public_t *status)
{
	if (is_ours_and_pending(*request)) {
		test_progress();
		*done = false;
		if (!REQUEST_COMPLETE(*request))
			return OMPI_SUCCESS;
	}
	return stock.req_test(request, done, status);
}

static int test_any(size_t count, ompi_request_t **requests, int *index, int *done,
		    ompi_status_public_t *status)
{
	bool pending = false;

	for (size_t i = 0; i < count; i++) {
		if (is_ours_and_pending(requests[i]))
			pending = true;
		else if (requests[i]->req_state != OMPI_REQUEST_INACTIVE)
			return stock.req_test_any(count, requests, index, done, status);
	}
	*index = MPI_UNDEFINED;
	*done = false;
	if (!pending)
		return stock.req_test_any(count, requests, index, done, status);
	test_progress();
	return OMPI_SUCCESS;
}

void pml_waits_start(void)
{
	stock = ompi_request_functions;
	ompi_request_functions.req_wait = wait_one;
	ompi_request_functions.req_wait_all = wait_all;
	ompi_request_functions.req_test = test_one;
	ompi_request_functions.req_test_any = test_any;
}

void pml_waits_stop(void)
{
	ompi_request_functions = stock;
}
