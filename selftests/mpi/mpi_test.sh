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
	passes bursts "${two_sided[@]}" "${pml_only[@]}" "${one_sided[@]}" rare_polls ports spawn
	in_use messages 6
	! grep 'a message failed' err || fail "a receive that was left posted raised an error"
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
	passes --multiple threads thread_wildcards wildcards modes atomics
}

# A receive does not wait long for a sender that loses its CPU while it helps.
test_a_receive_that_has_matched_releases_its_sender()
{
	ranks=2
	MEMTUG_SENDER_HELP=off passes --multiple probed_receives
}

test_many_ranks_on_one_core()
{
	taskset -pc "$(taskset -pc $BASHPID | grep -oE '[0-9]+$')" $BASHPID
	ranks=7
	MEMTUG_TEST_SCALE=10 passes descriptors wildcards collectives atomics
}

use_two_nodes()
{
	use_mpi openmpi
	make_second_node
	ranks=4
}

# Each rank has one neighbour on its own node, and one on the other.
test_two_nodes()
{
	use_two_nodes
	MEMTUG_TEST_SCALE=25 passes "${two_sided[@]}"
	has err '^  sends .* derived datatypes$'
	crossed 1000000
}

# ob1 could lose a message to a cancelled receive then, so it keeps communicators that span nodes.
test_two_nodes_with_threads()
{
	use_two_nodes
	MEMTUG_TEST_SCALE=25 passes --multiple thread_wildcards thread_messages
	in_use messages 2
	! grep -E '^  sends .* contiguous$' err || fail "a receive could have waited with both pmls"
}

# A program that is not built with the sanitizer cannot load components that are.
need_plain_build()
{
	! ldd "$memtug" | grep -q 'lib[at]san' || skip "the components need a sanitizer"
}

test_fortran()
{
	use_mpi openmpi
	need_plain_build
	command -v gfortran >/dev/null || skip "gfortran is not installed"
	cat >ring.f90 <<-'EOF'
		use mpi_f08
		integer :: rank, other, total, i, grid(4, 4)
		type(MPI_Datatype) :: row
		type(MPI_Status) :: status
		call MPI_Init()
		call MPI_Comm_rank(MPI_COMM_WORLD, rank)
		other = 1 - rank
		grid = rank
		call MPI_Type_vector(4, 1, 4, MPI_INTEGER, row)
		call MPI_Type_commit(row)
		call MPI_Sendrecv(grid(1, 1), 1, row, other, 7, grid(2, 1), 1, row, MPI_ANY_SOURCE, &
		    MPI_ANY_TAG, MPI_COMM_WORLD, status)
		if (any(grid(2, :) /= other) .or. any(grid(3, :) /= rank)) error stop
		if (status%MPI_SOURCE /= other .or. status%MPI_TAG /= 7) error stop
		do i = 1, 50
		total = rank + i
		call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
		if (total /= 2 * i + 1) error stop
		end do
		call MPI_Finalize()
		end
	EOF
	mpif90.openmpi -o ring ring.f90
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" -n 2 ./ring
	in_use messages 2
}

# Its receives are matched probes, and it loads MPI after it has started.
test_mpi4py()
{
	use_mpi openmpi
	need_plain_build
	/usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "python3-mpi4py is not installed"
	cat >ring.py <<-'EOF'
		from array import array
		from mpi4py import MPI
		world = MPI.COMM_WORLD
		for length in 1, 100_000:
		    if world.rank == 0:
		        world.ssend("x" * length, dest=1)
		    else:
		        assert world.recv() == "x" * length
		assert world.allreduce(world.rank + 1) == 3
		cell = array("q", [3])
		window = MPI.Win.Create(cell, comm=world)
		window.Fence()
		window.Accumulate(array("q", [5 * world.rank]), 0, op=MPI.MAX)
		window.Fence()
		assert cell[0] == (3 if world.rank else 5)
		window.Free()
	EOF
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" -n 2 /usr/bin/python3 -m mpi4py ring.py
	in_use messages 2
}

run_tests "$@"
