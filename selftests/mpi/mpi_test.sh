#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Stock MPIs under memtug exec. The program "checks" checks the data, and the summary shows that memtug
# moved it. Name tests as arguments to run only those.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

two_sided=(sizes order wildcards probes cancellation synchronous floods modes datatypes communicators
	collectives)
# These hold with our pml, but not on every MPI.
pml_only=(truncation buffering leftovers fork)
one_sided=(windows atomics passive)
ranks=3

# passes [--multiple] GROUP...
passes()
{
	[[ ${mpi-} ]] || use_mpi openmpi
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" -n "$ranks" "$checks" "$@"
	passed "$@"
}

test_everything_on_the_best_path()
{
	use_mpi openmpi
	# The spawned ranks reach their parents by TCP.
	mpirun+=(--mca btl_tcp_if_include lo)
	passes "${two_sided[@]}" "${pml_only[@]}" "${one_sided[@]}" spawn
	in_use messages 5
}

test_everything_on_the_copy_path()
{
	MEMTUG_PATHS=copy passes "${two_sided[@]}" "${one_sided[@]}"
}

test_everything_through_the_module()
{
	have_module || skip "needs the module"
	ranks=2
	MEMTUG_PATHS=mapped,device passes --multiple "${two_sided[@]}" "${one_sided[@]}" threads
}

test_small_limits()
{
	MEMTUG_EAGER_THRESHOLD=1K MEMTUG_UNEXPECTED_LIMIT=64K MEMTUG_CREDITS=1 \
		MEMTUG_FAST_BOX_COUNT=0 MEMTUG_TEST_SCALE=20 passes "${two_sided[@]}" buffering windows
}

test_thread_multiple()
{
	ranks=2
	passes --multiple threads wildcards modes atomics
}

test_many_ranks_on_one_core()
{
	taskset -pc "$(taskset -pc $BASHPID | grep -oE '[0-9]+$')" $BASHPID
	ranks=7
	MEMTUG_TEST_SCALE=10 passes wildcards collectives atomics
}

test_two_nodes()
{
	use_mpi openmpi
	make_second_node
	ranks=4
	MEMTUG_TEST_SCALE=25 passes --multiple "${two_sided[@]}" thread_messages
	in_use messages 2
	crossed 1000000
}

run_tests "$@"
