# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What QEMU needs to boot a cached kernel: its image, an initramfs, and an accelerator that works.

# shellcheck source=tools/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH=$PATH:/usr/sbin:/sbin
qemu_options=(-nodefaults -no-user-config -display none -nic none -no-reboot)
# The default machine routes interrupts by an ACPI loop that takes the debug kernel minutes.
qemu_x86=(qemu-system-x86_64 -machine 'q35,sata=off,smbus=off,i8042=off' "${qemu_options[@]}")

# add_module KERNEL NAME: copy it to modules/, numbered after what it needs, unless built in. Its
# type data and signature go, since an emulated guest takes seconds to check them.
add_module()
{
	local file needed

	file=$(find "$1/modules/" -name "${2//[-_]/[-_]}.ko*" -print -quit)
	[[ -z $file || -n $(find modules -name "??-${2//-/_}.ko") ]] && return
	for needed in $(modinfo -F depends "$file" | tr , ' '); do
		add_module "$1" "$needed"
	done
	xz -dcf "$file" >module
	"$objcopy" -R .BTF -R .BTF.base module \
		"modules/$(printf %02d "$(find modules -type f | wc -l)")-${2//-/_}.ko"
	rm module
}

# An emulated x86 guest spends seconds on unpacking its kernel, so do that here and enter through PVH.
unpack_image()
{
	local sectors offset length unpack

	case $(sed -n 's/^CONFIG_KERNEL_\(XZ\|ZSTD\)=y/\1/p' "$1/build/.config") in
	XZ) unpack=xz ;;
	ZSTD) unpack=zstd ;;
	*) ln -s "$1/vmlinuz" image && return ;;
	esac
	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1/vmlinuz")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1/vmlinuz")
	# The last four bytes give the unpacked size.
	dd if="$1/vmlinuz" bs=1M iflag=skip_bytes,count_bytes status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | "$unpack" -dc >image
}

# fill_boot KERNEL BUSYBOX
fill_boot()
{
	local module transport=virtio_pci objcopy=objcopy

	if grep -q '^CONFIG_ARM64=y' "$1/build/.config"; then
		transport=virtio_mmio objcopy=aarch64-linux-gnu-objcopy
	fi
	unpack_image "$1"
	mkdir -p root/bin root/modules
	cd root || return
	cp "$2" bin/busybox
	cp "$top"/tools/vm/guest/* .
	for module in "$transport" virtio_blk 9pnet_virtio 9p crc32c_generic ext4; do
		add_module "$1" "$module"
	done
	find . | busybox cpio -o -H newc -R 0:0 >../initrd 2>/dev/null
	cd .. && rm -r root
}

# boot_files KERNEL BUSYBOX: print a folder that holds "image" and "initrd" for that kernel's folder.
boot_files()
{
	local key

	key=$(cat "$top"/tools/vm/{boot.sh,guest/*} | digest)
	cached "${1##*/}/boot-$key" fill_boot "$@"
}

# With no root to mount, a kernel that got all the way through its start-up panics, saying so.
fill_kvm_probe()
{
	timeout --foreground -k 2 10 "${qemu_x86[@]}" -accel kvm -cpu host -smp 2 -m 512 \
		-serial file:console -kernel "$1/image" -append 'console=ttyS0 quiet panic=-1' \
		</dev/null >log 2>&1 || true
}

# kvm_works BOOT_FILES. Under some nested hypervisors /dev/kvm opens, and then guests hang.
kvm_works()
{
	local probe

	[[ -w /dev/kvm && ${MEMTUG_VM_KVM-1} != 0 ]] || return
	probe=$(cached "kvm-$({ uname -a && "${qemu_x86[0]}" --version; } | digest)" fill_kvm_probe "$1")
	grep -qs 'Unable to mount root' "$probe/console"
}
