#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Joining through PMIx, under Open MPI's mpirun on this node,
# and under MPICH's Hydra and DeepSpeed.
# shellcheck disable=SC2016

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

export rank=$built/selftests/tools/rank

# under_mpirun STATUS ARGUMENT...
under_mpirun()
{
	grep -qs libpmix.so "$built/lib/libmemtug.so" || skip "the library was built without PMIx"
	command -v mpirun.openmpi >/dev/null || skip "Open MPI is not installed"
	# libpmix loses memory of its own.
	TMPDIR=$PWD ASAN_OPTIONS=detect_leaks=0 OMPI_MCA_plm_rsh_agent=false \
		exits "$1" mpirun.openmpi --allow-run-as-root --oversubscribe --host localhost \
		--mca oob_tcp_if_include lo "${@:2}"
}

test_the_library_does_not_link_pmix()
{
	ldd "$built/lib/libmemtug.so" >out
	! grep -E 'pmix|hwloc' out || fail "it does"
}

test_ranks_join_several_times_and_from_several_programs()
{
	# PMIx's server loses count if one rank starts the second program before all have ended the first.
	under_mpirun 0 -n 3 sh -ec '"$rank" join ring leave join all leave; touch "ended.$PMIX_RANK"
		until [ -e ended.0 ] && [ -e ended.1 ] && [ -e ended.2 ]; do sleep 0.05; done
		"$rank" join ring'
	[[ $(sort out | uniq -c | xargs) == "$(printf '2 rank %d of 3 by pmix\n' 0 1 2 | xargs)" ]]
}

test_a_rank_may_leave_while_the_others_join_again()
{
	MEMTUG_JOIN_TIMEOUT_MS=60000 COMMAND='[ "$PMIX_RANK" != 0 ] || sleep 0.5' \
		under_mpirun 0 -n 3 "$rank" join system leave join ring
	[[ $(grep -c 'of 3 by pmix' out) == 3 ]]
}

test_a_rank_need_not_leave()
{
	under_mpirun 0 -n 2 "$rank" join ring
}

test_a_program_may_use_mpi_afterwards()
{
	command -v mpicc.openmpi >/dev/null || skip "Open MPI's headers are not installed"
	[[ ${MEMTUG_TEST_SOURCE-} ]] || skip "needs the source tree, in MEMTUG_TEST_SOURCE"
	! grep -q '__[at]san_init' "$rank" || skip "would need the sanitizer's flags"
	mpicc.openmpi -I"$MEMTUG_TEST_SOURCE/lib/include" -x c - -o both -L"$built/lib" -lmemtug \
		-Wl,-rpath,"$built/lib" <<-'END'
			#include <memtug.h>
			#include <mpi.h>
			int main(void)
			{
				struct memtug_job *job;

				return memtug_job_join(0, &job) || memtug_job_leave(job) || MPI_Init(0, 0) ||
				       memtug_job_join(0, &job) || MPI_Finalize();
			}
		END
	under_mpirun 0 --mca pml ob1 --mca btl self,vader -n 2 ./both
}

test_ranks_on_two_nodes_reach_each_other()
{
	export MEMTUG_CONDUITS=provider=tcp,interface=lo FI_OFI_RXM_MSG_RX_SIZE=128
	"$rank" join leave || skip "needs libfabric"
	under_mpirun 0 -n 3 sh -c 'MEMTUG_NODE=$((PMIX_RANK % 2)) exec "$rank" join ring all leave'
	[[ $(grep -c 'of 3 by pmix' out) == 3 ]]
}

test_memtug_run_within_mpirun_makes_jobs_of_its_own()
{
	under_mpirun 0 -n 2 "$memtug" run -n 3 "$rank" join ring leave
	[[ $(grep -c 'of 3 by memtug' out) == 6 ]]
}

test_a_rank_that_stays_away_is_a_time_out()
{
	MEMTUG_JOIN_TIMEOUT_MS=1000 under_mpirun 1 -n 1 "$rank" join : -n 1 sleep 900
	has err 'join_timeout_ms has passed'
}

test_a_ranks_child_does_not_take_its_place()
{
	COMMAND='! "$rank" join' under_mpirun 0 -n 2 "$rank" system join system ring leave
	[[ $(grep -c MEMTUG_LAUNCHER=none err) == 4 ]]
}

# two_jobs_at_once LAUNCHER COMMAND...: the first job's rank 1 waits until the second job is over.
two_jobs_at_once()
{
	local first

	TOKEN=1 "${@:2}" sh -c '[ "${PMI_RANK-$RANK}" = 0 ] && touch waits ||
		until [ -e over ]; do sleep 0.02; done; "$rank" join ring leave; :' >first &
	first=$!
	eventually test -e waits
	TOKEN=2 exits 0 "${@:2}" "$rank" join ring leave join ring
	touch over
	wait "$first"
	[[ $(cat first out | grep -c "of 2 by $1") == 6 ]]
}

test_hydras_jobs_have_their_size_and_do_not_mix()
{
	command -v mpiexec.hydra >/dev/null || skip "MPICH is not installed"
	two_jobs_at_once hydra mpiexec.hydra -launcher fork -localhost 127.0.0.1 -n 2
}

# Its variables are the same for every job.
test_deepspeeds_jobs_do_not_mix()
{
	export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=2 LOCAL_SIZE=2 CROSS_SIZE=1
	echo 'RANK=0 "$@" & RANK=1 "$@" & wait' >deepspeed.launcher.launch
	two_jobs_at_once deepspeed sh deepspeed.launcher.launch
}

# Three jobs at once. One loses its rank 0, and one its rank 1. The third only has a slow rank, below
# a script that has one child and is named after the launcher.
test_a_rank_that_exits_before_joining_fails_the_others()
{
	[[ -e /proc/$$/task/$$/children ]] || skip "this kernel does not list children"
	export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=2 LOCAL_SIZE=2 CROSS_SIZE=1
	export MEMTUG_JOIN_TIMEOUT_MS=60000
	echo 'RANK=$1 true & RANK=$((1 - $1)) "$rank" join & wait $!' >deepspeed.launcher.launch
	echo 'RANK=0 "$rank" join & sleep 6.5; RANK=1 "$rank" join && wait $!' >inner
	sh -c 'sh inner || exit' deepspeed.launcher.launch &
	local slow=$!
	sh deepspeed.launcher.launch 0 2>first &
	exits 1 sh deepspeed.launcher.launch 1
	! wait $! || fail "rank 1 has joined alone"
	has first 'a rank ended during start-up, and rank 0 is not waiting'
	has err 'a rank ended during start-up, and rank 1 has not joined'
	wait "$slow" || fail "a slow rank was taken for one that had ended"
}

test_variables_with_no_server_are_an_error()
{
	TMPDIR=$PWD ASAN_OPTIONS=detect_leaks=0 PMIX_NAMESPACE=none PMIX_RANK=0 exits 1 "$rank" join
	has err 'PMIx_Init failed|built without PMIx'
}

run_tests "$@"
