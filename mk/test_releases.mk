# Earlier releases, built from the history, for tests/e2e/test_releases.py to run beside this one.

# Each is its name and its commit. A source archive or a shallow clone has none of them.
RELEASE_COMMITS := 0.1.0=64828cf
commit_of = $(patsubst $(1)=%,%,$(filter $(1)=%,$(RELEASE_COMMITS)))
EARLIER_RELEASES := $(foreach pair,$(RELEASE_COMMITS),$(shell \
    git cat-file -e $(lastword $(subst =, ,$(pair))) 2>/dev/null && echo $(firstword $(subst =, ,$(pair)))))

e2e-programs: $(EARLIER_RELEASES:%=$(BUILD)/releases/%/built)

# None of the caller's settings is meant for it.
$(BUILD)/releases/%/built: | check-packages
	@echo "Building release $*"
	@mkdir -p $(@D)
	@git archive $(call commit_of,$*) | tar -x -C $(@D)
	@env -i PATH="$$PATH" make -s -C $(@D) CFLAGS=-O0 >/dev/null
	@touch $@
