#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The stencil example, which compares itself with a serial run.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

test_any_number_of_ranks_gives_the_serial_result()
{
	for ranks in 1 2 3 7 16 64; do
		exits 0 "$memtug" run -n $ranks "$built/examples/stencil"
		has out "^$ranks ranks settled in [0-9]{3} steps, with the same result"
	done
}

run_tests "$@"
