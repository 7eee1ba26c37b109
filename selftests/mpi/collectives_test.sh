#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# MPI's collectives under memtug exec: by the coll component on the Open MPI that it was built for, and
# by the profiling layer on the others. Name tests as arguments to run only those.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

groups=(collective_progress collective_errors reductions collectives collective_layouts
	many_communicators)
preload=$built/lib/memtug/libmemtug-preload.so

# runs ARGUMENT...: those of the launcher.
runs()
{
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" "$@"
}

# served CALL...: the summary shows that memtug ran some of each.
served()
{
	local call

	for call; do
		grep -qE "MPI_$call .*within (the|each) node" err || fail "memtug ran no MPI_$call"
	done
}

none_served()
{
	! grep -E 'within (the|each) node' err || fail "memtug ran a collective"
}

served_all()
{
	served Barrier Bcast Gather Scatter Allgather Alltoall Scatterv Allgatherv Alltoallv Reduce \
		Allreduce Scan Exscan Reduce_scatter Reduce_scatter_block
}

# MPICH never yields, so with more ranks than cores each of its own waits lasts a time slice.
use()
{
	use_mpi "$1"
	[[ $1 == openmpi || -f $preload ]] || skip "the profiling layer is not built"
	[[ $1 == openmpi* ]] || (($(nproc) > 1)) || skip "MPICH needs a core for each rank"
}

passes_everything()
{
	use "$1"
	runs -n "$2" "$checks" "${groups[@]}"
	passed "${groups[@]}"
	has err 'MPI_Allreduce .*NaN'
	has err 'MPI_Alltoall .*very long'
	served_all
}

test_the_component()
{
	passes_everything openmpi 3
}

test_the_layer_on_mpich()
{
	passes_everything mpich 2
}

test_the_layer_on_mpich_5()
{
	passes_everything mpich5 2
}

test_the_layer_on_open_mpi_5()
{
	passes_everything openmpi5 3
}

test_the_component_beside_another_pml_with_threads()
{
	use openmpi
	runs --mca pml ob1 -n 2 "$checks" --multiple collective_threads collective_progress
	served Allreduce Bcast
}

test_the_layer_with_threads()
{
	use mpich
	MEMTUG_TEST_SCALE=20 runs -n 2 "$checks" --multiple collective_threads
	served Allreduce
}

test_a_session_within_the_world_and_one_around_it()
{
	use mpich
	runs -n 2 "$checks" sessions
	served Allreduce
	runs -n 2 "$checks" --session collective_progress
	none_served
	has err 'started with MPI_Session_init'
}

# More ranks are spawned than there were, so only some share a number with a parent.
connects()
{
	use "$1"
	runs -n 2 "$checks" ports spawn
	passed ports spawn
	served Allreduce
}

# MPICH cannot make such connections over UCX, which is all that Debian's has.
test_ports_and_spawned_ranks_on_mpich_5()
{
	MPIR_CVAR_CH4_NETMOD=ofi connects mpich5
}

test_ports_and_spawned_ranks_on_open_mpi_5()
{
	OMPI_MCA_btl_tcp_if_include=lo connects openmpi5
}

test_many_ranks_on_one_core()
{
	use openmpi
	taskset -pc "$(taskset -pc $BASHPID | grep -oE '[0-9]+$')" $BASHPID
	MEMTUG_TEST_SCALE=10 runs -n 9 "$checks" collectives
	served Bcast Gather Alltoall Alltoallv
}

test_two_nodes()
{
	use openmpi
	make_second_node
	MEMTUG_TEST_SCALE=10 runs -n 4 "$checks" collective_progress reductions collectives
	has err 'MPI_Allreduce .*within each node'
	has err 'MPI_Barrier .*within each node'
}

test_a_rank_without_the_component()
{
	use openmpi
	runs -n 1 "$checks" reductions : -n 1 env OMPI_MCA_coll=^memtug "$checks" reductions
	passed reductions
	none_served
}

test_a_rank_without_the_layer()
{
	use mpich
	runs -n 1 "$checks" reductions : -n 1 env -u LD_PRELOAD "$checks" reductions
	passed reductions
	none_served
}

test_a_rank_that_cannot_open_an_endpoint()
{
	use mpich
	runs -n 1 "$checks" reductions : -n 1 env MEMTUG_CREDITS=none "$checks" reductions
	passed reductions
	none_served
}

