# The node core in an SGX enclave. All of this is optional: it is built when pkg-config finds the
# Open Enclave SDK. docs/sgx.md describes the settings.

ENCLAVE_KEY ?=
ENCLAVE_SECURITY_VERSION ?= 1
ENCLAVE_HEAP_MIB ?= 128
ENCLAVE_DEBUG ?= 0
ENCLAVE_CC ?= clang-14

SDK := $(shell pkg-config --variable=prefix oeenclave-clang 2>/dev/null)
SDK_SOURCES := $(filter-out %/absent.c,$(wildcard oe_enclave/*.c oe_enclave/*/*.c)) \
    tests/programs/enclave_host.c
SDK_USERS := $(addprefix $(BUILD)/bin/,nephele nephele-node nephele-combiner)
UNTIDIED += $(SDK_SOURCES)

# They are linked again, and the enclave is compiled again, when the SDK changes.
.PHONY: sdk-setting
$(SDK_USERS): $(BUILD)/obj/sdk
$(BUILD)/obj/sdk: sdk-setting
	@mkdir -p $(@D)
	@echo '$(SDK) $(LVI)' | cmp -s - $@ || echo '$(SDK) $(LVI)' >$@

.PHONY: enclave lint-enclave
lint: lint-enclave

ifeq ($(SDK),)

NO_SDK := pkg-config finds no Open Enclave SDK (see docs/sgx.md)

$(SDK_USERS): $(call objects,oe_enclave/host/absent.c)
$(SDK_USERS): private LIBS := $(ARCHIVE) $(LIBS)

.PHONY: skip-enclave
all: skip-enclave
skip-enclave:
	@echo "Skipped the enclave, the sgx and sgx-sim backends and the quote verifier: $(NO_SDK)"

enclave:
	@echo "$(NO_SDK)" >&2; false

lint-enclave:
	@$(if $(filter $(SDK_SOURCES),$(FILES)),echo "Skipped clang-tidy on oe_enclave/: $(NO_SDK)")

else

SDK_INCLUDE := $(shell pkg-config --variable=includedir oeenclave-clang)
ENCLAVE := $(BUILD)/enclave
EDGES := $(BUILD)/gen/oe_enclave/nephele

$(EDGES)_t.c $(EDGES)_u.c &: oe_enclave/nephele.edl
	@mkdir -p $(@D)
	@$(SDK)/bin/oeedger8r $< --trusted-dir $(@D) --untrusted-dir $(@D) \
	    --search-path $(SDK_INCLUDE) --search-path $(SDK_INCLUDE)/openenclave/edl/sgx >/dev/null

# The host's side.

VERIFIER_OBJECTS := $(call objects,oe_enclave/verifier.c oe_enclave/host/sdk.c)
LOADER_OBJECTS := $(call objects,oe_enclave/host/enclave.c $(EDGES)_u.c)
ENCLAVE_HOST := $(BUILD)/tests/programs/enclave_host
FETCH_COLLATERAL := $(BUILD)/tests/programs/fetch_collateral
QUOTE_PROVIDER := $(BUILD)/tests/provider/libdcap_quoteprov.so.1
SDK_OBJECTS := $(VERIFIER_OBJECTS) $(LOADER_OBJECTS) $(call objects,tests/programs/enclave_host.c)

$(SDK_OBJECTS): | $(EDGES)_u.c
$(SDK_OBJECTS): private INCLUDES += -isystem $(SDK_INCLUDE)
$(call objects,$(EDGES)_u.c): private WARNINGS := -w

$(SDK_USERS): $(VERIFIER_OBJECTS)
$(BUILD)/bin/nephele-node: $(LOADER_OBJECTS)
$(SDK_USERS) $(ENCLAVE_HOST) $(FETCH_COLLATERAL): private LIBS := $(ARCHIVE) $(shell pkg-config --libs oehost-clang) \
    -Wl,--wrap=oe_initialize_quote_provider,--wrap=dlopen $(LIBS)

$(ENCLAVE_HOST): $(call objects,tests/programs/enclave_host.c $(EDGES)_u.c oe_enclave/host/sdk.c) \
    $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(INPUTS) -lcmocka

$(FETCH_COLLATERAL): $(call objects,tests/programs/fetch_collateral.c oe_enclave/host/sdk.c) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(INPUTS)

$(QUOTE_PROVIDER): $(call objects,tests/programs/quote_provider.c)
	@mkdir -p $(@D)
	@$(LINK) -shared -o $@ $^

DRAIN_ENTROPY := $(BUILD)/tests/programs/drain_entropy
$(DRAIN_ENTROPY): $(call objects,tests/programs/drain_entropy.c)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^

e2e-programs: $(ENCLAVE_HOST) $(FETCH_COLLATERAL) $(QUOTE_PROVIDER) $(DRAIN_ENTROPY)

# The enclave. Nothing of the caller's flags or folders may reach the measurement.

# An SDK that can mitigate Load Value Injection has a second set of flags and libraries. One of
# those flags only tells the SDK's compiler wrappers to use binutils as new as the system's.
LVI := $(shell pkg-config --exists oeenclave-clang-lvi-cfg && echo yes)
sdk_flags = $(filter-out -link-lvi-mitigation,$(shell pkg-config $(1) oeenclave-clang$(if $(LVI),-lvi-cfg)))

ENCLAVE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/gen -isystem $(ENCLAVE)/include -O2 \
    $(patsubst -I%,-isystem %,$(call sdk_flags,--variable=openssl_3flags)) \
    -DNEPH_MITIGATES_LVI=$(if $(LVI),1,0) \
    -idirafter $(shell $(ENCLAVE_CC) -print-resource-dir)/include -ffile-prefix-map=$(BUILD)=build
