# The suites that play the tour of tests/tour/: the fuzzers, the allocation sweep and the
# constant-time check. docs/testing.md describes them.

# The linker's flags for the functions that these sources declare with WRAPS.
wraps = $(addprefix -Xlinker --wrap=,$(shell sed -n 's/^WRAPS(\(.*\));$$/\1/p' $(1)))
TOUR := $(addprefix tests/tour/,bridge.c changes.c liars.c steps.c tour.c)

# `make test-fuzz` replays the corpora. `make fuzz` searches, and adds to them.

FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 300
FUZZ_SHARED := $(TOUR) $(addprefix tests/fuzz/,fuzz.c edit.c frames.c tape.c)
FUZZ_INPUTS = $(call objects,$(FUZZ_SHARED) $(call sources,pkcs11 pkcs11/manage gateway)) \
    $(TEST_SUPPORT) $(ARCHIVE)
SUITES += test-fuzz

.PHONY: test-fuzz replays fuzz fuzzers
sanitized-programs: $(FUZZ_TARGETS:%=$(BUILD)/tests/replay-%) $(BUILD)/tests/allocations

test-fuzz: sanitized
	+@$(SANITIZED) replays

replays: $(FUZZ_TARGETS:%=replay-%)

replay-%: $(BUILD)/tests/replay-%
	@$< tests/fuzz/corpus/$*.txt

$(BUILD)/tests/replay-%: $(call objects,tests/fuzz/fuzz_%.c tests/fuzz/replay.c) $(FUZZ_INPUTS)
	@mkdir -p $(@D)
	@$(LINK) $(call wraps,$(FUZZ_SHARED)) -o $@ $(INPUTS) -lcmocka

# Tracing comparisons would add a quarter to a run's time, to guess values that no script holds.
FUZZ_COVERAGE := -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth
FUZZ_CC ?= clang
fuzz:
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='-O2 -g' \
	    SANITIZE='$(SANITIZERS) $(FUZZ_COVERAGE)' fuzzers
	$(PYTHON) -B tests/fuzz/search.py $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz-%)

$(BUILD)/tests/fuzz-%: $(call objects,tests/fuzz/fuzz_%.c) $(FUZZ_INPUTS)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $(call wraps,$(FUZZ_SHARED)) -o $@ $(INPUTS) -lcmocka

TOUR_TESTS := $(addprefix $(BUILD)/tests/unit/,test_client_runs test_tour)
$(TOUR_TESTS): $(call objects,$(TOUR))
$(TOUR_TESTS): private LDFLAGS += $(call wraps,$(TOUR))

BRIDGED_TESTS := $(BUILD)/tests/unit/test_admin_links $(BUILD)/tests/unit/test_admin_await
$(BRIDGED_TESTS): $(call objects,tests/tour/bridge.c)
$(BRIDGED_TESTS): private LDFLAGS += $(call wraps,tests/tour/bridge.c)
$(BUILD)/tests/unit/test_many_keys: private LDFLAGS += $(call wraps,tests/unit/test_many_keys.c)

TOUR_PROGRAMS := $(BUILD)/tests/allocations $(BUILD)/tests/constant_time

$(TOUR_PROGRAMS): $(BUILD)/tests/%: $(call objects,tests/tour/%.c $(TOUR)) $(TEST_SUPPORT) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) $(call wraps,$(TOUR) tests/tour/$*.c) -o $@ $(INPUTS)

# `make test-allocations`; with ALLOCATION_DEPTH=0 it leaves out none, and takes hours.

ALLOCATION_DEPTH ?= 4
SUITES += test-allocations

.PHONY: test-allocations allocations
test-allocations: sanitized
	+@$(SANITIZED) allocations

allocations: $(BUILD)/tests/allocations
	$< $(ALLOCATION_DEPTH)

# `make test-ct` checks the very objects that `make` builds, and then clang's with the same flags.
# `make test` checks only the first. Valgrind 3.19 cannot read clang's DWARF 5.

CT_CC ?= clang
SUITES += ct-here

WITH_CLANG = $(MAKE) --no-print-directory $(JOBS) BUILD=$(BUILD)/clang CC='$(CT_CC)' \
    CFLAGS='$(CFLAGS) -gdwarf-4'

.PHONY: test-ct ct-here ct-clang-program
test-ct: ct-here ct-clang-program
	+@$(WITH_CLANG) ct-here

test-programs: $(BUILD)/tests/constant_time
ct-clang-program:
	+@$(WITH_CLANG) $(BUILD)/clang/tests/constant_time

ct-here: $(BUILD)/tests/constant_time
	valgrind --quiet --suppressions=tests/tour/constant_time.supp --num-callers=30 --error-limit=no \
	    --log-file=$<.log $< || { cat $<.log; false; }
