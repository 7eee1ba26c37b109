#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Open MPI and MPICH on the libfabric provider, set up as the manual says. The program "checks" checks
# the data. Name tests as arguments to run only those.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

folder=$built/lib/libfabric
two_sided=(sizes order wildcards probes cancellation truncation synchronous floods collectives)
one_sided=(windows atomics passive)
ranks=3

set_up()
{
	cd "$scratch" || exit
	[[ -e $folder/libmemtug-fi.so ]] || skip "the provider was not built"
}

choose_for_open_mpi()
{
	use_mpi openmpi
	export OMPI_MCA_opal_common_ofi_provider_include=memtug OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi
	export OMPI_MCA_btl=self,ofi OMPI_MCA_osc=sm,rdma OMPI_MCA_osc_rdma_btls=ofi
	export OMPI_MCA_coll=^memtug
}

# passes [--multiple] GROUP...
passes()
{
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" -n "$ranks" "$checks" "$@"
	passed "$@"
	in_use 'libfabric provider' '[0-9]+'
}

test_open_mpi()
{
	choose_for_open_mpi
	passes "${two_sided[@]}" "${one_sided[@]}"
}

test_open_mpi_on_the_copy_path_with_small_limits()
{
	choose_for_open_mpi
	MEMTUG_PATHS=copy MEMTUG_EAGER_THRESHOLD=1K MEMTUG_UNEXPECTED_LIMIT=64K MEMTUG_CREDITS=1 \
		MEMTUG_FAST_BOX_COUNT=0 MEMTUG_TEST_SCALE=20 passes "${two_sided[@]}" "${one_sided[@]}"
}

# With these paths alone, a window that the module could not reach would be an error.
test_open_mpi_through_the_module()
{
	have_module || skip "needs the module"
	choose_for_open_mpi
	ranks=2
	MEMTUG_PATHS=mapped,device passes --multiple "${two_sided[@]}" "${one_sided[@]}" threads
}

test_open_mpi_with_threads()
{
	choose_for_open_mpi
	ranks=2
	passes --multiple threads wildcards atomics
}

test_open_mpi_with_many_ranks_on_one_core()
{
	choose_for_open_mpi
	taskset -pc "$(taskset -pc $BASHPID | grep -oE '[0-9]+$')" $BASHPID
	ranks=7
	MEMTUG_TEST_SCALE=10 passes wildcards collectives atomics
}

# No path reaches a window, so this shows that one-sided operations do go through the provider.
test_open_mpi_uses_it_for_windows_without_memtug_exec()
{
	! have_module || skip "the module would reach the window"
	choose_for_open_mpi
	! FI_PROVIDER_PATH=$folder MEMTUG_PATHS=device FI_LOG_LEVEL=warn \
		"${mpirun[@]}" -n 2 "$checks" windows 2>err || fail "it ran"
	has err "memtug.*cannot open a peer's region"
}

test_open_mpi_on_two_nodes()
{
	choose_for_open_mpi
	make_second_node
	ranks=4
	export FI_MEMTUG_YIELD_AFTER=8 FI_OFI_RXM_MSG_RX_SIZE=128 FI_LOG_LEVEL=warn FI_LOG_PROV=memtug
	MEMTUG_TEST_SCALE=25 passes --multiple "${two_sided[@]}" "${one_sided[@]}" threads
	crossed 10000000
}

# Debian's MPICH is built without libfabric.
test_mpich()
{
	use_mpi mpich5
	export FI_PROVIDER=memtug MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi
	MEMTUG_TEST_SCALE=25 passes sizes order wildcards probes synchronous "${one_sided[@]}"
}

# Debian's own parameter file rules out libfabric, and a site's need not.
test_mpi_takes_it_only_if_it_is_named()
{
	use_mpi openmpi
	mkdir .openmpi
	echo 'mtl = ofi' >.openmpi/mca-params.conf
	export FI_PROVIDER_PATH=$folder
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" -n 2 "$checks" order
	not_in_use 'libfabric provider'
	echo 'mtl_ofi_provider_include = memtug' >>.openmpi/mca-params.conf
	ranks=2
	passes order
}

run_tests "$@"
