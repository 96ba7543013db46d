# libnephele and the nephele command.

SONAME := libnephele.so.1
LIBRARY := $(BUILD)/lib/libnephele.so

all: $(LIBRARY) $(BUILD)/bin/nephele

$(BUILD)/lib/$(SONAME): $(call objects,$(call sources,client)) $(ARCHIVE) client/libnephele.map
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK_SHARED) -Wl,-soname,$(SONAME) -o $@ $(INPUTS)

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

$(BUILD)/bin/nephele: $(call objects,$(wildcard cli/*.c)) $(ARCHIVE)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK) -o $@ $(INPUTS)
