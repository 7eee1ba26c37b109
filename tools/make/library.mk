# SPDX-License-Identifier: BSD-2-Clause
# libmemtug, shared and static, and a pkg-config file for use from the build tree.

version_part = $(shell sed -n 's/^.define MEMTUG_VERSION_$1 //p' lib/include/memtug/base.h)
version := $(call version_part,MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)
soname := libmemtug.so.1

# The provider, the plug-ins for MPI, the Python module and libxpmem are shared objects of their own.
lib_objects := $(call objects,$(filter-out $(needs_fabric) lib/provider/% lib/mpi/% lib/python/% lib/xpmem/%,$(wildcard lib/*/*.c lib/*/*/*.c)))
shared_lib := $(BUILD)/lib/libmemtug.so
static_lib := $(BUILD)/lib/libmemtug.a

# Links a program that lies $1 below the build tree, or below an installed copy of it.
link_memtug = $(link) -L$(BUILD)/lib -lmemtug -Wl,-rpath,'$$ORIGIN/$1/lib' $(uring_libs) -lm

# Prints the pkg-config file, given the prefix, library folder, include folder and extra flags.
pkg_config = sed -e '/^\#/d' -e 's|@PREFIX@|$1|; s|@LIBDIR@|$2|; s|@INCLUDEDIR@|$3|' \
	-e 's|@CFLAGS@|$(strip $4)|; s|@LIBS@|$5|; s|@VERSION@|$(version)|; s|@PRIVATE@|$(uring_libs)|' \
	-e 's| *$$||' lib/memtug.pc.in

all: $(shared_lib) $(static_lib) $(BUILD)/lib/pkgconfig/memtug.pc

$(lib_objects): private own_cflags := $(library_cflags) -fno-semantic-interposition

# The list is a prerequisite so that deleting a source relinks the library.
$(BUILD)/obj/lib/list: FORCE
	$(call remember,$(lib_objects))

# It is never unloaded, since libfabric and PMIx are left with pointers into it.
$(BUILD)/lib/libmemtug.so.$(version): $(lib_objects) $(BUILD)/obj/lib/list lib/memtug.map
	$(call step,LD)
	$(Q)$(link) -shared -Wl,-soname,$(soname),--version-script=lib/memtug.map \
		-Wl,-z,defs,-z,relro,-z,nodelete,-Bsymbolic-functions $(uring_libs)

$(shared_lib): $(BUILD)/lib/libmemtug.so.$(version)
	$(Q)ln -sf $(<F) $(@D)/$(soname) && ln -sf $(soname) $@

# One object, with its hidden symbols made local: internal names have no prefix and would clash.
$(static_lib): $(lib_objects) $(BUILD)/obj/lib/list
	$(call step,AR)
	$(Q)$(CC) -r -nostdlib -o $(BUILD)/obj/memtug.o $(lib_objects)
	$(Q)$(OBJCOPY) --localize-hidden $(BUILD)/obj/memtug.o
	$(Q)rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/memtug.o

rpath_flag := -Wl,-rpath,$${libdir}

$(BUILD)/lib/pkgconfig/memtug.pc: lib/memtug.pc.in lib/include/memtug/base.h $(BUILD)/obj/flags
	$(call step,GEN)
	$(Q)$(call pkg_config,$(CURDIR),$(abspath $(BUILD))/lib,$${prefix}/lib/include,\
		-I$${prefix}/uapi,$(rpath_flag)) >$@

.PHONY: check-layers
check-layers: $(lib_objects)
	$(Q)nm -A -P -g $^ | awk -f tools/lint/layers.awk -f tools/lint/symbols.awk
