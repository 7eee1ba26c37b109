#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A rank under valgrind, which cannot see what another process writes for it.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

test_bytes_that_a_peer_wrote_are_initialised()
{
	local reader=$built/selftests/tools/reader

	command -v valgrind >/dev/null || skip "needs valgrind"
	! grep -q '__[at]san_init' "$reader" || skip "valgrind cannot run a sanitizer"
	# shellcheck disable=SC2016
	exits 0 "$memtug" run -n 2 --bind none sh -c '[ "$MEMTUG_RANK" = 0 ] || exec "$0"
		exec valgrind -q --error-exitcode=1 "$0"' "$reader"
}

run_tests "$@"
