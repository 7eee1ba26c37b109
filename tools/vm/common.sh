# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Shared by the project's scripts: where the tree and the cache are, messages, and cache entries.

set -euo pipefail
shopt -s inherit_errexit

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=$(realpath -m "${MEMTUG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/memtug}")
export top cache

say()
{
	echo "${0#"$top"/}: $*" >&2
}

die()
{
	say "$@"
	exit 1
}

# The first 12 digits of a hash of standard input, for naming cache entries.
digest()
{
	sha256sum | cut -c1-12
}

# cached NAME FILL [ARGUMENT...]: print the folder of entry NAME, first running FILL in it if it is
# new. The stamp is written last and under the lock, so an interrupted entry is filled afresh and
# concurrent callers wait for one another. Entries are filled in place: kernel trees cannot move.
cached()
{
	local entry=$cache/$1

	shift
	if [[ ! -e $entry/.complete ]]; then
		mkdir -p "$cache"
		(
			flock -n 9 || { say "waiting for another process to fill $entry" && flock 9; }
			[[ -e $entry/.complete ]] && exit
			rm -rf "$entry"
			mkdir "$entry"
			cd "$entry"
			"$@" >&2
			touch "$entry/.complete"
		) 9>"$entry.lock"
	fi
	echo "$entry"
}
