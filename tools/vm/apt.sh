# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Downloads Debian's packages into the cache. Nothing is installed, and root is not needed: apt works
# on private package lists, which also hold the versions still. Each set of lists is a cache entry:
# "apt" follows the machine's own sources, and "apt-NAME" reads other suites or architectures from
# the same archives. apt checks the signatures of all of them.

# shellcheck source=tools/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The entry whose lists the functions below use.
lists=apt
# The exit status when the archive has answered, and lacks what was asked for.
readonly NOT_IN_ARCHIVE=3

# Run as root, apt remarks at every turn that its own user cannot reach the cache.
apt_private()
{
	"apt-$1" -c "$cache/$lists/apt.conf" "${@:2}" 2> >(grep -v 'performed unsandboxed' >&2)
}

# fetch ARGUMENT...: apt-get, with a transcript in the current folder for fetch_failed.
fetch()
{
	LC_ALL=C apt_private get -q "$@" >fetch.log
}

# fetch_failed MESSAGE: the line after each of apt's "Err:" lines gives the reason.
fetch_failed()
{
	say "$1"
	awk 'reason { if ($1 == 404) missing = 1; else other = 1 } { reason = /^Err:/ }
		END { exit other || !missing }' fetch.log || exit 1
	exit $NOT_IN_ARCHIVE
}

# Prepares the current folder for a set of lists.
start_lists()
{
	command -v apt-get >/dev/null || die "the guests' kernels come from Debian, through apt"
	say "reading Debian's package lists into $PWD"
	mkdir -p lists/partial archives/partial
	cat >apt.conf <<EOF
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD";
Dir::Cache::pkgcache "pkgcache.bin";
Acquire::Retries "3";
Acquire::Languages "none";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
EOF
}

# archive SUITE: the address of the machine's archive for that suite of Debian 12, if it has one.
archive()
{
	# shellcheck disable=SC2016 # apt expands it.
	lists=apt apt_private get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $1" |
		sort -u | sed -n '1s|/$||p'
}

# Linux 6.12 is only in the security archive, which debootstrap leaves out. Mirrors keep it beside
# the main one.
add_security_archive()
{
	local main

	main=$(archive bookworm)
	[[ $main && -z $(archive bookworm-security) ]] || return 0
	say "also reading $main-security, which the machine's sources lack"
	mkdir sources
	find /etc/apt/sources.list.d -mindepth 1 -maxdepth 1 -exec ln -st sources {} +
	echo "deb $main-security bookworm-security main" >sources/memtug-security.list
	echo "Dir::Etc::SourceParts \"$PWD/sources\";" >>apt.conf
	apt_private get -qq update || true
}

# dependencies PACKAGE PATTERN: the direct dependencies whose names match.
dependencies()
{
	apt_private cache depends "$1" | awk '$1 == "Depends:" { print $2 }' | grep -E "$2" ||
		die "apt cannot resolve $1 from the lists in $cache/$lists"
}

# resolve NAME SUFFIX: record the packages behind linux-{image,headers}SUFFIX, the image first.
resolve()
{
	local image headers

	image=$(dependencies "linux-image$2" '^linux-image-')
	headers=$(dependencies "linux-headers$2" '^linux-headers-')
	{
		echo "$image"
		# From Linux 6.19 the image's package only depends on its parts.
		(dependencies "$image" '^linux-(binary|modules)-') 2>/dev/null || true
		echo "$headers"
		# Of a foreign kernel too, the build scripts run on this machine.
		dependencies "$headers" '^<?linux-(headers|kbuild)-' | tr -d '<>' | sed 's/:.*//'
	} >"$1"
}

fill_machine_lists()
{
	start_lists
	# A broken third-party source must not stop us; what matters is checked below.
	apt_private get -qq update || true
	add_security_archive
	resolve 6.1 -amd64
	resolve 6.12 -6.12-amd64
	apt_private cache show --no-all-versions linux-source-6.12 |
		sed -n 's/^Version: //p' | tr '~:' __ >source
}

# fill_other_lists ARCHITECTURE SUITE:ARCHITECTURES...: as if for an empty system of the first.
fill_other_lists()
{
	local source suite uri keys=/usr/share/keyrings/debian-archive-keyring.gpg

	start_lists
	for source in "${@:2}"; do
		suite=${source%:*}
		uri=$(archive "bookworm$(grep -o -e '-security$' <<<"$suite" || true)")
		[[ $uri ]] || die "apt needs Debian 12's main and security archives"
		echo "deb [arch=${source#*:} signed-by=$keys] $uri $suite main"
	done >sources.list
	mkdir empty
	touch status
	cat >>apt.conf <<EOF
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "$PWD/empty";
Dir::Etc::Preferences "$PWD/preferences";
Dir::Etc::PreferencesParts "$PWD/empty";
Dir::State::status "$PWD/status";
Acquire::GzipIndexes "false";
APT::Default-Release "";
APT::Architecture "$1";
APT::Architectures { "amd64"; "arm64"; };
pkgCacheGen::Essential "none";
EOF
	printf 'Package: *\nPin: release n=*-backports\nPin-Priority: 500\n' >preferences
	# A suite that has left the archive is missed only if its packages are.
	fetch update || true
}

fill_trixie_lists()
{
	fill_other_lists amd64 trixie:amd64 trixie-backports:amd64,arm64
	resolve newest -amd64
	resolve newest-arm64 -arm64:arm64
	resolve newest-arm64-16k -arm64-16k:arm64
}

fill_bullseye_lists()
{
	fill_other_lists amd64 bullseye:amd64 bullseye-security:amd64
	apt_private cache show linux-image-amd64 &>/dev/null || fetch_failed "apt has no lists of Debian 11"
	resolve 5.10 -amd64
}

fill_arm64_lists()
{
	fill_other_lists arm64 bookworm:arm64
	apt_private cache show libc6 >/dev/null
}

# use_lists machine|trixie|bullseye|arm64
use_lists()
{
	lists=apt
	cached apt fill_machine_lists >/dev/null
	[[ $1 != machine ]] || return 0
	lists=apt-$1
	cached "$lists" "fill_$1_lists" >/dev/null
}

# Extracts the packages in the current folder into ./root, and removes them.
extract()
{
	local deb

	for deb in *.deb; do
		dpkg-deb -x "$deb" root
		rm "$deb"
	done
}

download_failed()
{
	fetch_failed "the download failed; if Debian has moved on, run: tools/vm/kernel --update"
}

# unpack PACKAGE...: download and extract into ./root.
unpack()
{
	say "downloading $* into $PWD"
	fetch download "$@" || download_failed
	extract
}

# unpack_with_dependencies PACKAGE...
unpack_with_dependencies()
{
	say "downloading $* and what they need into $PWD"
	mkdir partial
	fetch -y -o Dir::Cache::archives="$PWD" -o Debug::NoLocking=1 \
		--download-only --no-install-recommends install "$@" || download_failed
	rmdir partial
	extract
}
