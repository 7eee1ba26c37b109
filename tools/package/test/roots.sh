# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Throw-away Debian 12 roots for the tests of the packages. Each is an overlay in memory on a cached
# minimal system, in a mount namespace that ends with the script. Commands in a root have no network
# and no /sys, and lack the capability to load or unload modules.

# shellcheck source=tools/ci/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../ci/tap.sh"
# shellcheck source=tools/package/test/common.sh
. tools/package/test/common.sh

PATH=$PATH:/usr/sbin:/sbin
work=$build/roots

# What the packages depend on, what Debian's kernel headers do, and what the tests use.
readonly NODE_PACKAGES=(dkms libc6-dev libfabric1 libhwloc15 liburing-dev
	gcc gcc-12 libelf1 pahole openssl libfabric-bin pkgconf rpm udev)

# isolate NAME: run this script again in a mount namespace of its own, with $work empty.
isolate()
{
	if ((EUID != 0)); then
		program "$1" echo "1..0 # SKIP needs root, for a throw-away Debian system"
		exit
	fi
	[[ ${isolated-} == "$$" ]] || isolated=$$ exec unshare --mount --propagation private "$0"
	mkdir -p "$work"
	mount -t tmpfs -o mode=755 tmpfs "$work"
}

# fill_system PACKAGE...: apt reaches the archive with this machine's options.
fill_system()
{
	say "making a minimal Debian 12 in $PWD"
	apt-config dump | grep '^Acquire::' >apt.conf
	setpriv --bounding-set -sys_module --inh-caps -sys_module \
		mmdebstrap --quiet --mode=root --variant=essential --aptopt="$PWD/apt.conf" \
		--dpkgopt=force-unsafe-io --include="$*" bookworm root
}

# make_root FOLDER PACKAGE...
make_root()
{
	local root=$1 system

	shift
	system=$(cached "system-$(digest <<<"$*")" fill_system "$@")
	mkdir "$root"{,.upper,.work}
	mount -t overlay -o "lowerdir=$system/root,upperdir=$root.upper,workdir=$root.work" \
		overlay "$root"
}

# kernel_release 6.1|6.12
kernel_release()
{
	local folder

	folder=$(tools/vm/kernel "$1")
	echo "${folder##*/linux-}"
}

# make_node FOLDER KERNEL...: a root that has the headers of those kernels, for DKMS.
make_node()
{
	local root=$1 kernel folder release

	make_root "$root" "${NODE_PACKAGES[@]}"
	for kernel in "${@:2}"; do
		folder=$(tools/vm/kernel "$kernel")
		release=$(kernel_release "$kernel")
		mkdir -p "$root$folder" "$root/lib/modules/$release/kernel"
		mount --bind -o ro "$folder" "$root$folder"
		ln -s "$folder/build" "$root/lib/modules/$release/build"
		cp "$folder/root/boot/config-$release" "$root/boot"
		touch "$root/lib/modules/$release"/modules.{order,builtin,builtin.modinfo}
		depmod -b "$root" "$release"
	done
}

# inside ROOT COMMAND...
inside()
{
	unshare --net --pid --fork --kill-child --mount-proc --root="$1" \
		setpriv --bounding-set -sys_module --inh-caps -sys_module \
		env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LC_ALL=C.UTF-8 "${@:2}"
}

# inside_as_nobody ROOT COMMAND...
inside_as_nobody()
{
	inside "$1" setpriv --reuid 65534 --regid 65534 --clear-groups "${@:2}"
}

# Lists a root's files, but for the records of the package managers and DKMS's signing key.
inventory()
{
	(cd "$1" && find . -xdev \( -path ./tmp -o -path ./var/log -o -path ./var/cache \
		-o -path ./var/lib/dpkg -o -path './var/lib/dkms/mok.*' \) -prune -o -print) | sort
}

# dkms_has_installed ROOT VERSION KERNEL: and modprobe would find that version.
dkms_has_installed()
{
	local release

	release=$(kernel_release "$3")
	inside "$1" dkms status -m memtug -k "$release" | tee /dev/stderr |
		grep -x "memtug/$2, $release, x86_64: installed"
	[[ $(inside "$1" modinfo -k "$release" -F version memtug) == "$2" ]]
	[[ $(inside "$1" modinfo -k "$release" -F vermagic memtug) == "$release "* ]]
}

# quietly COMMAND...: of a long output, prints the end, and only after a failure.
quietly()
{
	"$@" >"$work/output" 2>&1 || { tail -n 30 "$work/output" && false; }
}

# needed NAME COMMAND...: a step without which the rest would only fail too.
needed()
{
	step "$@" | tee "$work/step"
	grep -q '^ok 1 ' "$work/step" || exit
}
