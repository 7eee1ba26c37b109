// SPDX-License-Identifier: BSD-2-Clause
/*
 * Opens the node's job within MPI_Init, and closes it within MPI_Finalize.
 *
 * A rank that lacks the components would never answer us. So each rank that has them says so in
 * the modex, which Open MPI exchanges anyway, and only if all of a node's ranks have done so do they
 * talk, over the pml that Open MPI has selected. All of this runs in the thread of MPI_Init.
 */
#include "mpi/ompi/base.h"

#include <errno.h>
#include <unistd.h>

#include "ompi/mca/hook/base/base.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/proc/proc.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/runtime/opal_progress.h"

#include "mpi/summary.h"
#include "util/util.h"

#if OMPI_MAJOR_VERSION >= 5
#include "opal/mca/accelerator/base/base.h"
#include "opal/mca/pmix/pmix-internal.h"
#define MODEX_SCOPE PMIX_GLOBAL
#define MODEX_UINT32 PMIX_UINT32
#define MODEX_STRING PMIX_STRING
#define MODEX_LOCAL_PEERS PMIX_LOCAL_PEERS
#else
#include "opal/mca/pmix/pmix.h"
#define MODEX_SCOPE OPAL_PMIX_GLOBAL
#define MODEX_UINT32 OPAL_UINT32
#define MODEX_STRING OPAL_STRING
#define MODEX_LOCAL_PEERS OPAL_PMIX_LOCAL_PEERS
#endif

#define JOIN_TAG (-9) /* below MPI_ANY_TAG, and above those of Open MPI's collectives */

#define LOCALS_MAX 4096 /* a node with more ranks is left to Open MPI */
#define EAGER_LIMIT_MIN 4096
#define EAGER_LIMIT_MAX (1 << 20)

atomic_int base_long_receives;

static const char key_loaded[] = "memtug.loaded";
static const char key_coll[] = "memtug.coll";

static struct {
	int users;
	unsigned int asked; /* the parts that Open MPI has opened */
	unsigned int parts; /* those of them that want the node's job */
	void (*start)(void);
} base;

/* The ranks of MPI_COMM_WORLD on this node, in rising order. */
static struct {
	int ranks[LOCALS_MAX];
	int count;
	int me;
} locals;

static void modex_publish(const char *key)
{
	uint32_t value = 1;
	int err;

	OPAL_MODEX_SEND_VALUE(err, MODEX_SCOPE, (char *)key, &value, MODEX_UINT32);
	(void)err;
}

/* All ranks have committed their keys by now, so there is no need to wait for one on this node. */
static bool modex_has(opal_process_name_t name, const char *key, bool local)
{
	uint32_t value = 0, *pointer = &value;
	int err;

	if (local) {
		OPAL_MODEX_RECV_VALUE_IMMEDIATE(err, key, &name, &pointer, MODEX_UINT32);
		return !err && value;
	}
	OPAL_MODEX_RECV_VALUE(err, key, &name, &pointer, MODEX_UINT32);
	return !err && value;
}

/* The name of a member, with no proc made for it. */
static opal_process_name_t name_of(ompi_group_t *group, int rank)
{
	ompi_proc_t *proc = ompi_group_peer_lookup_existing(group, rank);

#if !OMPI_GROUP_SPARSE
	if (!proc)
		return ompi_proc_sentinel_to_name((uintptr_t)group->grp_proc_pointers[rank]);
#endif
	return (proc ?: ompi_group_peer_lookup(group, rank))->super.proc_name;
}

