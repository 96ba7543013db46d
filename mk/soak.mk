# `make soak` runs a cluster under load and faults for SOAK_SECONDS; `make test` does for a few.

SOAK_SECONDS ?= 1200
SOAK_SEED ?= 1
SUITES += test-soak

.PHONY: soak test-soak
test-soak: SOAK_SECONDS = 10
soak test-soak: all
	NEPHELE_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/e2e/soak.py $(SOAK_SECONDS) $(SOAK_SEED)
