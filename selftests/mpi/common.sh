# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of MPI jobs share: the choice of an MPI, and a second node. Debian's Open MPI and MPICH
# are used as they are. MEMTUG_TEST_OPENMPI5 and MEMTUG_TEST_MPICH5 may name the prefixes of two more.

# Launchers listen on every interface, so they get a network with none but loopback. mpirun also
# refuses some host names, such as a guest's.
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

# use_prefix VARIABLE: the programs were linked with Debian's library, and the other has its interface.
use_prefix()
{
	[[ -x ${!1-}/bin/mpiexec && ${!1-} ]] || skip "$1 does not name an installation"
	mpirun=("${!1}/bin/mpiexec")
	mkdir -p libraries
	ln -sf "${!1}"/lib/libmpi*.so.* libraries
	[[ $mpi != mpich5 ]] || ln -sf libmpi.so.12 libraries/libmpich.so.12
	export LD_LIBRARY_PATH=$PWD/libraries:${!1}/lib
}

# use_mpi openmpi|openmpi5|mpich|mpich5: sets $mpirun, an array, and $checks, the program for it.
use_mpi()
{
	mpi=$1
	checks=$built/selftests/mpi/checks
	[[ $mpi == openmpi* ]] || checks+=-mpich
	case $mpi in
	openmpi) mpirun=("$(command -v mpirun.openmpi || echo mpirun)") ;;
	mpich) mpirun=(mpiexec.mpich) ;;
	openmpi5) use_prefix MEMTUG_TEST_OPENMPI5 ;;
	mpich5) use_prefix MEMTUG_TEST_MPICH5 ;;
	esac
	[[ $(command -v "${mpirun[0]}") && -x $checks ]] || skip "$mpi is not installed"
	[[ $mpi == mpich* ]] || mpirun+=(--oversubscribe --bind-to none)
	[[ $mpi != openmpi || ${MEMTUG_TEST_ISOLATED-} ]] || mpirun+=(--mca oob_tcp_if_include lo)
	[[ $mpi != openmpi5 ]] || mpirun+=(-x LD_LIBRARY_PATH)
	export TMPDIR=$PWD HOME=$PWD
}

# passed GROUP...: the output of "checks" shows that each did.
passed()
{
	local group

	for group; do
		[[ $group == --* ]] || has out "^passed $group$"
	done
}

# in_use PART RANKS: the summary shows that so many ranks of this node gave the part to memtug.
in_use()
{
	sed -n '/^In use:/,/^[A-Z]/p' err | grep -qE "^  $1 +$2 ranks" ||
		fail "$2 ranks did not use memtug for $1"
}

not_in_use()
{
	! sed -n '/^In use:/,/^[A-Z]/p' err | grep -E "^  $1 " || fail "memtug took $1"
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
# Each takes two ranks. It follows use_mpi.
make_second_node()
{
	local hosts=10.0.0.1:2,10.0.0.2:2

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
		[ "\$1" = 10.0.0.2 ] && enter='nsenter -t $node -n -u' || enter=
		shift
		exec \$enter env -i PATH="$PATH" HOME="$PWD" TMPDIR="$PWD" sh -c "\$*"
	EOF
	chmod +x agent
	case $mpi in
	openmpi) mpirun+=(--mca plm_rsh_agent "$PWD/agent" --host "$hosts") ;;
	openmpi5) mpirun+=(--prtemca plm_ssh_agent "$PWD/agent" --host "$hosts") ;;
	*) mpirun+=(-launcher rsh -launcher-exec "$PWD/agent" -iface near -hosts "$hosts") ;;
	esac
	# Each node has a core for each of its ranks, but they are the same cores.
	export OMPI_MCA_mpi_yield_when_idle=1
}

# crossed BYTES: at least so many have come from the other node.
crossed()
{
	(($(awk '$1 == "near:" { print $2 }' /proc/net/dev) > $1)) ||
		fail "the data did not cross the network"
}