static int compare_ints(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Takes a list such as "0,2,4", which must have this rank. */
static bool locals_parse(const char *text, int me)
{
	const int *found;
	char *end;

	for (locals.count = 0; *text; text = end + (*end == ',')) {
		if (locals.count == LOCALS_MAX)
			return false;
		locals.ranks[locals.count++] = (int)strtol(text, &end, 10);
		if (end == text)
			return false;
	}
	qsort(locals.ranks, locals.count, sizeof(int), compare_ints);
	found = bsearch(&me, locals.ranks, locals.count, sizeof(int), compare_ints);
	locals.me = found ? (int)(found - locals.ranks) : 0;
	return found;
}

/*
 * The launcher gives all the ranks of a node the same list. What Open MPI knows of its peers'
 * places would not do, since that depends on whom each rank has looked up so far.
 */
static void locals_find(void)
{
	opal_process_name_t job = { .jobid = OMPI_PROC_MY_NAME->jobid,
				    .vpid = OMPI_NAME_WILDCARD->vpid };
	int me = ompi_comm_rank(MPI_COMM_WORLD), err = OMPI_ERROR;
	char *text = NULL;

	if (locals.count)
		return;
	if (ompi_comm_size(MPI_COMM_WORLD) > 1)
		OPAL_MODEX_RECV_VALUE(err, MODEX_LOCAL_PEERS, &job, &text, MODEX_STRING);
	if (err || !text || !locals_parse(text, me)) {
		locals.ranks[0] = me;
		locals.count = 1;
		locals.me = 0;
	}
	free(text);
}

static bool is_local(opal_process_name_t name)
{
	int rank = (int)name.vpid;

	locals_find();
	return name.jobid == OMPI_PROC_MY_NAME->jobid &&
	       bsearch(&rank, locals.ranks, locals.count, sizeof(int), compare_ints);
}

/* The lowest rank of this node that has not asked for the job, or -1. */
static int first_local_absent(void)
{
	locals_find();
	for (int i = 0; i < locals.count; i++)
		if (i != locals.me &&
		    !modex_has(name_of(MPI_COMM_WORLD->c_local_group, locals.ranks[i]), key_loaded,
			       true))
			return locals.ranks[i];
	return -1;
}

static int locals_send(int to, const void *data, size_t size)
{
	return MCA_PML_CALL(send(data, size, MPI_BYTE, locals.ranks[to], JOIN_TAG,
				 MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD));
}

static int locals_receive(int from, void *buffer, size_t size)
{
	return MCA_PML_CALL(recv(buffer, size, MPI_BYTE, locals.ranks[from], JOIN_TAG,
				 MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static int locals_allgather(const void *mine, void *all, size_t size, void *arg)
{
	int err = 0;

	if (locals.me) {
		err = locals_send(0, mine, size) ?: locals_receive(0, all, locals.count * size);
		return err ? -ECOMM : 0;
	}
	memcpy(all, mine, size);
	for (int i = 1; i < locals.count && !err; i++)
		err = locals_receive(i, (char *)all + i * size, size);
	for (int i = 1; i < locals.count && !err; i++)
		err = locals_send(i, all, locals.count * size);
	return err ? -ECOMM : 0;
}

/* Whether the program may pass the addresses of a GPU's memory, which we cannot read. */
static bool takes_device_buffers(void)
{
	const char *pml = mca_pml_base_selected_component.pmlm_version.mca_component_name;
	bool gpu = !access("/dev/nvidiactl", F_OK) || !access("/dev/kfd", F_OK) ||
		   !access("/dev/dxg", F_OK);

#if OMPI_MAJOR_VERSION >= 5
	if (strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name,
		   "null"))
		return true;
#elif OPAL_CUDA_SUPPORT
	if (gpu)
		return true;
#endif
	/* UCX and libfabric may know GPUs even if Open MPI does not. */
	return gpu && strcmp(pml, "ob1");
}

static const char *base_obstacle(void)
{
#if defined(OPAL_ENABLE_FT_MPI) && OPAL_ENABLE_FT_MPI
	if (ompi_ftmpi_enabled)
		return "Open MPI's fault tolerance is on";
#endif
	return takes_device_buffers() ? "this MPI may be given buffers on a GPU" : NULL;
}

static int base_progress(void)
{
	int done = memtug_endpoint_poll(mpi_node.endpoint, false);

	if (done <= 0)
		return 0;
	for (int i = 0; i < BASE_LONG_ROUNDS &&
			atomic_load_explicit(&base_long_receives, memory_order_relaxed);
	     i++)
		if (memtug_endpoint_progress(mpi_node.endpoint) <= 0)
			break;
	return done;
}

const void *base_variable(const char *name)
{
	const void *value = NULL;
	int index;

	if (mca_base_var_find_by_name(name, &index) ||
	    mca_base_var_get_value(index, &value, NULL, NULL))
		return NULL;
	return value;
}

size_t base_eager_limit(void)
{
	const size_t *limit = base_variable(OMPI_MAJOR_VERSION >= 5 ? "btl_sm_eager_limit" :
								      "btl_vader_eager_limit");

	return min_u64(max_u64(limit ? *limit : 0, EAGER_LIMIT_MIN), EAGER_LIMIT_MAX);
}

/* Programs count on the stock pml to keep any number of short messages, and to limit no requests. */
static void base_settings(const char **settings, char *exempt, size_t room)
{
	snprintf(exempt, room, "unexpected_exempt=%zu", base_eager_limit());
	if (!getenv("MEMTUG_UNEXPECTED_EXEMPT"))
		*settings++ = exempt;
	if (!getenv("MEMTUG_MAX_REQUESTS"))
		*settings++ = "max_requests=1G";
	*settings = NULL;
}

static void base_join(void)
{
	char exempt[sizeof("unexpected_exempt=1048576")];
	const char *settings[3];
	struct node_options options = {
		.rank = locals.me,
		.size = locals.count,
		.world_rank = ompi_comm_rank(MPI_COMM_WORLD),
		.threads = ompi_mpi_thread_multiple,
		.parts = base.parts | (ompi_mpi_thread_multiple ? 0 : BASE_SERIAL),
		.obstacle = base_obstacle(),
		.settings = settings,
		.allgather = locals_allgather,
	};
	bool yielded;

	base_settings(settings, exempt, sizeof(exempt));
	/* Ranks may share a CPU, and each exchange would then last a time slice. */
	yielded = opal_progress_set_yield_when_idle(true);
	if (node_open(&options))
		opal_progress_register(base_progress);
	opal_progress_set_yield_when_idle(yielded);
}

/* With these three options MPI_Init has no fence, so a key that is missing may yet come. */
static bool modex_is_complete(void)
{
	return !opal_pmix_base_async_modex || opal_pmix_collect_all_data || !ompi_async_mpi_init;
}

static void base_try_join(void)
{
	int absent;

	if (!modex_is_complete()) {
		snprintf(mpi_node.obstacle, sizeof(mpi_node.obstacle),
			 "async_mpi_init leaves the ranks no way to agree");
		return;
	}
	absent = first_local_absent();
	if (absent < 0)
		base_join();
	else
		snprintf(mpi_node.obstacle, sizeof(mpi_node.obstacle),
			 "rank %d has not loaded the pml or osc component", absent);
}

static void decline_parts(unsigned int parts, const char *why)
{
	static const char *const names[] = { "messages", "collectives", "windows" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (parts & 1U << i)
			summary_declined(names[i], "%s", why);
}

static void base_init_done(int argc, char **argv, int requested, int *provided)
{
	if (base.parts)
		base_try_join();
	decline_parts(base.parts & ~mpi_node.parts,
		      mpi_node.endpoint ? "another rank of the node does without that component" :
					  mpi_node.obstacle);
	decline_parts(~base.asked, "Open MPI's options leave that component out");
	if (base.start)
		base.start();
}

static ompi_hook_base_component_t base_hook = { .hookm_mpi_init_bottom = base_init_done };

int base_decline(enum base_part part, const char *why)
{
	base.asked |= part;
	decline_parts(part, why);
	return OMPI_ERR_NOT_AVAILABLE;
}

int base_open(enum base_part part)
{
	const char *obstacle = build_obstacle();

	/* A program that starts with MPI_Session_init may never have an MPI_COMM_WORLD. */
	if (!obstacle && ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED)
		obstacle = "the program did not start with MPI_Init";
	if (obstacle)
		return base_decline(part, obstacle);
	ompi_hook_base_register_callbacks(&base_hook);
	base.asked |= part;
	if (part == BASE_COLL) {
		modex_publish(key_coll);
	} else {
		if (!base.parts)
			modex_publish(key_loaded);
		base.parts |= part;
	}
	base.users++;
	return OMPI_SUCCESS;
}

void base_close(void)
{
	if (!base.users || --base.users || !mpi_node.endpoint)
		return;
	opal_progress_unregister(base_progress);
	node_close();
}

void base_on_start(void (*start)(void))
{
	base.start = start;
}

int base_node_rank(ompi_group_t *group, int rank)
{
	opal_process_name_t name = name_of(group, rank);

	return name.jobid == OMPI_PROC_MY_NAME->jobid ? node_rank_of((int)name.vpid) : -1;
}

bool base_peer_has_coll(ompi_group_t *group, int rank)
{
	return modex_is_complete() &&
	       modex_has(name_of(group, rank), key_coll, is_local(name_of(group, rank)));
}
