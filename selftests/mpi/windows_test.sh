#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# One-sided operations through the osc component of Open MPI. Name tests as arguments to run only those.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

operations=(window-{datatypes,operations,epochs,errors,contention,memory})
launch=(-n 3)

# passes [--multiple] GROUP...
passes()
{
	[[ -e $built/lib/memtug/openmpi/mca_osc_memtug.so ]] || skip "the components are not built"
	use_mpi openmpi
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" "${launch[@]}" "$checks" "$@"
	passed "$@"
}

took_every_window()
{
	has err '^  MPI_Put .* on a region$'
	! sed -n '/^Left to MPI/,$p' err | grep MPI_Win_ || fail "a window was left to Open MPI"
}

test_everything_on_the_best_path()
{
	passes "${operations[@]}" window-resources busy-target
	took_every_window
}

test_everything_without_cross_memory_attach()
{
	MEMTUG_PATHS=copy MEMTUG_TEST_SCALE=25 passes "${operations[@]}"
	took_every_window
}

test_threads_beside_the_users_own_pml()
{
	launch=(-n 2 --mca pml ob1 --mca btl 'self,vader')
	MEMTUG_TEST_SCALE=50 passes --multiple window-threads window-epochs
	took_every_window
}

# No other path is allowed, and one that is not mapped would show in the summary.
test_the_module_maps_malloc_memory_and_needs_nothing_of_a_busy_target()
{
	have_module || skip "needs the module"
	launch=(-n 2)
	MEMTUG_PATHS=mapped MEMTUG_TEST_SCALE=10 passes busy-target window-{datatypes,contention}
	took_every_window
	has err '^  mapped '
}

test_unusual_memory_through_the_module()
{
	have_module || skip "needs the module"
	launch=(-n 2)
	MEMTUG_PATHS=mapped,device passes window-memory
}

# Rank 0 has room for one region, and the check holds many.
test_a_window_that_one_rank_cannot_register_goes_to_open_mpi_on_all()
{
	use_mpi openmpi
	launch=(-n 1 env MEMTUG_MAX_REGIONS=1 "$checks" window-resources : -n 1)
	MEMTUG_TEST_SCALE=1 passes window-resources
	has err 'MPI_Win_create .*a rank could not register its memory'
}

run_tests "$@"
