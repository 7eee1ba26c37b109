# SPDX-License-Identifier: BSD-2-Clause
# The libfabric provider, if libfabric's headers are installed. PROVIDER=0 leaves it out.

fabric_cflags := $(shell $(PKG_CONFIG) --cflags libfabric 2>/dev/null)
fabric_libs := $(shell $(PKG_CONFIG) --libs libfabric 2>/dev/null)
# Not every distribution installs the header that providers need.
PROVIDER ?= $(if $(fabric_libs),$(shell $(CC) $(fabric_cflags) $(CPPFLAGS) -E -xc /dev/null \
	-include rdma/providers/fi_log.h >/dev/null 2>&1 && echo 1))
provider := $(if $(filter 1,$(PROVIDER)),$(BUILD)/lib/libfabric/libmemtug-fi.so)

provider_sources := $(wildcard lib/provider/*.c)
provider_objects := $(call objects,$(provider_sources))
# Stateless files of the library that it compiles in. tools/lint/includes.awk lists their headers.
provider_leaves := $(call objects,lib/config/text.c lib/config/units.c lib/job/launcher.c lib/util/spin.c)
# And what reports to memtug exec.
provider_objects += $(call objects,lib/mpi/summary.c lib/mpi/forwarded.c)
$(foreach f,$(provider_sources),$(eval cppflags_$f := $(fabric_cflags)))

all: $(provider)

$(provider_objects): private own_cflags := $(library_cflags)

# libfabric unloads its providers at exit, when other threads may still be inside one.
$(BUILD)/lib/libfabric/libmemtug-fi.so: $(provider_objects) $(provider_leaves) $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_memtug,../..) $(fabric_libs) -shared -Wl,-rpath,'$$ORIGIN/..' \
		-Wl,-z,defs,-z,relro,-z,nodelete

$(foreach f,$(wildcard selftests/provider/*.c),\
	$(eval cppflags_$f := $(fabric_cflags) -Iselftests/lib))

.PHONY: install-provider
install: $(if $(provider),install-provider)

install-provider: $(provider)
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)/libfabric' $(provider)
