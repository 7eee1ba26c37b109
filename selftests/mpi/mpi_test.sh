#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Stock Open MPI on the provider, started by memtug exec. The program "checks" checks the data.
# Name tests as arguments to run only those.

# mpirun listens on every interface, so it gets a network with none but loopback. It also refuses
# some host names, such as a guest's.
isolate=(unshare --net --uts)
((EUID == 0)) || isolate+=(--map-root-user)
if [[ ! ${MEMTUG_TEST_ISOLATED-} ]] && "${isolate[@]}" ip link set lo up 2>/dev/null; then
	MEMTUG_TEST_ISOLATED=1 exec "${isolate[@]}" \
		bash -c 'ip link set lo up && hostname near && exec "$@"' - "$0" "$@"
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

has_own_network()
{
	[[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]] &&
		[[ $(<"/proc/$1/comm") == sleep ]]
}

# is_running DEVICE [PREFIX...]: that can take a second, and until then libfabric does not list it.
is_running()
{
	[[ $("${@:2}" ip link show "$1") == *'state UP'* ]]
}

# This network is one node. The other gets a bare environment from its agent, as it would from ssh.
make_second_node()
{
	[[ ${MEMTUG_TEST_ISOLATED-} ]] || skip "cannot make network namespaces"
	unshare --net --uts sleep 600 &
	node=$!
	trap 'ip link del near; kill "$node"' EXIT
	eventually has_own_network "$node"
	ip link add near type veth peer name far netns "$node" || skip "cannot make a veth pair"
	ip address add 10.0.0.1/24 dev near
	ip link set near up
	nsenter -t "$node" -n -u sh -ec 'hostname far; ip link set lo up
		ip address add 10.0.0.2/24 dev far; ip link set far up'
	eventually is_running near
	eventually is_running far nsenter -t "$node" -n
	cat >agent <<-EOF
		#!/bin/sh
		shift
		exec nsenter -t $node -n -u env -i PATH="$PATH" HOME="$PWD" TMPDIR="$PWD" sh -c "\$*"
	EOF
	chmod +x agent
	mpirun+=(--mca plm_rsh_agent "$PWD/agent" --host '10.0.0.1:2,10.0.0.2:2')
}

test_two_nodes()
{
	make_second_node
	launch=(-n 4)
	# Each node has a core for each of its ranks, but they are the same cores.
	export FI_MEMTUG_YIELD_AFTER=8 FI_OFI_RXM_MSG_RX_SIZE=128 FI_LOG_LEVEL=warn FI_LOG_PROV=memtug
	MEMTUG_TEST_SCALE=25 passes --multiple "${two_sided[@]}" "${one_sided[@]}" threads
	(($(awk '$1 == "near:" { print $2 }' /proc/net/dev) > 10000000)) ||
		fail "the data did not cross the network"
}

run_tests "$@"
