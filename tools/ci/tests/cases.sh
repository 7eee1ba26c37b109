# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Runs a script's test_* functions as TAP. Each gets an empty $scratch, and fails at its first
# failing command.

# shellcheck source=tools/ci/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../tap.sh"

traced()
{
	set -x
	"$@"
}

run_tests()
{
	local tests test number=0 work

	mapfile -t tests < <(compgen -A function test_)
	work=$(mktemp -d)
	echo "1..${#tests[@]}"
	for test in "${tests[@]}"; do
		scratch=$work/$((++number))
		mkdir "$scratch"
		attempt traced "$test" >"$work/output"
		if ((status == 0)); then
			echo "ok $number ${test#test_}"
		else
			sed 's/^/# /' "$work/output"
			echo "not ok $number ${test#test_}"
		fi
	done
	rm -rf "$work"
}