# compiles COMPILER OUTPUT ARGUMENT...: the source is on standard input.
compiles()
{
	command -v "$1" >/dev/null || skip "$1 is not installed"
	! ldd "$memtug" | grep -q 'lib[at]san' || skip "the layer needs a sanitizer that the program lacks"
	"$1" -o "$2" -x "$([[ $1 == mpif* ]] && echo f95 || echo c)" - -x none "${@:3}" ||
		fail "$2 does not compile"
}

# A program whose main() may also be called from a library, with the same calls as the Fortran one.
sums()
{
	cat <<-'EOF'
		#include <mpi.h>
		int main(void)
		{
			int one = 1, sum = 2, wrong = 0;
			MPI_Init(0, 0);
			for (int i = 0; i < 50; i++, wrong |= sum != 2)
				MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
			return MPI_Finalize() || wrong;
		}
	EOF
}

test_c_meets_fortran()
{
	use mpich
	compiles mpicc.mpich c < <(sums)
	compiles mpif90.mpich fortran -ffree-form <<-'EOF'
		use mpi_f08
		integer :: i, total
		call MPI_Init()
		do i = 1, 50
		total = 1
		call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
		if (total /= 2) error stop
		end do
		call MPI_Finalize()
		end
	EOF
	runs -n 1 ./c : -n 1 ./fortran
	served Allreduce
}

# The tool is on one rank alone, and looks the MPI's function up before MPI_Init.
test_a_profiling_tool_sees_every_call_and_no_other()
{
	use mpich
	compiles mpicc.mpich c < <(sums)
	compiles mpicc.mpich tool.so -shared -fPIC <<-'EOF'
		#define _GNU_SOURCE
		#include <dlfcn.h>
		#include <mpi.h>
		#include <stdio.h>
		static __typeof__(&PMPI_Allreduce) next;
		static int calls;
		static __attribute__((constructor)) void start(void) { next = dlsym(RTLD_NEXT, "PMPI_Allreduce"); }
		int MPI_Allreduce(const void *a, void *b, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
		{
			return (++calls % 2 ? next : PMPI_Allreduce)(a, b, n, type, op, comm);
		}
		int MPI_Finalize(void) { return printf("saw %d\n", calls), PMPI_Finalize(); }
	EOF
	# shellcheck disable=SC2016
	runs -n 1 ./c : -n 1 sh -c 'LD_PRELOAD="$LD_PRELOAD ./tool.so" exec ./c'
	has out '^saw 50$'
	served Allreduce
}

# The program also has serial stubs in one library, and is built with AddressSanitizer.
test_a_program_finds_no_mpi_until_it_loads_one_locally()
{
	use mpich
	compiles mpicc.mpich parallel.so -shared -fPIC < <(sums)
	compiles cc serial.so -shared -fPIC <<-'EOF'
		int MPI_Barrier(int comm) { return 42; }
		int main(void) { return MPI_Barrier(0) != 42; }
	EOF
	compiles cc loader -fsanitize=address -ldl <<-'EOF'
		#define _GNU_SOURCE
		#include <dlfcn.h>
		extern int MPI_Init(void) __attribute__((weak)), PMPI_Barrier(void) __attribute__((weak));
		static int run(const char *name) { return ((int (*)(void))dlsym(dlopen(name, RTLD_LAZY), "main"))(); }
		int main(void)
		{
			if (MPI_Init || PMPI_Barrier || dlsym(RTLD_DEFAULT, "MPI_Allreduce"))
				return 3;
			return run("./serial.so") || run("./parallel.so") || run("./serial.so");
		}
	EOF
	runs -n 2 env ASAN_OPTIONS=detect_leaks=0 ./loader
	served Allreduce
}

test_a_gpu_driver_keeps_collectives_with_the_mpi()
{
	use mpich
	compiles mpicc.mpich c < <(sums)
	compiles cc libcuda.so.1 -shared </dev/null
	# shellcheck disable=SC2016
	runs -n 1 ./c : -n 1 sh -c 'LD_PRELOAD="$LD_PRELOAD ./libcuda.so.1" exec ./c'
	none_served
	has err 'GPU'
}

run_tests "$@"
