# SPDX-License-Identifier: BSD-2-Clause
# libxpmem. It and its header and pkg-config file lie where no search looks unless it is told to.

xpmem_objects := $(call objects,$(wildcard lib/xpmem/*.c))
xpmem_dir := $(BUILD)/lib/memtug
xpmem_lib := $(xpmem_dir)/libxpmem.so

# Prints the pkg-config file, given the library's folder and the header's.
xpmem_pkg_config = sed '/^\#/d; s|@LIBDIR@|$1|; s|@INCLUDEDIR@|$2|' lib/xpmem/cray-xpmem.pc.in

all: $(xpmem_lib) $(xpmem_dir)/pkgconfig/cray-xpmem.pc

$(xpmem_objects): private own_cflags := -fPIC

# It is never unloaded, since permits and attachments outlast the plug-in that made them.
$(xpmem_lib).0: $(xpmem_objects) lib/xpmem/xpmem.map $(shared_lib)
	$(call step,LD)
	$(Q)$(link) -shared -Wl,-soname,$(@F),--version-script=lib/xpmem/xpmem.map \
		-Wl,-z,defs,-z,relro,-z,nodelete,-rpath,'$$ORIGIN/..' -L$(BUILD)/lib -lmemtug

$(xpmem_lib): $(xpmem_lib).0
	$(Q)ln -sf $(<F) $@

$(xpmem_dir)/pkgconfig/cray-xpmem.pc: lib/xpmem/cray-xpmem.pc.in
	$(call step,GEN)
	$(Q)$(call xpmem_pkg_config,$(abspath $(xpmem_dir)),$(CURDIR)/lib/xpmem) >$@

.PHONY: install-xpmem
install: install-xpmem

install-xpmem: $(xpmem_lib)
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/memtug/xpmem' lib/xpmem/xpmem.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)/memtug' $(xpmem_lib).0
	cp -P $(xpmem_lib) '$(DESTDIR)$(LIBDIR)/memtug'
	$(call xpmem_pkg_config,$(call escaped,$(LIBDIR))/memtug,$(call escaped,$(INCLUDEDIR))/memtug/xpmem) | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/memtug/pkgconfig/cray-xpmem.pc'
