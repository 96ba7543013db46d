# `make demo` installs what is missing, builds, and has nginx serve TLS with a key in a cluster.

.PHONY: demo
demo: deps
	@$(MAKE) --no-print-directory $(JOBS) all
	@PYTHON=$(PYTHON) scripts/demo $(BUILD)
