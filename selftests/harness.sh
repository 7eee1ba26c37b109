# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The harness of every shell test: runs tests and prints their results as TAP. A test runs in a
# subshell, with no input and an empty folder in $scratch, and fails at the first command that does.
# Tests share the harness's variables, so its own start with tap_.

# The status by which a kselftest says that it was skipped.
readonly KSFT_SKIP=4

# attempt COMMAND...: run it and set $status. After "COMMAND ||" a function would ignore errexit.
attempt()
{
	local tap_options=$-

	set +e
	(set -eu && "$@") 2>&1 </dev/null
	status=$?
	[[ $tap_options != *e* ]] || set -e
}

fail()
{
	echo "$*"
	exit 1
}

# The file tells a skip from a command that merely failed with the same status.
skip()
{
	echo "$*" >"$tap_skip"
	exit $KSFT_SKIP
}

# Waits for a command to succeed. Only a hang reaches the limit.
eventually()
{
	local - start=$SECONDS

	{ set +x; } 2>/dev/null
	until "$@"; do
		((SECONDS < start + 120)) || fail "never true: $*"
		# In an emulated guest, each look takes CPU time from what it is waiting for.
		if ((SECONDS < start + 2)); then sleep 0.02; else sleep 0.2; fi
	done
}

# tap_plan COUNT: comes before that many calls of run_test.
tap_plan()
{
	printf 'TAP version 13\n1..%d\n' "$1"
	tap_number=0 tap_failed=0
}

# run_test NAME COMMAND...: the output is shown after a failure, or if $tap_verbose is set.
run_test()
{
	local tap_dir scratch tap_skip status tap_title="$((++tap_number)) $1"

	tap_dir=$(mktemp -d -t memtug-test.XXXXXX) || exit
	scratch=$tap_dir/scratch tap_skip=$tap_dir/skip
	mkdir "$scratch"
	attempt "${@:2}" >"$tap_dir/log"
	if ((status == KSFT_SKIP)) && [[ -e $tap_skip ]]; then
		echo "ok $tap_title # SKIP $(<"$tap_skip")"
	elif ((status == 0)); then
		[[ ! ${tap_verbose-} ]] || awk '{ print "# " $0 }' "$tap_dir/log"
		echo "ok $tap_title"
	else
		# Tests keep the output of the program under test in "out" and "err".
		{ cat "$tap_dir/log" && tail -v -n 40 "$scratch"/{out,err} 2>/dev/null; } |
			awk '{ print "# " $0 }' || true
		echo "not ok $tap_title # status $status"
		tap_failed=$((tap_failed + 1))
	fi
	rm -rf "$tap_dir"
}

set_up_and_run()
{
	! declare -F set_up >/dev/null || set_up
	"$1"
}

# run_tests [NAME...]: runs the functions test_NAME, or else every test_* in the order of their
# names. If the script has a function set_up, each test starts with it.
run_tests()
{
	local tap_test tap_tests=("${@/#/test_}")

	(($#)) || mapfile -t tap_tests < <(compgen -A function test_)
	tap_plan ${#tap_tests[@]}
	for tap_test in "${tap_tests[@]}"; do
		run_test "${tap_test#test_}" set_up_and_run "$tap_test"
	done
	((tap_failed == 0))
}
