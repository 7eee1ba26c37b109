#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug bench: its output, its errors, and how a run ends. No figure is judged.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

# measures TEST SIZE UNIT PATH [OPTION...]
measures()
{
	exits 0 "${launcher[@]}" "$memtug" bench "$1" --size "$2" --samples 5 --json "${@:5}"
	json ".test == \"$1\" and .size == $2 and .unit == \"$3\" and .path == \"$4\" and
		.quartiles[0] <= .median and .median <= .quartiles[1] and .median > 0"
	is_empty err
}
launcher=()

moves_by()
{
	measures get 4096 ns "$1" --path "$@"
	measures put 70001 ns "$1" --path "$@"
}

# refuses PATTERN ARGUMENT...
refuses()
{
	exits 2 "$memtug" bench "${@:2}"
	has err "$1"
	is_empty out
}

test_messages()
{
	measures fifo-latency 8 ns fifo
	measures fifo-latency 0 ns fifo --ranks 2
	measures fifo-rate 8 Mmsg/s fifo
	measures fifo-rate 70001 Mmsg/s fifo
	MEMTUG_SINGLE_COPY_THRESHOLD=64K measures fifo-latency 70001 ns fetch
}

test_tagged_messages()
{
	measures latency 8 ns copy
	measures latency 0 ns copy
	measures rate 100 Mmsg/s copy
	measures exchange 70001 GB/s copy --path copy
	measures bandwidth 1048576 GB/s copy --path copy
	json '.read == .median'
	measures bandwidth 1048576 GB/s mapped --path mapped
}

test_the_receiver_sleeps_before_it_is_woken()
{
	MEMTUG_SPIN_US=0 measures wake 8 ns copy
	json '.idle_percent > 0 and .idle_percent < 50'
	MEMTUG_SPIN_US=forever refuses spin_us wake
}

test_atomics()
{
	measures atomic 8 ns mapped --memory shared
	measures atomic 8 ns copy --path copy
}

test_more_ranks()
{
	measures latency 8 ns copy --ranks 5
	json '.ranks == 5 and .cpus <= 2'
	measures ring 8 ns copy --ranks 3
	measures fan-in 8 Mmsg/s copy --ranks 3
	exits 0 "$memtug" bench startup --ranks 4 --json
	json '.median > 0 and .private_kib > 0 and has("shared_kib")'
}

test_collectives()
{
	measures barrier 0 ns copy --ranks 3
	measures bcast 100 ns copy --ranks 3
	measures allreduce 8 ns copy
	measures allreduce 1048584 ns copy --ranks 3
	MEMTUG_GROUP_MAP_THRESHOLD=1M measures bcast 1048576 ns mapped --memory shared
	measures reduce-scatter 1032 ns copy --ranks 3
	measures allgather 1031 ns copy --ranks 3
	measures alltoall 13 ns copy --ranks 3
}

test_the_owner_computes_unless_it_should_poll_or_has_to()
{
	measures get 8 ns mapped --memory shared
	json '.owner == "computes"'
	measures get 8 ns copy --path copy
	json '.owner == "polls"'
	for test in get-polled:ns put-polled:ns get-rate:Mmsg/s put-rate:Mmsg/s strided-put:ns; do
		measures "${test%:*}" 100 "${test#*:}" mapped --memory shared
		json '.owner == "polls"'
	done
}

test_data_arrives_at_every_offset()
{
	need_jq
	exits 0 "$memtug" bench latency,get,put,strided-send,alltoall --size 1099 --offsets \
		--samples 1 --json
	[[ $(jq -r 'select(.test == "put" and .offset_cost > 0).offsets | join(",")' out | xargs) == \
		'0,0 1,0 8,0 16,0 63,0 0,1 0,8 0,16 0,63' ]]
	exits 0 "$memtug" bench allreduce,atomic --size 8 --offsets --samples 1 --json
	[[ $(jq -r '.offsets | add % 8' out | xargs) == '0 0 0 0 0 0 0 0 0 0' ]]
}

test_a_bare_run_claims_no_reading()
{
	measures bandwidth 8 GB/s copy --bare
	json 'has("read") | not'
	measures put 8 ns copy --path copy --bare
}

test_a_conduit_on_loopback()
{
	"$memtug" bench latency --size 8 --samples 1 --conduit provider=tcp >out 2>err ||
		! grep -q libfabric err || skip "libfabric is not available"
	has out '^ +8 +conduit '
	exits 0 "$memtug" bench bandwidth,get,allreduce --size 1M --samples 1 --json \
		--conduit provider=tcp,interface=lo
	[[ $(grep -c '"path":"conduit"' out) == 3 ]]
}

