# SPDX-License-Identifier: BSD-2-Clause
# The man pages, which need only awk, and the generated table in the manual.

MANDIR ?= $(PREFIX)/share/man
man_dir := $(BUILD)/man

.PHONY: man install-man update-settings
man: $(man_dir)/.complete
install: install-man

$(man_dir)/.complete: $(wildcard tools/man/* lib/include/*.h lib/include/memtug/*.h \
		Documentation/*.md) uapi/linux/memtug.h lib/xpmem/xpmem.h
	$(call step,MAN)
	$(Q)rm -rf $(@D) && tools/man/generate $(@D) $(version) && touch $@

# Part of "all", so that "sudo make install" leaves nothing of root's in the build tree.
all: man

install-man: man
	for section in man1 man3 man4 man5; do \
		install -D -m 644 -t '$(DESTDIR)$(MANDIR)'/$$section $(man_dir)/$$section/* || exit; \
	done

update-settings: $(tool)
	tools/man/settings $(tool) <Documentation/settings.md >$(BUILD)/settings.md
	cp $(BUILD)/settings.md Documentation/settings.md
