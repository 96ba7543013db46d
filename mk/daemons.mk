# nephele-node and nephele-combiner.

DAEMONS := $(BUILD)/bin/nephele-node $(BUILD)/bin/nephele-combiner

all: $(DAEMONS)

$(DAEMONS): $(BUILD)/bin/nephele-%: $(BUILD)/obj/%/main.o $(ARCHIVE)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK) -o $@ $(INPUTS)

LYING_NODE := $(BUILD)/tests/programs/lying_node

e2e-programs: $(LYING_NODE)

$(LYING_NODE): $(call objects,tests/programs/lying_node.c node/main.c oe_enclave/host/absent.c) \
    $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) $(call wraps,tests/programs/lying_node.c) -o $@ $(INPUTS) $(ARCHIVE) $(LIBS)
