#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Large jobs, under a low limit on descriptors. Each test prints its figures.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

rank=$built/selftests/tools/rank
exec 3>&1

# job RANKS STEP: sets the most descriptors and KiB that a rank has, and the KiB that all share.
job()
{
	local limited=()

	! grep -q '__[at]san_init' "$rank" || skip "a sanitizer's own memory would be measured"
	(($(ulimit -u | sed 's/unlimited/9999/') > $1 + 500)) || skip "needs a higher ulimit -u"
	# Root may have more descriptors in flight on sockets than other users.
	((EUID)) || limited=(setpriv --bounding-set -all --inh-caps -all)
	ulimit -n 256 -v $((2 << 20))
	exits 0 "${limited[@]}" "$memtug" run -n "$1" "$rank" join "$2" usage leave
	[[ $(grep -c ^usage out) == "$1" ]]
	read -r descriptors shared each < <(awk '/^usage/ {
		if ($2 > most) most = $2
		shared += $3
		total += $3 + $4
		ranks++
	} END { print most, shared, int(total / ranks) }' out)
	echo "# $1 ranks, $2: $descriptors descriptors, $shared KiB shared in all, $each KiB a rank" >&3
}

test_256_ranks_all_to_all_share_at_most_128_mib()
{
	ROUNDS=20 job 256 all
	((descriptors <= 24 && shared <= 128 * 1024))
}

test_300_ranks_overflow_no_table()
{
	job 300 star
	((descriptors <= 24))
}

# Where the stack and the heap begin varies, and with it the average by a KiB or so.
test_a_rank_of_1024_in_a_ring_is_no_larger_than_one_of_64()
{
	local few

	job 64 ring
	few=("$descriptors" "$each")
	job 1024 ring
	((descriptors <= few[0] && each <= few[1] + 2))
}

run_tests "$@"
