# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What QEMU needs to boot a cached kernel: its image, an initramfs, and an accelerator that works.

# shellcheck source=tools/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH=$PATH:/usr/sbin:/sbin
# The default machine routes interrupts by an ACPI loop that takes the debug kernel minutes.
qemu=(qemu-system-x86_64 -machine 'q35,sata=off,smbus=off' -nodefaults -no-user-config
	-display none -nic none -no-reboot)

# add_module KERNEL NAME: copy it to modules/, numbered after what it needs, unless built in.
add_module()
{
	local file needed

	file=$(find "$1/modules/" -name "${2//[-_]/[-_]}.ko*" -print -quit)
	[[ -z $file || -n $(find modules -name "??-${2//-/_}.ko") ]] && return
	for needed in $(modinfo -F depends "$file" | tr , ' '); do
		add_module "$1" "$needed"
	done
	xz -dcf "$file" >"modules/$(printf %02d "$(find modules -type f | wc -l)")-${2//-/_}.ko"
}

# An emulated guest spends seconds in xz, so unpack such a kernel here and enter it through PVH.
unpack_image()
{
	local sectors offset

	grep -q '^CONFIG_KERNEL_XZ=y' "$1/build/.config" || { ln -s "$1/vmlinuz" image && return; }
	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1/vmlinuz")
	offset=$(od -An -tu4 -j $((0x248)) -N4 "$1/vmlinuz")
	xz -dc --single-stream >image < <(tail -c +$(((sectors + 1) * 512 + offset + 1)) "$1/vmlinuz")
}

fill_boot()
{
	local module

	unpack_image "$1"
	mkdir -p root/bin root/modules
	cd root || return
	cp "$(command -v busybox)" bin/busybox
	cp "$top"/tools/vm/guest/* .
	for module in virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4; do
		add_module "$1" "$module"
	done
	find . | busybox cpio -o -H newc -R 0:0 >../initrd 2>/dev/null
	cd .. && rm -r root
}

# boot_files KERNEL: print a folder that holds "image" and "initrd" for the kernel in that folder.
boot_files()
{
	local key

	key=$(cat "$top"/tools/vm/{boot.sh,guest/*} | digest)
	cached "${1##*/}/boot-$key" fill_boot "$1"
}

# With no root to mount, a kernel that got all the way through its start-up panics, saying so.
fill_kvm_probe()
{
	timeout --foreground -k 2 10 "${qemu[@]}" -accel kvm -cpu host -smp 2 -m 512 \
		-serial file:console -kernel "$1/image" -append 'console=ttyS0 quiet panic=-1' \
		</dev/null >log 2>&1 || true
}

# kvm_works BOOT_FILES. Under some nested hypervisors /dev/kvm opens, and then guests hang.
kvm_works()
{
	local probe

	[[ -w /dev/kvm && ${MEMTUG_VM_KVM-1} != 0 ]] || return
	probe=$(cached "kvm-$({ uname -a && "${qemu[0]}" --version; } | digest)" fill_kvm_probe "$1")
	grep -qs 'Unable to mount root' "$probe/console"
}
