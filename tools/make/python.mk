# SPDX-License-Identifier: BSD-2-Clause
# The Python package for the quick tests, in $(BUILD)/python/site, with this build's library and flags.
# Users install it with pip, which runs lib/python/setup.py and so comes back to library.mk.

PYTHON ?= /usr/bin/python3

.PHONY: python
python: $(static_lib) $(BUILD)/lib/pkgconfig/memtug.pc
	$(Q)cd lib/python && MEMTUG_BUILD='$(abspath $(BUILD))' LIBMEMTUG_DIR='$(abspath $(BUILD))/lib' \
		CC='$(CC)' CFLAGS='$(CFLAGS) $(sanitize) $(PYTHON_CFLAGS)' $(PYTHON) -W ignore setup.py --quiet \
		build --build-lib '$(abspath $(BUILD))/python/site'
