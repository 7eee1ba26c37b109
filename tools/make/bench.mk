# SPDX-License-Identifier: BSD-2-Clause
# The programs that run the tests of memtug bench on memtug and a peer. "make" leaves them out:
# "make bench-peers" builds $(BUILD)/libexec/bench-NAME, which uses the system's library. With
# CONDA=PREFIX, PEERS can also name conda/bench-NAME. Each MPI also has a halo-NAME.

peer_names := mpi ucx fabric
package_mpi := ompi-c
package_mpich := mpich
package_ucx := ucx
package_fabric := libfabric

method_sources := tools/bench/peers/main.c tools/bench/peers/turns.c tools/memtug/cli.c \
	tools/memtug/endpoint.c $(units_sources) $(wildcard tools/memtug/bench/*.c)
method_objects := $(call objects,$(method_sources))

# $(call peer_flags,NAME,OPTION[,PREFIX])
peer_flags = $(patsubst -I%,-isystem %,$(shell \
	$(if $3,PKG_CONFIG_PATH=$3/lib/pkgconfig) $(PKG_CONFIG) $2 $(package_$1)))

$(foreach name,$(peer_names),$(eval \
	cppflags_tools/bench/peers/$(name).c = $$(call peer_flags,$(name),--cflags)))

peer_inputs := $(method_objects) $(wildcard tools/memtug/*.h tools/memtug/bench/*.h)

# $(call link_peer,PATH TO THE BUILD FOLDER[,PREFIX])
link_peer = $(call link_memtug,$1) -std=gnu11 -D_GNU_SOURCE -Ilib/include -Ilib -Itools/memtug \
	$(CPPFLAGS) $(warnings) $< $(call peer_flags,$*,--cflags --libs,$2)

$(BUILD)/libexec/bench-%: tools/bench/peers/%.c $(peer_inputs) | $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_peer,..)

$(BUILD)/libexec/bench-mpich: $(BUILD)/libexec/bench-%: tools/bench/peers/mpi.c $(peer_inputs) \
		| $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_peer,..)

cppflags_tools/bench/peers/halo.c = $(call peer_flags,mpi,--cflags)

$(BUILD)/libexec/halo-%: tools/bench/peers/halo.c $(call objects,tools/bench/peers/turns.c)
	$(call step,LD)
	$(Q)$(link) -std=gnu11 $(CPPFLAGS) $(warnings) $< $(call peer_flags,$*,--cflags --libs)

# With no headers of its own, conda's libfabric runs a program built with the system's.
$(BUILD)/libexec/conda/bench-%: tools/bench/peers/%.c $(peer_inputs) $(BUILD)/obj/conda-prefix \
		| $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_peer,../..,$(CONDA)) -Wl,-rpath,$(CONDA)/lib

$(BUILD)/obj/conda-prefix: FORCE
	$(call remember,$(CONDA))

.PHONY: bench-peers
bench-peers: $(addprefix $(BUILD)/libexec/,$(or $(PEERS),$(peer_names:%=bench-%) halo-mpi))

# iceoryx has no pkg-config file, and Debian puts its headers in a folder named for its version.
iceoryx_headers := $(lastword $(wildcard /usr/include/iceoryx/v2*))
cppflags_tools/bench/peers/iceoryx.c := -Itools/bench $(iceoryx_headers:%=-isystem %)

$(BUILD)/libexec/bench-iceoryx: $(call objects,tools/bench/publish.c tools/bench/peers/iceoryx.c) \
		| $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_memtug,..) -liceoryx_binding_c