test_tests_and_sizes_can_be_listed()
{
	need_jq
	exits 0 "$memtug" bench latency,atomic,put --size 16 --size 1K --samples 1 --json
	[[ $(jq '.test, .size' out | xargs) == 'latency 16 latency 1024 atomic 8 put 16 put 1024' ]]
}

test_the_mapped_path_defaults_to_shared_memory()
{
	moves_by mapped
	json '.memory == "shared"'
}

test_the_module_paths()
{
	have_module || skip "the module is not loaded"
	moves_by device
	moves_by mapped --memory malloc
}

test_the_cma_path()
{
	MEMTUG_PATHS=cma "$memtug" info >out || (($? != 3)) || skip "cma is denied here"
	moves_by cma
}

test_the_copy_path()
{
	moves_by copy
}

test_one_cpu_is_enough()
{
	local cpus

	cpus=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
	launcher=(taskset -c "${cpus%%[,-]*}")
	measures fifo-latency 8 ns fifo
	measures get 4096 ns mapped --memory shared
	measures put 4096 ns copy --path copy
	json '.cpus == 1'
}

test_sizes_take_units()
{
	for size in 64K '64 KiB' 64kb 0x10000 64.0K; do
		exits 0 "$memtug" bench get --size "$size" --memory SHARED --samples 1
		has out '^ +64K +mapped +[0-9.]+ ns '
	done
}

test_no_size_means_a_sweep()
{
	need_jq
	exits 0 "$memtug" bench fifo-rate --samples 1 --json
	[[ $(jq .size out | xargs) == '8 64 256 1024 4096 16384 65536 262144 1048576' ]]
}

test_bad_arguments_are_named()
{
	refuses 'name a test: fifo-latency'
	refuses 'unknown test got' got
	refuses 'unexpected argument put' get put
	refuses '--size needs a value' get --size
	refuses 'unknown option -x' get -x
	for size in '' -1 1,024 4Q 4KK 99999999999999999999 16777216T; do
		refuses '--size: .* is not a size' get --size "$size"
	done
	refuses 'do not fit' get --size 4096T
	refuses '--path: "knem"' get --path knem
	refuses '--memory: "stack"' get --memory stack
	refuses '--ranks: "1"' get --ranks 1
	refuses '--samples: "102"' get --samples 102
	refuses '--line-ns: "near"' get --line-ns near
	refuses 'name a test' get,
	refuses 'atomic is always 8' atomic --size 4
	refuses 'startup needs a run of its own' get,startup
	refuses 'startup has none' startup --offsets
	refuses 'run them apart' get,ring --ranks 3
	refuses '--conduit: "tcp"' get --conduit tcp
	refuses 'colour' get --conduit colour=red,interface=lo
	refuses 'multiple of 8' allreduce --size 12
	MEMTUG_CREDITS=none refuses MEMTUG_CREDITS get
}

test_a_forced_path_that_cannot_work_says_why()
{
	! have_module || skip "the module is loaded"
	for test in get fifo-latency; do
		exits 3 "$memtug" bench "$test" --path device
		has err 'module|/dev/memtug'
		is_empty out
	done
	exits 3 "$memtug" bench put --path mapped --memory malloc
	has err 'malloc memory'
}

has_two_ranks()
{
	mapfile -t ranks < <(grep -ls "^PPid:.$parent\$" /proc/[0-9]*/status | cut -d/ -f3)
	((${#ranks[@]} == 2))
}

has_ended()
{
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

# The run cannot finish by itself: its output goes to a FIFO that is full.
start_endless_run()
{
	mkfifo pipe
	exec 3<>pipe
	dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null || true
	"$memtug" bench fifo-latency >pipe 2>err 3>&- &
	parent=$!
	eventually has_two_ranks
}

test_a_killed_rank_ends_the_run_even_if_the_other_is_stopped()
{
	local status=0

	start_endless_run
	kill -STOP "${ranks[0]}"
	kill -KILL "${ranks[1]}"
	eventually has_ended "$parent"
	wait "$parent" || status=$?
	((status == 1))
	has err 'rank [01] was killed by signal 9'
	has_ended "${ranks[0]}"
}

test_the_ranks_die_with_their_parent()
{
	start_endless_run
	kill -KILL "$parent"
	eventually has_ended "${ranks[0]}"
	eventually has_ended "${ranks[1]}"
}

run_tests "$@"
