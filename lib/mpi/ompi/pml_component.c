// SPDX-License-Identifier: BSD-2-Clause
/*
 * The pml as an Open MPI component. It never asks to be selected, and Open MPI closes it again early
 * in MPI_Init. Being opened only shows that the user's options allow it. See pml.h.
 */
#include "mpi/ompi/pml_request.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/mca/btl/base/base.h"

#define TRY_MAX 8192 /* memtug sends a longer message in pieces */

#if OMPI_MAJOR_VERSION >= 5
#define PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#else
#define PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#endif

struct pml pml;

static mca_pml_base_component_finalize_fn_t stock_finalize;

/* Open MPI has destroyed the communicators, and is about to finalize its pml. */
static int pml_stop(void)
{
	pml.stopped = true;
	mca_pml = pml.stock;
	pml_waits_stop();
	pml_requests_stop();
	pml_routes_stop();
	base_close();
	return stock_finalize ? stock_finalize() : OMPI_SUCCESS;
}

static void pml_install(void)
{
	pml.stock = mca_pml;
	mca_pml.pml_add_comm = pml_add_comm;
	mca_pml.pml_del_comm = pml_del_comm;
	mca_pml.pml_send = pml_send;
	mca_pml.pml_isend = pml_isend;
	mca_pml.pml_isend_init = pml_isend_init;
	mca_pml.pml_recv = pml_recv;
	mca_pml.pml_irecv = pml_irecv;
	mca_pml.pml_irecv_init = pml_irecv_init;
	mca_pml.pml_mrecv = pml_mrecv;
	mca_pml.pml_imrecv = pml_imrecv;
	mca_pml.pml_probe = pml_probe;
	mca_pml.pml_iprobe = pml_iprobe;
	mca_pml.pml_mprobe = pml_mprobe;
	mca_pml.pml_improbe = pml_improbe;
	mca_pml.pml_start = pml_start;
	stock_finalize = mca_pml_base_selected_component.pmlm_finalize;
	mca_pml_base_selected_component.pmlm_finalize = pml_stop;
}

static void pml_begin(void)
{
	const char *stock = mca_pml_base_selected_component.pmlm_version.mca_component_name;

	if (!base_has(BASE_PML)) {
		base_close();
		return;
	}
	/* ob1 would cancel a receive that another thread has just matched: see pml_wildcard.c. */
	pml.may_mix = !strcmp(stock, "ob1") && base_has(BASE_SERIAL);
	pml.try_max = min_u64(memtug_endpoint_eager_limit(mpi_node.endpoint),
			      min_u64(base_eager_limit(), TRY_MAX));
	/* The other ranks may be sending through memtug already, so there is no way back. */
	if (pml_routes_start() || pml_requests_start()) {
		opal_output(0, "memtug: out of memory in MPI_Init");
		ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
	}
	memtug_endpoint_set_match_handler(mpi_node.endpoint, pml_wildcard_match);
	pml_install();
	pml_waits_start();
	summary_active("messages");
}

/* Whether a list of names with commas between them has @name. */
static bool names_include(const char *names, const char *name)
{
	while (*names) {
		size_t length = strcspn(names, ",");

		if (length == strlen(name) && !strncmp(names, name, length))
			return true;
		names += length + !!names[length];
	}
	return false;
}

static bool pml_is_named(void)
{
	return names_include(ompi_pml_base_framework.framework_selection ?: "", "memtug");
}

/*
 * Whether the btl option says how this node's ranks are to talk. A list of the user's does. One from
 * the site's file, or one of exclusions, does so only if it rules shared memory out.
 */
static bool btl_is_chosen(void)
{
	const char *names = opal_btl_base_framework.framework_selection ?: "";
	int index = mca_base_var_find("opal", "btl", NULL, NULL);
	mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
	bool excludes = *names == '^';
	bool has_shared = names_include(names + excludes, "vader") ||
			  ((OMPI_MAJOR_VERSION >= 5 || !excludes) &&
			   names_include(names + excludes, "sm"));

	if (!*names || excludes)
		return has_shared;
	mca_base_var_get_value(index, NULL, &source, NULL);
	return !has_shared || source != MCA_BASE_VAR_SOURCE_FILE;
}

static const char *pml_obstacle(void)
{
	const int *monitoring = base_variable("pml_monitoring_enable");
	const char *const *protocol = base_variable("vprotocol");

	if ((monitoring && *monitoring) ||
	    (protocol && *protocol && **protocol && **protocol != '^'))
		return "Open MPI's monitoring or message logging is on";
	return !pml_is_named() && btl_is_chosen() ? "the btl option chooses a transport" : NULL;
}

/* "--mca pml memtug" has kept Open MPI from loading the pml that we need beside us. */
static void pml_load_ob1(void)
{
	mca_base_framework_t *framework = &ompi_pml_base_framework;
	opal_list_t *components = &framework->framework_components;
	char *selection = framework->framework_selection, name[] = "ob1";
	mca_base_component_list_item_t *item;

	framework->framework_selection = name;
	mca_base_component_find(NULL, framework, false, true);
	framework->framework_selection = selection;
	item = (mca_base_component_list_item_t *)opal_list_get_last(components);
	if (!strcmp(item->cli_component->mca_component_name, name)) {
		item->cli_component->mca_register_component_params();
		item->cli_component->mca_open_component();
	}
}

/* Open MPI tries only the first of the names in the pml option, which may be ours. */
static void pml_admit_stock(void)
{
	mca_base_component_list_item_t *item;

	if (opal_list_get_size(&ompi_pml_base_framework.framework_components) == 1)
		pml_load_ob1();
	OPAL_LIST_FOREACH(item, &ompi_pml_base_framework.framework_components,
			  mca_base_component_list_item_t)
	opal_pointer_array_add(&mca_pml_base_pml, strdup(item->cli_component->mca_component_name));
}

static int pml_open(void)
{
	const char *obstacle = NULL;
	int err;

	if (!build_obstacle()) {
		if (pml_is_named())
			pml_admit_stock();
		obstacle = pml_obstacle();
	}
	if (obstacle)
		return base_decline(BASE_PML, obstacle);
	err = base_open(BASE_PML);
	if (!err)
		base_on_start(pml_begin);
	return err;
}

COMPONENT_EXPORT mca_pml_base_component_t mca_pml_memtug_component = {
	.pmlm_version = {
		PML_VERSION,
		.mca_component_name = "memtug",
		.mca_component_major_version = MEMTUG_VERSION_MAJOR,
		.mca_component_minor_version = MEMTUG_VERSION_MINOR,
		.mca_component_release_version = MEMTUG_VERSION_PATCH,
		.mca_open_component = pml_open,
	},
};
