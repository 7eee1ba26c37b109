# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of the built programs share. Each test runs in its scratch folder.

# shellcheck source=selftests/harness.sh
. "$(dirname "$0")/../harness.sh"

built=$(realpath "$(dirname "$0")/../..")
export memtug=$built/bin/memtug

# The node's settings are not under test.
for name in "${!MEMTUG_@}"; do
	[[ $name == MEMTUG_TEST_* ]] || unset "$name"
done
export MEMTUG_SETTINGS_FILE=/dev/null LC_ALL=C

set_up()
{
	cd "$scratch" || exit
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
