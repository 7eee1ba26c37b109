#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the library and the tool do with a DMA engine: the node's own, or else the mock.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

totals=/sys/class/misc/memtug
mock=/sys/bus/platform/drivers/memtug_dma_mock
timeout=/sys/module/memtug/parameters/dma_timeout_ms

unload_mock()
{
	echo memtug_dma_mock.0 >"$mock/unbind"
	rmmod memtug_dma_mock
	echo "$usual_timeout" >$timeout
}

# need_mock TIMEOUT_MS [PARAMETER...]
need_mock()
{
	have_module || skip "needs the module"
	[[ ${MEMTUG_TEST_DISRUPTIVE-} && ${MEMTUG_TEST_DMA_MOCK-} && -z $(<$totals/dma_channels) ]] ||
		skip "needs the mock DMA engine, and no other"
	usual_timeout=$(<$timeout)
	echo "$1" >$timeout
	insmod "$MEMTUG_TEST_DMA_MOCK" "${@:2}"
	trap unload_mock EXIT
}

need_engine()
{
	have_module || skip "needs the module"
	[[ $(<$totals/dma_channels) ]] || need_mock 600000
}

# moves TEST SIZE: runs a benchmark, which checks its data, and succeeds if an engine took part.
moves()
{
	local before

	before=$(<$totals/offloaded_bytes)
	exits 0 "$memtug" bench "$1" --path device --size "$2" --samples 1
	(($(<$totals/offloaded_bytes) > before))
}

need_background()
{
	"$memtug" doctor --pin 1M >out || true
	grep -q '^background *ok' out || skip "needs io_uring commands"
}

test_background_transfers_are_offloaded_from_the_threshold()
{
	need_engine
	need_background
	has out "^dma +ok +copies that ask can use $(cut -d' ' -f1 $totals/dma_channels).*\(.+\)"
	export MEMTUG_ASYNC_THRESHOLD=32K
	! moves get 64K || fail "offloaded by default"
	export MEMTUG_DMA_THRESHOLD=64K
	! moves get 32K || fail "offloaded below the threshold"
	moves get 64K
	moves put 64K
}

test_a_hung_engine_loses_no_data_and_the_doctor_names_it()
{
	need_mock 40 hold=1
	need_background
	! MEMTUG_ASYNC_THRESHOLD=1 MEMTUG_DMA_THRESHOLD=16K moves get 64K || fail "it was not hung"
	exits 0 "$memtug" doctor --pin 1M
	has out '^dma +warning +copies that ask can use no channel'
	has out "Cause: .* $(<$totals/dma_hung_channels) \(memtug_dma_mock"
}

run_tests "$@"
