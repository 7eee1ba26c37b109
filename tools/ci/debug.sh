# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What only the debug kernel can tell. KASAN, UBSAN and lockdep report on the console, which
# tools/vm/run watches; these checks cover what stays silent.

readonly DEBUGFS=/sys/kernel/debug

# Prints a suite's cases, one level deep in its nested report, as plain TAP.
kunit_cases()
{
	sed -E 's/^    ((not )?ok |1\.\.)/\1/; t; s/^/# /' "$1"
	grep -q '^ok ' "$1"
}

# The suites ran when the module was loaded. With none, the pattern stays and fails.
kunit_suites()
{
	local suite

	for suite in "$DEBUGFS"/kunit/memtug*; do
		program "kunit/${suite##*/}" kunit_cases "$suite/results"
	done
}

# Lockdep stops for good after one report, or when a table fills.
lockdep_is_still_on()
{
	grep -E '^ *debug_locks: *1$' /proc/lockdep_stats
}

# Unloading first turns whatever the module's own tables still hold into leaks. kmemleak reports
# only objects that are over 5 s old and unchanged since the pass before, so a scan is two passes.
no_memory_leaks()
{
	local leaks

	for _ in {1..50}; do
		[[ -d /sys/module/memtug ]] || break
		rmmod memtug || sleep 0.2
	done
	[[ ! -d /sys/module/memtug ]]
	echo scan >"$DEBUGFS/kmemleak"
	sleep 5
	echo scan >"$DEBUGFS/kmemleak"
	leaks=$(<"$DEBUGFS/kmemleak")
	echo "$leaks"
	[[ -z $leaks ]]
}
