# SPDX-License-Identifier: BSD-2-Clause
# Installation below $(DESTDIR)$(PREFIX).

BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
TESTDIR ?= $(PREFIX)/libexec/memtug

.PHONY: install install-selftests

install: all
	install -D -t '$(DESTDIR)$(BINDIR)' $(tool)
	install -D -m 644 tools/memtug/completion.bash '$(DESTDIR)$(COMPLETIONDIR)/memtug'
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' lib/include/memtug.h
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/memtug' lib/include/memtug/*.h
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/linux' uapi/linux/*.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(shared_lib).$(version) $(static_lib)
	cp -P $(shared_lib) $(BUILD)/lib/$(soname) '$(DESTDIR)$(LIBDIR)'
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig'
	$(call pkg_config,$(PREFIX),$(LIBDIR),$(INCLUDEDIR)) | \
		install -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/memtug.pc'

# The tests find the library and programs by relative paths, so the folder can be copied to a node.
install-selftests: all selftests
	install -d '$(DESTDIR)$(TESTDIR)'
	cp -RP --remove-destination $(addprefix $(BUILD)/,selftests bin lib libexec examples) \
		'$(DESTDIR)$(TESTDIR)'
	rm -r $(foreach f,libmemtug.a pkgconfig memtug/pkgconfig,'$(DESTDIR)$(TESTDIR)/lib/$f')
	chmod -R a+rX '$(DESTDIR)$(TESTDIR)'
