# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# QEMU's Raspberry Pi 3 has a DMA engine whose driver Debian ships, and no bus for virtio. So its
# guest gets all files in its initramfs, and returns the job folder through the console.

# shellcheck source=tools/vm/boot.sh
. "$(dirname "${BASH_SOURCE[0]}")/boot.sh"

archive()
{
	busybox cpio -o -H newc -R 0:0 2>/dev/null
}

# raspi_pack JOB KERNEL ROOT: writes "initrd" and "dtb" into the job folder.
raspi_pack()
(
	local folder=$1 guest=$1/guest build=${MEMTUG_BUILD:-$top/build/arm64-guest}

	mkdir -p "$guest"/{modules,run/job,"$top"/{tools,selftests},"$build"}
	cd "$guest" || exit
	objcopy=aarch64-linux-gnu-objcopy add_module "$2" bcm2835_wdt
	cp "$top"/tools/vm/guest/{init-raspi3b,supervise} run
	cp "$3/bin/busybox" run
	find "$folder" -maxdepth 1 -type f ! -name swap ! -name disk -exec cp -t run/job {} +
	cp -r "$top"/tools/{ci,vm} "./$top/tools"
	cp "$top/selftests/harness.sh" "./$top/selftests"
	{
		cd "$3" && find . \( -path ./usr/share -o -path ./usr/include -o -name gconv \) -prune \
			-o ! -name '*.a' -print | archive
		cd "$guest" && find . -mindepth 1 | archive
		[[ ! -d $build ]] || find "$build"/ \( -name obj -o -name kmod \) -prune \
			-o \( -type d -o -type l -o -perm -u+x \) -print | archive
	} >"$folder/initrd"
	dtc -q -o "$folder/dtb" "$top/tools/vm/raspi3b.dts"
)

# raspi_unpack JOB: takes the results from the console's log, and shows the command's output.
raspi_unpack()
{
	grep -aq '^results end' "$1/console" || return 0
	sed -n 's/^results: \([[:alnum:]+/=]*\).*/\1/p' "$1/console" | base64 -d | tar -C "$1" -xzm ||
		return 0
	sed -i '/^results/d' "$1/console"
	cat "$1/stdout"
	cat "$1/stderr" >&2
}
