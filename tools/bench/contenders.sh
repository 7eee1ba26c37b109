# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154,SC2034 # tools/bench/measure sets and uses the rest
# Who is measured, and how each is started. Each runs the tests of memtug bench, from one source.

# conda-forge's builds if there are any, else the system's.
peer_programs=$build/libexec${conda:+/conda}
peer_bin=${conda:+$conda/bin/}

# Nothing but shared memory and loopback. In a user namespace of its own, everyone is root.
export UCX_TLS=sm,self UCX_LOG_FILE=stderr
export OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_oob_tcp_if_include=lo
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

readonly ucx_no_cma=UCX_TLS=posix,sysv,self
readonly over_sm=(OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,vader' 'OMPI_MCA_osc=sm,rdma')
readonly over_ucx=(OMPI_MCA_pml=ucx OMPI_MCA_btl=self 'OMPI_MCA_osc=sm,ucx'
	OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any)

# NAME FAMILY DESCRIPTION. The peers are those that have a family, which is one line of a chart.
readonly contenders=(
	'memtug - memtug at its defaults, with no module'
	'module - memtug at its defaults, with the module'
	'device - memtug with the device path forced'
	"provider - The system's Open MPI on memtug's provider, with no module"
	'ucx UCX UCX at its defaults'
	'ucx-nocma UCX The same with CMA off'
	'ucx-eager UCX The same with CMA off, no rendezvous, and segments of 32 KiB'
	'perftest UCX ucx_perftest, which neither writes nor checks its data'
	'ompi Open_MPI Open MPI on its shared-memory transport, at its defaults'
	'ompi-nocma Open_MPI The same with CMA off'
	'ompi-ucx Open_MPI Open MPI on UCX'
	'ompi-ucx-nocma Open_MPI The same with CMA off'
	'ompi-ucc Open_MPI The same with CMA off, and the collectives of UCC'
	"vader Open_MPI The system's Open MPI on its shared-memory transport, at its defaults"
	'vader-coll Open_MPI The same with CMA off, and its shared-memory collectives'
	"shm libfabric libfabric's shm provider at its defaults"
	'shm-nocma libfabric The same with CMA off'
	'pingpong - fi_pingpong, which neither writes nor checks its data'
	'limits - What two processes can do with no library'
)

has_module()
{
	[[ -r /dev/memtug && -w /dev/memtug ]]
}

# has_mpi PREFIX FOLDER
has_mpi()
{
	[[ -x $2/bench-mpi ]] && command -v "${1}mpirun" >/dev/null
}

# has_component FRAMEWORK NAME
has_component()
{
	[[ $("${peer_bin}ompi_info" --parsable 2>/dev/null) == *mca:$1:$2:* ]]
}

is_installed()
{
	case $1 in
	memtug | limits) ;;
	module | device) has_module ;;
	ucx*) [[ -x $peer_programs/bench-ucx ]] ;;
	shm*) [[ -x $peer_programs/bench-fabric ]] ;;
	ompi-ucc) is_installed ompi && has_component coll ucc ;;
	ompi-ucx*) is_installed ompi && has_component pml ucx ;;
	ompi*) has_mpi "$peer_bin" "$peer_programs" ;;
	vader*) has_mpi '' "$build/libexec" ;;
	provider) is_installed vader && [[ -e $build/lib/libfabric/libmemtug-fi.so ]] ;;
	# These two listen on every address, so they run only where there is nothing but loopback.
	perftest) [[ $isolated ]] && command -v "${peer_bin}ucx_perftest" >/dev/null ;;
	pingpong) [[ $isolated ]] && command -v fi_pingpong >/dev/null ;;
	esac
}

# One line for each library.
print_versions()
{
	local package

	if [[ $conda ]]; then
		for package in openmpi ucx libfabric; do
			jq -r '"conda-forge: \(.name) \(.version)"' "$conda/conda-meta/$package"-[0-9]*.json
		done
	fi
	for package in ompi-c ucx libfabric; do
		! pkg-config --exists $package ||
			echo "system: ${package/ompi-c/openmpi} $(pkg-config --modversion $package)"
	done
}

# mpi_command PREFIX FOLDER RANKS: ranks bind themselves, as those of memtug bench do.
mpi_command()
{
	command+=("${1}mpirun" -n "$3" --bind-to none --oversubscribe)
	(($3 <= $(nproc))) || command+=(--mca mpi_yield_when_idle 1)
	command+=("$2/bench-mpi")
}

# command_for NAME RANKS: sets the array command, to which the test and its options are added.
command_for()
{
	command=(env)
	case $1 in
	ucx-nocma | ompi-ucx-nocma | ompi-ucc) command+=("$ucx_no_cma") ;;&
	ucx-eager) command+=("$ucx_no_cma" UCX_RNDV_THRESH=inf UCX_MM_SEG_SIZE=32k) ;;&
	shm-nocma) command+=(FI_SHM_DISABLE_CMA=1) ;;&
	ompi-nocma | vader-coll)
		command+=('OMPI_MCA_smsc=^cma' OMPI_MCA_btl_vader_single_copy_mechanism=none)
		;;&
	ompi-ucc) command+=(OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100) ;;&
	vader-coll) command+=(OMPI_MCA_coll_sm_priority=100) ;;&
	ompi | ompi-nocma | vader*) command+=("${over_sm[@]}") ;;&
	ompi-uc*) command+=("${over_ucx[@]}") ;;&
	device) command+=(MEMTUG_PATHS=device) ;;&
	# On malloc memory, the mapped path is the module's too.
	memtug | provider)
		! has_module || [[ $memory == shared ]] || command+=('MEMTUG_PATHS=cma,copy')
		;;&
	memtug | module | device) command+=("$build/bin/memtug" bench) ;;
	ucx*) command+=("$peer_programs/bench-ucx") ;;
	shm*) command+=("$peer_programs/bench-fabric") ;;
	ompi*) mpi_command "$peer_bin" "$peer_programs" "$2" ;;
	provider) command+=("$build/bin/memtug" exec --) ;&
	vader*) mpi_command '' "$build/libexec" "$2" ;;
	esac
}
