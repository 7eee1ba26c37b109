# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs each function named test_* in a subshell and a scratch folder of its own, and prints TAP.
# A test fails at the first command that does.

built=$(realpath "$(dirname "$0")/../..")
export memtug=$built/bin/memtug
readonly SKIP=4

# The node's settings are not under test.
for name in "${!MEMTUG_@}"; do
	[[ $name == MEMTUG_TEST_* ]] || unset "$name"
done
export MEMTUG_SETTINGS_FILE=/dev/null LC_ALL=C

fail()
{
	echo "$*"
	exit 1
}

skip()
{
	echo "$*" >skipped
	exit $SKIP
}

have_module()
{
	[[ -r /dev/memtug && -w /dev/memtug ]]
}

need_jq()
{
	command -v jq >/dev/null || skip "jq is not installed"
}

# exits STATUS COMMAND...: leaves the command's output in the files out and err.
exits()
{
	local status=0

	timeout 600 "${@:2}" >out 2>err || status=$?
	((status == $1)) || fail "status $status, not $1, from: ${*:2}"
}

# has FILE PATTERN
has()
{
	grep -qE -e "$2" "$1" || fail "$1 lacks: $2"
}

is_empty()
{
	[[ ! -s $1 ]] || fail "$1 is not empty"
}

# Whether a jq expression holds for the one JSON value in out.
json()
{
	need_jq
	jq -es "length == 1 and (.[0] | $1)" out >/dev/null || fail "out is not: $1"
}

# Waits for a command to succeed. Only a hang reaches the limit.
eventually()
{
	local end=$((SECONDS + 120))

	until "$@"; do
		((SECONDS < end)) || fail "never true: $*"
		sleep 0.02
	done
}

# run_tests [NAME...]
run_tests()
{
	local tests number=0 failed=0 status test scratch

	tests=("${@/#/test_}")
	(($#)) || mapfile -t tests < <(compgen -A function test_)
	printf 'TAP version 13\n1..%d\n' ${#tests[@]}
	for test in "${tests[@]}"; do
		scratch=$(mktemp -d -t memtug-test.XXXXXX) || exit
		(
			set -eu
			cd "$scratch"
			$test
		) >"$scratch/log" 2>&1
		status=$?
		if ((status == 0)); then
			echo "ok $((++number)) ${test#test_}"
		elif ((status == SKIP)) && [[ -e $scratch/skipped ]]; then
			echo "ok $((++number)) ${test#test_} # SKIP $(<"$scratch/skipped")"
		else
			tail -n 40 "$scratch"/{log,out,err} 2>/dev/null | sed 's/^/# /'
			echo "not ok $((++number)) ${test#test_}"
			failed=1
		fi
		rm -rf "$scratch"
	done
	return $failed
}
