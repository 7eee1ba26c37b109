# SPDX-License-Identifier: BSD-2-Clause
# The kernel module. Kbuild writes beside its sources, so each kernel gets a tree of links to them.

KDIR ?= /lib/modules/$(shell uname -r)/build
KO = $(BUILD)/memtug.ko

module_tree := $(BUILD)/kmod/$(firstword $(shell echo '$(realpath $(KDIR))' | cksum))
# A kernel with type data (BTF) wants it of modules too, which takes pahole. Without it, the
# module has none, and Kbuild need not warn of pahole's version.
btf = $(if $(shell command -v $(or $(PAHOLE),pahole)),,CONFIG_DEBUG_INFO_BTF_MODULES= \
	'PAHOLE_VERSION=$$(CONFIG_PAHOLE_VERSION)')

.PHONY: module module-locked

# The lock lets several guests start at once.
module:
	@test -e '$(KDIR)/Makefile' || { echo "No kernel headers in $(KDIR): install the" \
		"headers of your kernel, or name their folder with KDIR=" >&2; exit 1; }
	@mkdir -p $(module_tree)
	$(Q)flock $(module_tree) $(MAKE) module-locked

module-locked:
	$(Q)find $(module_tree) -xtype l -delete
	$(Q)cp -rsf $(CURDIR)/kmod $(CURDIR)/uapi $(module_tree)
	$(Q)$(MAKE) -C $(KDIR) M=$(abspath $(module_tree))/kmod modules MEMTUG_VERSION=$(version) $(btf)
	$(Q)cp $(module_tree)/kmod/memtug.ko $(KO)
	$(if $(CONFIG_MEMTUG_DMA_MOCK),$(Q)cp $(module_tree)/kmod/tests/memtug_dma_mock.ko $(dir $(KO)))
	@$(if $(silent),:,echo "The module is $(KO)")
