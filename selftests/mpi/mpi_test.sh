#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Stock Open MPI on the provider, started by memtug exec. The program "checks" checks the data.
# Name tests as arguments to run only those.

# mpirun listens on every interface, so it gets a network with none but loopback.
isolate=(unshare --net)
((EUID == 0)) || isolate+=(--map-root-user)
if [[ ! ${MEMTUG_TEST_ISOLATED-} ]] && "${isolate[@]}" ip link set lo up 2>/dev/null; then
	MEMTUG_TEST_ISOLATED=1 exec "${isolate[@]}" bash -c 'ip link set lo up && exec "$@"' - "$0" "$@"
fi

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

unset "${!OMPI_@}" "${!FI_@}"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
checks=$built/selftests/mpi/checks
two_sided=(sizes order wildcards probes cancellation truncation synchronous floods collectives)
one_sided=(windows atomics passive)
unused='provider was not chosen'
mpirun=(mpirun --oversubscribe --bind-to none)
launch=(-n 3)

need_mpi()
{
	command -v mpirun >/dev/null || skip "Open MPI is not installed"
	[[ ${MEMTUG_TEST_ISOLATED-} ]] || mpirun+=(--mca oob_tcp_if_include lo)
	export TMPDIR=$PWD
}

# passes [--multiple] GROUP...
passes()
{
	local group

	need_mpi
	exits 0 "$memtug" exec -- "${mpirun[@]}" "${launch[@]}" "$checks" "$@"
	for group; do
		[[ $group == --* ]] || has out "^passed $group$"
	done
	! grep "$unused" err || fail "another transport did the work"
}

test_everything_on_the_best_path()
{
	passes "${two_sided[@]}" "${one_sided[@]}"
}

test_everything_on_the_copy_path()
{
	MEMTUG_PATHS=copy passes "${two_sided[@]}" "${one_sided[@]}"
}

# With these paths alone, a window that the module could not reach would be an error.
test_everything_through_the_module()
{
	have_module || skip "needs the module"
	launch=(-n 2)
	MEMTUG_PATHS=mapped,device passes --multiple "${two_sided[@]}" "${one_sided[@]}" threads
}

test_small_limits()
{
	MEMTUG_EAGER_THRESHOLD=1K MEMTUG_UNEXPECTED_LIMIT=64K MEMTUG_CREDITS=1 \
		MEMTUG_FAST_BOX_COUNT=0 MEMTUG_TEST_SCALE=20 passes "${two_sided[@]}" windows
}

test_thread_multiple()
{
	launch=(-n 2)
	passes --multiple threads wildcards atomics
}

test_many_ranks_on_one_core()
{
	taskset -pc "$(taskset -pc $BASHPID | grep -oE '[0-9]+$')" $BASHPID
	launch=(-n 7)
	MEMTUG_TEST_SCALE=10 passes wildcards collectives atomics
}

# No path reaches a window, so this shows that one-sided operations do go through the provider.
test_one_sided_operations_use_the_provider_unless_told_not_to()
{
	need_mpi
	! have_module || skip "the module would reach the window"
	export MEMTUG_PATHS=device MEMTUG_TEST_SCALE=10
	exits 0 "$memtug" exec --two-sided -- "${mpirun[@]}" -n 2 "$checks" windows
	! FI_LOG_LEVEL=warn "$memtug" exec -- "${mpirun[@]}" -n 2 "$checks" windows 2>err ||
		fail "it ran"
	has err "memtug.*cannot open a peer's region"
}

test_exec_says_when_another_transport_was_chosen()
{
	need_mpi
	exits 0 "$memtug" exec -- "${mpirun[@]}" --mca pml ob1 --mca btl self,vader -n 2 "$checks" order
	has out '^passed order'
	has err "$unused"
}

run_tests "$@"
