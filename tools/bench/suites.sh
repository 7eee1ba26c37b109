# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # tools/bench/measure sets the rest
# What is measured. A suite lists its jobs, and the jobs of one suite take turns, round by round.
#
#   [as=NAME] [setting=VARIABLE=VALUE] [once=1] job 'CONTENDER[:MEMORY]...' ARGUMENT...

readonly ours='memtug memtug:shared module device'
readonly one_of_each='memtug ucx shm ompi ompi-ucx'
readonly in_bulk="$ours ucx ucx-nocma ucx-eager shm shm-nocma ompi ompi-nocma"
readonly over_loopback='provider=tcp,interface=lo'

# sizes FULL QUICK: sets the arrays sizes, in bytes, and at, the options that ask for them.
sizes()
{
	local list=$1

	[[ ! $quick ]] || list=$2
	# shellcheck disable=SC2086 # it is a list
	mapfile -t sizes < <(numfmt --from=iec $list)
	at=("${sizes[@]/#/--size=}")
}

suite_fifo()
{
	job limits 1048576
	job memtug fifo-latency,fifo-rate --size=8
	job memtug:shared get --size=1M --path=mapped
}

suite_small()
{
	job limits 4096
	job "$one_of_each vader provider" latency,rate --size=8
	job perftest latency
	job perftest rate
}

suite_latency()
{
	sizes '8 64 256 1K 4K 16K 64K 256K 1M 4M 16M 64M' '256 4K 64K'
	job "$in_bulk ompi-ucx-nocma vader provider" latency "${at[@]}"
}

suite_rate()
{
	sizes '8 64 256 1K 4K 16K 64K' '256 4K'
	job "$in_bulk ompi-ucx-nocma" rate "${at[@]}"
}

suite_bandwidth()
{
	local size

	sizes '8 64 256 1K 4K 16K 64K 256K 1M 4M 16M 64M' '4K 64K 1M 16M'
	for size in "${sizes[@]}"; do
		((size < 4096)) || job limits "$size"
	done
	job "$in_bulk ucx:shared ompi-ucx ompi-ucx-nocma vader provider" bandwidth "${at[@]}"
}

suite_exchange()
{
	sizes '8 1K 16K 256K 1M 16M' '1M'
	job "$in_bulk ompi-ucx" exchange "${at[@]}"
}

suite_region()
{
	sizes '8 4K 64K 1M 16M' '8 1M'
	job "$ours ucx ucx-nocma ucx:shared shm shm-nocma ompi ompi:shared" get,put,atomic "${at[@]}"
	# Like the peers with CMA off, this needs the owner's progress.
	as=copy job memtug get,put --path=copy "${at[@]}"
}

suite_collectives()
{
	sizes '8 256 4K 64K 1M 4M' '8 4M'
	job 'memtug memtug:shared module ompi ompi-nocma ompi-ucx-nocma ompi-ucc vader vader-coll' \
		barrier,bcast,allreduce "${at[@]}"
}

suite_wake()
{
	job limits 4096
	job 'memtug ucx' wake --samples=101
}

suite_fan-in()
{
	local ranks=${#cpus[@]}

	((ranks >= 4)) || ranks=4
	((ranks <= 16)) || ranks=16
	sizes '8 4K' '8'
	job "$one_of_each ucx-nocma ompi-nocma" fan-in "${at[@]}" --ranks="$ranks"
}

# Eight ranks on two CPUs.
suite_crowd()
{
	taskset -pc "${cpus[0]},${cpus[1]}" $BASHPID >/dev/null
	job 'ucx shm' ring --size=8 --ranks=8
	job 'memtug ompi ompi-ucx vader-coll' ring,barrier,allreduce --size=8 --ranks=8
}

suite_startup()
{
	local ranks

	sizes '2 8 32' '4'
	for ranks in "${sizes[@]}"; do
		job 'memtug ucx shm ompi' startup --ranks="$ranks"
	done
}

suite_scale()
{
	ulimit -n 1024
	job memtug latency --size=8 --samples=101
	job memtug latency --size=8 --samples=101 --ranks=256
	once=1 job memtug startup --ranks=256
}

suite_conduit()
{
	job memtug latency --size=8 --samples=101
	as=idle-conduit setting=MEMTUG_CONDUITS=$over_loopback job memtug latency --size=8 --samples=101
	as=conduit job memtug latency --size=8 --samples=101 --conduit=$over_loopback
	# Like fi_pingpong, this cannot sleep, and so has no descriptor to pay for.
	as=spinning-conduit setting=MEMTUG_SPIN_US=forever \
		job memtug latency --size=8 --samples=101 --conduit=$over_loopback
	as=conduit job memtug bandwidth --size=1M --samples=101 --conduit=$over_loopback
	job pingpong latency 'tcp;ofi_rxm'
	job pingpong bandwidth 'tcp;ofi_rxm'
}
