# SPDX-License-Identifier: BSD-2-Clause
# The command-line tool, the examples, and the helper programs of the demo and the benchmark.

needs_uring := $(if $(uring_libs),,tools/examples/uring.c)

# The library's parser of sizes keeps no state, so the tool compiles it in.
units_sources := lib/config/units.c lib/config/text.c
tool_sources := $(wildcard tools/memtug/*.c tools/memtug/*/*.c) $(units_sources)
demo_sources := $(wildcard tools/demo/*.c)
example_sources := $(filter-out $(needs_uring),$(wildcard tools/examples/*.c))

tool := $(if $(tool_sources),$(BUILD)/bin/memtug)
demo := $(if $(demo_sources),$(BUILD)/libexec/memtug-demo)
examples := $(example_sources:tools/examples/%.c=$(BUILD)/examples/%)
yardsticks := $(patsubst tools/bench/%.c,$(BUILD)/libexec/%,$(wildcard tools/bench/*.c))
library_yardsticks := $(filter %/scale %/kills %/publish,$(yardsticks))
uapi_examples := $(filter %/ioctl %/uring,$(examples))
programs := $(tool) $(demo) $(examples) $(yardsticks)

all: $(programs)

$(BUILD)/bin/memtug: $(call objects,$(tool_sources))
$(examples): $(BUILD)/examples/%: $(BUILD)/obj/tools/examples/%.o
$(yardsticks): $(BUILD)/libexec/%: $(BUILD)/obj/tools/bench/%.o

$(tool) $(filter-out $(uapi_examples),$(examples)) $(library_yardsticks): $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_memtug,..) $(own_libs)

# The demo is copied to where an unprivileged user can run it, so it carries the library.
$(BUILD)/libexec/memtug-demo: $(call objects,$(demo_sources)) $(static_lib)
	$(call step,LD)
	$(Q)$(link) $(static_lib) $(uring_libs)

$(uapi_examples) $(filter-out $(library_yardsticks),$(yardsticks)):
	$(call step,LD)
	$(Q)$(link) $(uring_libs) -lm
