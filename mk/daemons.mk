# nephele-node and nephele-combiner.

DAEMONS := $(BUILD)/bin/nephele-node $(BUILD)/bin/nephele-combiner

all: $(DAEMONS)

$(DAEMONS): $(BUILD)/bin/nephele-%: $(BUILD)/obj/%/main.o $(ARCHIVE)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK) -o $@ $(INPUTS)
