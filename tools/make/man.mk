# SPDX-License-Identifier: BSD-2-Clause
# The man pages, and the generated tables in the manual.

MANDIR ?= $(PREFIX)/share/man
# Debian has kernel-doc in linux-kbuild, and RPM distributions in kernel-devel.
KERNEL_DOC ?= $(firstword $(wildcard $(addsuffix /scripts/kernel-doc,$(LINUX_SOURCE) \
	/usr/lib/linux-kbuild-* /usr/src/kernels/* /lib/modules/*/build)) kernel-doc)
LOWDOWN ?= lowdown
# Without those tools a build goes on with no pages, unless they were asked for by name.
MAN ?= $(if $(filter man install-man,$(MAKECMDGOALS)),1)
man_dir := $(BUILD)/man

.PHONY: man install-man update-settings
man: $(man_dir)/.complete
install: install-man

$(man_dir)/.complete: $(wildcard tools/man/* lib/include/*.h lib/include/memtug/*.h \
		Documentation/*.md) uapi/linux/memtug.h lib/xpmem/xpmem.h
	$(call step,MAN)
	$(Q)rm -rf $(@D)
	$(Q)KERNEL_DOC='$(KERNEL_DOC)' LOWDOWN='$(LOWDOWN)' tools/man/generate $(@D) $(version) && \
		touch $@ $(if $(filter 1,$(MAN)),,|| test $$? = 77)

# Part of "all", so that "sudo make install" leaves nothing of root's in the build tree.
all: man

install-man: man
	test ! -e $(man_dir)/.complete || for section in man1 man3 man4 man5; do \
		install -D -m 644 -t '$(DESTDIR)$(MANDIR)'/$$section $(man_dir)/$$section/* || exit; \
	done

update-settings: $(tool)
	tools/man/settings $(tool) <Documentation/settings.md >$(BUILD)/settings.md
	cp $(BUILD)/settings.md Documentation/settings.md
