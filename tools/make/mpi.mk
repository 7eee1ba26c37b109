# SPDX-License-Identifier: BSD-2-Clause
# The plug-ins for MPI. Each is built if its MPI's headers are installed, and MPI=0 leaves all out.
# OMPI_PACKAGE and MPICH_PACKAGE name the MPIs to pkg-config.

OMPI_PACKAGE ?= ompi-c
MPICH_PACKAGE ?= mpich
MPI ?= 1

mpi_config = $(if $(filter 1,$(MPI)),$(shell $(PKG_CONFIG) $1 2>/dev/null))
mpi_cflags_openmpi := $(patsubst -I%,-isystem %,$(call mpi_config,--cflags $(OMPI_PACKAGE)))
mpi_cflags_mpich := $(patsubst -I%,-isystem %,$(call mpi_config,--cflags $(MPICH_PACKAGE)))
mpi_libs_openmpi := $(call mpi_config,--libs $(OMPI_PACKAGE))
mpi_libs_mpich := $(call mpi_config,--libs $(MPICH_PACKAGE))
mpi_abis := $(foreach abi,openmpi mpich,$(if $(mpi_libs_$(abi)),$(abi)))

mpi_dir := $(BUILD)/lib/memtug
mpi_sources := $(wildcard lib/mpi/*.c)
pmpi_sources := $(wildcard lib/mpi/pmpi/*.c)
ompi_sources := $(wildcard lib/mpi/ompi/*.c)
# Stateless files of the library that they compile in. tools/lint/includes.awk lists their headers.
mpi_leaves := $(call objects,lib/util/spin.c)

# Given an MPI's binary interface and some sources: their objects.
mpi_objects = $(patsubst %.c,$(BUILD)/obj-$1/%.o,$2)

define mpi_abi_rules
$(BUILD)/obj-$1/flags: FORCE
	$$(call remember,$$(mpi_cflags_$1) $$(if $$(filter openmpi,$1),$$(ompi_ids)))

$(BUILD)/obj-$1/%.o: private own_cflags := $(library_cflags)
$(BUILD)/obj-$1/%.o: private mpi_abi := $1
$(BUILD)/obj-$1/%.o: %.c $(BUILD)/obj/flags $(BUILD)/obj-$1/flags
	$$(call step,CC)
	$$(Q)$$(compile)
endef

$(foreach abi,$(mpi_abis),$(eval $(call mpi_abi_rules,$(abi))))
# Lint reads the sources as for the first MPI.
mpi_abi := $(firstword $(mpi_abis))
$(foreach f,$(mpi_sources) $(pmpi_sources),$(eval cppflags_$f = $$(mpi_cflags_$$(mpi_abi))))

# The components need Open MPI's internal headers, which not every distribution installs.
ompi_include := $(call mpi_config,--variable=includedir $(OMPI_PACKAGE))
ompi_libdir := $(call mpi_config,--variable=libdir $(OMPI_PACKAGE))
ompi_internal_cflags := $(mpi_cflags_openmpi) -isystem $(ompi_include)/openmpi \
	$(patsubst -I%,-isystem %,$(call mpi_config,--cflags pmix))
OMPI_COMPONENTS ?= $(if $(mpi_libs_openmpi),$(shell $(CC) $(ompi_internal_cflags) $(CPPFLAGS) -E -xc \
	/dev/null -include ompi_config.h -include ompi/mca/pml/pml.h >/dev/null 2>&1 && echo 1))

ifeq ($(OMPI_COMPONENTS),1)
ompi_ids := -DLIBMPI_ID=\"$(shell tools/make/library-id $(ompi_libdir)/libmpi.so)\" \
	-DLIBOPAL_ID=\"$(shell tools/make/library-id $(ompi_libdir)/libopen-pal.so)\"
ompi_object := $(mpi_dir)/openmpi/libmemtug-ompi.so
# Open MPI's free lists swap 16 bytes at once, by an instruction or through libatomic.
ompi_cx16 := $(call accepted,-mcx16)
ompi_atomic := $(if $(filter /%,$(shell $(CC) -print-file-name=libatomic.so)),-latomic)
ompi_links := $(patsubst lib/mpi/ompi/%_component.c,$(mpi_dir)/openmpi/mca_%_memtug.so,\
	$(filter %_component.c,$(ompi_sources)))
$(foreach f,$(ompi_sources),$(eval cppflags_$f = $$(ompi_internal_cflags) $$(ompi_cx16)))
cppflags_lib/mpi/ompi/build.c = $(ompi_ids)

ompi_link = $(CC) $(sanitize) -pthread $(CFLAGS) $(LDFLAGS) -shared -o $@ $1 -Wl,--no-as-needed \
	-L$(BUILD)/lib -lmemtug $(mpi_libs_openmpi) -Wl,-rpath,'$$ORIGIN/../..',-z,relro,-z,nodelete \
	-Wl,--as-needed $(ompi_atomic)

# Another build of Open MPI must be able to load it, and be refused in silence. So once a first link
# has shown that no symbol is missing, Open MPI's are made weak, and of its libraries only libmpi is
# named. It is never unloaded, since the pml goes on after Open MPI has closed its component.
$(ompi_object): $(call mpi_objects,openmpi,$(mpi_sources) $(ompi_sources)) $(mpi_leaves) $(shared_lib)
	$(call step,LD)
	$(Q)$(CC) -r -nostdlib -o $(BUILD)/obj-openmpi/components.o $(filter %.o,$^)
	$(Q)$(call ompi_link,$(BUILD)/obj-openmpi/components.o) -Wl,-z,defs \
		$(wildcard $(ompi_libdir)/libopen-pal.so $(ompi_libdir)/libopen-rte.so) \
		$(call mpi_config,--libs pmix)
	$(Q)$(OBJCOPY) -w $(foreach p,ompi opal orte mca MPI PMPI PMIx pmix,-W '$p_*') \
		$(BUILD)/obj-openmpi/components.o
	$(Q)$(call ompi_link,$(BUILD)/obj-openmpi/components.o)

$(ompi_links): $(ompi_object)
	$(Q)ln -sf $(<F) $@
endif

# The profiling layer has a file for each name of an MPI's library that lib/mpi/pmpi/preload knows.
# It must use the library that the program has loaded, so it is linked with an empty one of that name.
pmpi_sonames_openmpi := libmpi.so.40
pmpi_sonames_mpich := libmpich.so.12 libmpi.so.12
pmpi_shared_sources := $(filter lib/mpi/coll_% lib/mpi/summary.c,$(mpi_sources)) $(pmpi_sources)
pmpi_sources_openmpi := $(if $(ompi_object),lib/mpi/ompi/build.c)
cppflags_lib/mpi/pmpi/layer.c += $(if $(ompi_object),-DHAVE_OMPI_COMPONENTS)

define pmpi_rules
$(mpi_dir)/pmpi-$2: $(call mpi_objects,$1,$(pmpi_shared_sources) $(pmpi_sources_$1)) $(shared_lib)
	$$(call step,LD)
	$$(Q)$$(CC) -shared -nostdlib -Wl,-soname,$2 -o $(BUILD)/obj-$1/$2 -xc /dev/null
	$$(Q)$$(call link_memtug,../..) -Wl,--no-as-needed $(BUILD)/obj-$1/$2 -shared \
		-Wl,-rpath,'$$$$ORIGIN/..',-z,relro,-z,nodelete
pmpi_libs += $(mpi_dir)/pmpi-$2
endef

# The preloaded object reads these machines' relocations. Every process loads it, so it has no sanitizer.
ifneq ($(and $(mpi_abis),$(filter x86_64-% aarch64-%,$(shell $(CC) -dumpmachine))),)
$(foreach abi,$(mpi_abis),$(foreach name,$(pmpi_sonames_$(abi)),$(eval $(call pmpi_rules,$(abi),$(name)))))
pmpi_libs += $(mpi_dir)/libmemtug-preload.so
endif

preload_objects := $(call objects,$(wildcard lib/mpi/pmpi/preload/*.c))
$(preload_objects): private own_cflags := $(library_cflags)
$(preload_objects) $(mpi_dir)/libmemtug-preload.so: private sanitize :=
$(mpi_dir)/libmemtug-preload.so: $(preload_objects)
	$(call step,LD)
	$(Q)$(link) -shared -ldl -Wl,-z,defs,-z,relro

mpi_plugins := $(pmpi_libs) $(ompi_object) $(ompi_links)

.PHONY: mpi install-mpi
all: mpi
mpi: $(mpi_plugins)
install: install-mpi

install-mpi: $(mpi_plugins)
	$(if $(pmpi_libs),install -D -m 644 -t '$(DESTDIR)$(LIBDIR)/memtug' $(pmpi_libs))
	$(if $(ompi_object),install -D -m 644 -t '$(DESTDIR)$(LIBDIR)/memtug/openmpi' $(ompi_object))
	$(if $(ompi_links),cp -P $(ompi_links) '$(DESTDIR)$(LIBDIR)/memtug/openmpi')
