// SPDX-License-Identifier: BSD-2-Clause
/*
 * The osc component: which windows memtug takes.
 *
 * It takes those of MPI_Win_create and MPI_Win_allocate whose ranks are all of this node's job. Every
 * rank answers the query alike. If the window then cannot be made, all of them learn that together,
 * and hand it to the component that Open MPI would have chosen.
 */
#include "mpi/ompi/osc_accumulate.h"

#include "ompi/mca/osc/base/base.h"

#include "mpi/ompi/osc_transfer.h"
#include "mpi/summary.h"

#if OMPI_MAJOR_VERSION >= 5
typedef const char *info_text;
#else
typedef char *info_text;
#endif

extern COMPONENT_EXPORT ompi_osc_base_component_t mca_osc_memtug_component;

static int own_priority = 110; /* rdma has 101 */

static int osc_shared_query(ompi_win_t *win, int rank, size_t *size, int *disp_unit, void *base)
{
	return MPI_ERR_WIN;
}

static int osc_attach(ompi_win_t *win, void *base, size_t size)
{
	return OMPI_ERR_RMA_FLAVOR;
}

static int osc_detach(ompi_win_t *win, const void *base)
{
	return OMPI_ERR_RMA_FLAVOR;
}

static const ompi_osc_base_module_t module_template = {
	.osc_win_shared_query = osc_shared_query,
	.osc_win_attach = osc_attach,
	.osc_win_detach = osc_detach,
	.osc_free = osc_free,
	.osc_put = osc_put,
	.osc_get = osc_get,
	.osc_accumulate = osc_accumulate,
	.osc_compare_and_swap = osc_compare_and_swap,
	.osc_fetch_and_op = osc_fetch_and_op,
	.osc_get_accumulate = osc_get_accumulate,
	.osc_rput = osc_rput,
	.osc_rget = osc_rget,
	.osc_raccumulate = osc_raccumulate,
	.osc_rget_accumulate = osc_rget_accumulate,
	.osc_fence = osc_fence,
	.osc_start = osc_start,
	.osc_complete = osc_complete,
	.osc_post = osc_post,
	.osc_wait = osc_wait,
	.osc_test = osc_test,
	.osc_lock = osc_lock,
	.osc_unlock = osc_unlock,
	.osc_lock_all = osc_lock_all,
	.osc_unlock_all = osc_unlock_all,
	.osc_sync = osc_sync,
	.osc_flush = osc_flush,
	.osc_flush_all = osc_flush_all,
	.osc_flush_local = osc_flush,
	.osc_flush_local_all = osc_flush_all,
};

static const char *call_name(int flavor)
{
	switch (flavor) {
	case MPI_WIN_FLAVOR_CREATE:
		return "MPI_Win_create";
	case MPI_WIN_FLAVOR_ALLOCATE:
		return "MPI_Win_allocate";
	case MPI_WIN_FLAVOR_DYNAMIC:
		return "MPI_Win_create_dynamic";
	default:
		return "MPI_Win_allocate_shared";
	}
}

static const char *window_obstacle(ompi_group_t *group, int flavor)
{
	if (flavor != MPI_WIN_FLAVOR_CREATE && flavor != MPI_WIN_FLAVOR_ALLOCATE)
		return "this kind of window";
	for (int rank = 0; rank < ompi_group_size(group); rank++)
		if (base_node_rank(group, rank) < 0)
			return "a rank on another node, or of another job";
	return NULL;
}

static int component_query(ompi_win_t *win, void **base, size_t size, int disp_unit,
			   ompi_communicator_t *comm, struct opal_info_t *info, int flavor)
{
	const char *obstacle;

	if (!base_has(BASE_OSC))
		return -1;
	obstacle = window_obstacle(comm->c_local_group, flavor);
	if (obstacle)
		summary_bypass(call_name(flavor), obstacle, size);
	return obstacle ? -1 : own_priority;
}

static int select_other(ompi_win_t *win, void **base, size_t size, int disp_unit,
			ompi_communicator_t *comm, struct opal_info_t *info, int flavor, int *model)
{
	const ompi_osc_base_component_t *best = NULL;
	mca_base_component_list_item_t *item;
	int best_priority = -1;

	OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
			  mca_base_component_list_item_t)
	{
		const ompi_osc_base_component_t *other = (const void *)item->cli_component;
		int priority = other->osc_query(win, base, size, disp_unit, comm, info, flavor);

		/* This leaves out ours, and any such as monitoring that has just chosen ours. */
		if (priority > best_priority && priority < own_priority) {
			best = other;
			best_priority = priority;
		}
	}
	return best ? best->osc_select(win, base, size, disp_unit, comm, info, flavor, model) :
		      OMPI_ERR_NOT_SUPPORTED;
}

/* Locks cost nothing until they are used, so the hint is only kept for MPI_Win_get_info. */
static info_text keep_no_locks(opal_infosubscriber_t *object, info_text key, info_text value)
{
	return (info_text)(opal_str_to_bool(value) ? "true" : "false");
}

static int component_select(ompi_win_t *win, void **base, size_t size, int disp_unit,
			    ompi_communicator_t *comm, struct opal_info_t *info, int flavor,
			    int *model)
{
	struct osc_window *window;
	const char *obstacle = window_create(win, base, size, disp_unit, comm, flavor, &window);

	if (obstacle) {
		summary_bypass(call_name(flavor), obstacle, size);
		return select_other(win, base, size, disp_unit, comm, info, flavor, model);
	}
	summary_through(call_name(flavor), "", size);
	window->module = module_template;
	win->w_osc_module = &window->module;
	opal_infosubscribe_subscribe(&win->super, (info_text) "no_locks", (info_text) "false",
				     keep_no_locks);
	*model = MPI_WIN_UNIFIED;
	return OMPI_SUCCESS;
}

static int component_register(void)
{
	if (!build_obstacle())
		mca_base_component_var_register(
			&mca_osc_memtug_component.osc_version, "priority",
			"Priority of the memtug osc component; a negative one turns it off",
			MCA_BASE_VAR_TYPE_INT, NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_3,
			MCA_BASE_VAR_SCOPE_ALL_EQ, &own_priority);
	return OMPI_SUCCESS;
}

static int component_open(void)
{
	if (own_priority >= 0)
		return base_open(BASE_OSC);
	summary_declined("windows", "osc_memtug_priority is negative");
	return OMPI_ERR_NOT_AVAILABLE;
}

static int component_init(bool progress_threads, bool mpi_threads)
{
	return OMPI_SUCCESS;
}

/* Open MPI takes the component off its list here, and so never closes it. */
static int component_finalize(void)
{
	if (base_has(BASE_OSC))
		summary_active("windows");
	base_close();
	return OMPI_SUCCESS;
}

ompi_osc_base_component_t mca_osc_memtug_component = {
	.osc_version = {
		OMPI_OSC_BASE_VERSION_3_0_0,
		.mca_component_name = "memtug",
		MCA_BASE_MAKE_VERSION(component, MEMTUG_VERSION_MAJOR, MEMTUG_VERSION_MINOR,
				      MEMTUG_VERSION_PATCH),
		.mca_open_component = component_open,
		.mca_register_component_params = component_register,
	},
	.osc_init = component_init,
	.osc_query = component_query,
	.osc_select = component_select,
	.osc_finalize = component_finalize,
};
