#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The example that publishes frames, and publishers and subscribers that are killed.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

# is_shown PID TEXT [OPTION...]
is_shown()
{
	"$memtug" top --interval 0.01 --pid "$1" "${@:3}" >out && grep -qF "$2" out
}

# starts_first FIRST SECOND ROLE: top shows the first under its name, while it waits for the second.
starts_first()
{
	local name="caméra \"$$\" %s/$1" first

	"$built/examples/frames" "$1" "$name" >"$1.out" &
	first=$!
	eventually is_shown "$first" caméra
	has out "^ +$3 $name\$"
	is_shown "$first" caméra --json
	json ".processes[0].names == [{role: \"$3\", name: \"${name//\"/\\\"}\"}]"
	"$built/examples/frames" "$2" "$name" >"$2.out"
	wait "$first"
	for frame in {0..29}; do echo "frame $frame has shade $frame"; done | diff - <(head -30 viewer.out)
	has viewer.out 'has closed or died$'
}

test_the_camera_may_start_first()
{
	starts_first camera viewer publisher
}

test_the_viewer_may_start_first()
{
	starts_first viewer camera subscriber
}

test_top_prints_nothing_of_a_name_but_text()
{
	"$built/examples/frames" viewer $'caméra\xc2\x9b2J\xff'"$$" &
	viewer=$!
	trap 'kill $viewer' EXIT
	eventually is_shown $viewer 'subscriber cam??ra??2J?'
}

test_kills_tear_no_sample_and_lose_no_buffer()
{
	exits 0 "$built/libexec/kills" 40
}

run_tests "$@"
