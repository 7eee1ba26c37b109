# SPDX-License-Identifier: BSD-2-Clause
# Installation below $(DESTDIR), and the packages.

BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/memtug
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
TESTDIR ?= $(PREFIX)/libexec/memtug
# DKMS, udev and systemd look in fixed places, whatever the prefix.
DKMSDIR ?= /usr/src/memtug-$(version)
UDEVDIR ?= /usr/lib/udev/rules.d
MODULESLOADDIR ?= /usr/lib/modules-load.d

.PHONY: install install-doc install-selftests install-dkms uninstall dist deb rpm

# These names end up in sed scripts, run paths and the files for pkg-config and CMake.
folder_is_bad = $(shell printf '%s\n' '$(subst ','\'',$1)' | grep -x '[^/].*\|.*[][|&\\"'\''$$;:#,].*')
ifneq ($(filter install% uninstall deb,$(MAKECMDGOALS)),)
$(foreach name,PREFIX BINDIR LIBDIR INCLUDEDIR,$(if $(call folder_is_bad,$($(name))),\
	$(error $(name) must be an absolute path without quotes, commas or any of []|&\$$;:#, not $($(name)))))
endif

space := $(subst ,, )
# pkg-config splits at a space unless it is escaped.
escaped = $(subst $(space),\\ ,$1)
# $(call relative,FROM,TO)
relative = $(shell realpath -ms --relative-to='$1' '$2')

# The tool finds the library by a relative path, so another layout than the build's needs a relink.
tool_to_library := $(call relative,$(BINDIR),$(LIBDIR))
ifeq ($(tool_to_library),../lib)
installed_tool := $(tool)
else
installed_tool := $(BUILD)/obj/installed-memtug

$(installed_tool): $(call objects,$(tool_sources)) $(shared_lib) FORCE
	$(call step,LD)
	$(Q)$(link) -L$(BUILD)/lib -lmemtug -Xlinker -rpath='$$ORIGIN/$(tool_to_library)' \
		$(uring_libs) -lm $(tool_libs)
endif

# A program finds the library by a run path, unless that lies where the dynamic linker always looks.
installed_rpath := $(if $(filter /lib /lib64 /lib/%-gnu /usr/lib /usr/lib64 /usr/lib/%-gnu,\
	$(firstword $(LIBDIR:%/=%))),,$(rpath_flag))

cmake_dir := $(LIBDIR)/cmake/memtug
# Prints a file for CMake, given its template.
cmake_file = sed -e 's|@VERSION@|$(version)|; s|@PRIVATE@|$(uring_libs)|; s|@SONAME@|$(soname)|' \
	-e 's|@INCLUDEDIR@|$(call relative,$(cmake_dir),$(INCLUDEDIR))|' \
	-e "s|@POINTER@|$$(echo __SIZEOF_POINTER__ | $(CC) $(CFLAGS) -E -P -xc -)|" $1

install: all $(installed_tool)
	install -D $(installed_tool) '$(DESTDIR)$(BINDIR)/memtug'
	install -D -m 644 tools/memtug/completion.bash '$(DESTDIR)$(COMPLETIONDIR)/memtug'
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' lib/include/memtug.h
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/memtug' lib/include/memtug/*.h
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/linux' uapi/linux/*.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(shared_lib).$(version) $(static_lib)
	cp -P $(shared_lib) $(BUILD)/lib/$(soname) '$(DESTDIR)$(LIBDIR)'
	$(call pkg_config,$(call escaped,$(PREFIX)),$(call escaped,$(LIBDIR)),$(call escaped,$(INCLUDEDIR)),,$(installed_rpath)) | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/memtug.pc'
	$(call cmake_file,lib/memtug-config.cmake.in) | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(cmake_dir)/memtug-config.cmake'
	$(call cmake_file,lib/memtug-config-version.cmake.in) | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(cmake_dir)/memtug-config-version.cmake'

install: install-doc

install-doc:
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)' README.md CHANGELOG.md
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)/Documentation' Documentation/*.md
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)/Documentation/charts' Documentation/charts/*
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)/examples' $(wildcard tools/examples/*.*)

# Staging an installation gives the list of files, so no second list can fall behind.
uninstall: all
	@stage=$$(mktemp -d) && trap 'rm -r "$$stage"' EXIT && \
	$(MAKE) -s install DESTDIR="$$stage" && cd "$$stage" && \
	find . -depth \( ! -type d -o -path '*/memtug' -o -path '*/memtug/*' \) -printf '%y %P\n' | \
	while read -r type name; do \
		name='$(DESTDIR)'/$$name; \
		if [ "$$type" != d ]; then rm -f "$$name" || exit; \
		elif [ -d "$$name" ]; then rmdir --ignore-fail-on-non-empty "$$name" || exit; fi; \
	done

# The tests find the library and programs by relative paths, so the folder can be copied to a node.
install-selftests: all selftests
	install -d '$(DESTDIR)$(TESTDIR)'
	cp -RP --remove-destination $(addprefix $(BUILD)/,selftests bin lib libexec examples) \
		'$(DESTDIR)$(TESTDIR)'
	rm -r $(foreach f,libmemtug.a pkgconfig memtug/pkgconfig,'$(DESTDIR)$(TESTDIR)/lib/$f')
	chmod -R a+rX '$(DESTDIR)$(TESTDIR)'

install-dkms:
	install -D -m 644 -t '$(DESTDIR)$(DKMSDIR)/kmod' kmod/Kbuild \
		$(filter-out %.mod.c kmod/probes.h,$(wildcard kmod/*.[ch]))
	install -t '$(DESTDIR)$(DKMSDIR)/kmod' kmod/probe.sh
	install -D -m 644 -t '$(DESTDIR)$(DKMSDIR)/uapi/linux' uapi/linux/*.h
	sed 's/@VERSION@/$(version)/' tools/package/dkms.conf | \
		install -m 644 /dev/stdin '$(DESTDIR)$(DKMSDIR)/dkms.conf'
	install -D -m 644 -t '$(DESTDIR)$(UDEVDIR)' tools/package/60-memtug.rules
	install -D -m 644 tools/package/modules-load.conf '$(DESTDIR)$(MODULESLOADDIR)/memtug.conf'

dist:
	@tools/package/build dist $(version) '$(BUILD)'

deb:
	@tools/package/build deb $(version) '$(BUILD)' \
		'$(if $(filter file,$(origin PREFIX)),/usr,$(PREFIX))' $(DEB_OPTIONS)

rpm:
	@tools/package/build rpm $(version) '$(BUILD)' $(RPM_OPTIONS)