ENCLAVE_ARCHIVES := secp256k1 sodium hogweed gmp protobuf-nanopb
ENCLAVE_LIBS := -Wl,--wrap=CRYPTO_gcm128_encrypt,--wrap=CRYPTO_gcm128_decrypt \
    -Wl,--wrap=__gmp_get_memory_functions,--wrap=OPENSSL_ia32_rdseed_bytes \
    $(foreach name,$(ENCLAVE_ARCHIVES),$(shell $(ENCLAVE_CC) -print-file-name=lib$(name).a)) \
    $(call sdk_flags,--libs) $(call sdk_flags,--variable=openssl_3libs$(if $(LVI),lvicfg)) \
    -Wl,--build-id=none

inside = $(patsubst %.c,$(ENCLAVE)/obj/%.o,$(1))

# The enclave has a C library of its own, so it must see no other header of the system's.
$(ENCLAVE)/include: | check-packages
	@mkdir -p $@
	@cp -r $(addprefix /usr/include/,secp256k1*.h sodium nettle */gmp.h) \
	    $(addprefix $(or $(NANOPB_FOLDER),/usr/include)/,pb.h pb_*.h) $@

$(ENCLAVE)/obj/%.o: %.c $(BUILD)/obj/sdk | $(GENERATED) $(EDGES)_t.c $(ENCLAVE)/include
	@mkdir -p $(@D)
	@echo "CC $< (enclave)"
	@$(ENCLAVE_CC) $(ENCLAVE_FLAGS) $(WARNINGS) -MMD -MP -c $< -o $@

$(call inside,$(EDGES)_t.c): private WARNINGS := -w
-include $(shell find $(ENCLAVE)/obj -name '*.d' 2>/dev/null)

$(ENCLAVE)/core.a: $(call inside,$(sort $(call sources,$(PROTOCOL) $(RESHARING) node/core node/core/audit)) \
    $(sort $(GENERATED)))
	@rm -f $@
	@$(AR) qcs $@ $^

$(ENCLAVE)/enclave.elf: $(call inside,oe_enclave/inside/hardware.c oe_enclave/verifier.c)
$(ENCLAVE)/enclave-sim.elf: $(call inside,oe_enclave/inside/stand_ins.c)
$(ENCLAVE)/%.elf: $(call inside,$(addprefix oe_enclave/inside/,aes.c entropy.c entry.c platform.c sodium.c) \
    $(EDGES)_t.c) $(ENCLAVE)/core.a
	@echo "LD $@"
	@$(ENCLAVE_CC) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(ENCLAVE_LIBS)
	@! nm $@ | grep -E 'AES_T[ed]|x86_64_AES_' || { echo "$@ holds table-based AES" >&2; false; }

# Written only when a setting has changed. The key's path stands in a comment to that end.
.PHONY: enclave-settings
$(ENCLAVE)/settings: enclave-settings
	@mkdir -p $(@D)
	@printf '%s\n' '# $(ENCLAVE_KEY)' Debug=$(ENCLAVE_DEBUG) ProductID=1 NumTCS=1 NumStackPages=512 \
	    SecurityVersion=$(ENCLAVE_SECURITY_VERSION) NumHeapPages=$$(($(ENCLAVE_HEAP_MIB) * 256)) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(ENCLAVE)/throwaway.pem:
	@mkdir -p $(@D)
	@openssl genrsa -3 -out $@ 3072 2>/dev/null

# Shares are sealed to the signer. So an image for hardware that has only the throwaway key stays
# where no node looks: it is good for its measurement alone.
SIMULATION_IMAGE := $(BUILD)/lib/nephele/enclave-sim.signed
HARDWARE_IMAGE := $(if $(ENCLAVE_KEY),$(BUILD)/lib/nephele,$(ENCLAVE))/enclave.signed

$(SIMULATION_IMAGE): $(ENCLAVE)/enclave-sim.elf $(ENCLAVE)/throwaway.pem
$(HARDWARE_IMAGE): $(ENCLAVE)/enclave.elf $(or $(ENCLAVE_KEY),$(ENCLAVE)/throwaway.pem)
$(SIMULATION_IMAGE) $(HARDWARE_IMAGE): $(ENCLAVE)/settings
	@mkdir -p $(@D)
	@$(SDK)/bin/oesign sign -c $< -e $(word 2,$^) -k $(word 3,$^) -o $@ >/dev/null

all: $(SIMULATION_IMAGE) $(HARDWARE_IMAGE)

enclave: $(SIMULATION_IMAGE) $(HARDWARE_IMAGE)
	@for image in $^; do echo "$$image"; $(SDK)/bin/oesign dump -e "$$image" | \
	    sed -n 's/^mrenclave=/  measurement = /p; s/^mrsigner=/  signer = /p'; done
	@echo "$(if $(LVI),Built with LVI mitigation.,Built without LVI mitigation: this SDK has none.)"
	@$(if $(ENCLAVE_KEY),,echo "Both have a throwaway signer. To run on hardware, set ENCLAVE_KEY.")

lint-enclave: $(GENERATED) $(EDGES)_t.c $(ENCLAVE)/include
	@set -e; for file in $(filter $(SDK_SOURCES),$(FILES)); do case $$file in \
	    */inside/*) flags='$(ENCLAVE_FLAGS)';; *) flags='$(INCLUDES) -isystem $(SDK_INCLUDE)';; esac; \
	    clang-tidy --quiet $$file -- $(TIDY_FLAGS) $$flags $(WARNINGS); done

endif
