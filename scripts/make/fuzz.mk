# make fuzz [TARGET='cid car'] [SECONDS=300]: see docs/internals/testing.md.
.PHONY: fuzz fuzz-packages

FUZZ_CC ?= clang
SECONDS ?= 300
FUZZ_SOURCES := $(filter-out %_test.c,$(wildcard tests/fuzz/*.c)) $(LIBRARY_SOURCES) \
                $(addprefix tests/support/,dag_builder.c memory_blocks.c old_bytes.c random.c \
                                           virtual_runtime.c) \
                tests/exchange/routing/signed_name.c

fuzz-packages: $(PACKAGES_READY)
	@scripts/install-packages fuzz

build/fuzz/%.o: %.c | fuzz-packages $(GENERATED)
	@mkdir -p $(@D)
	$(QUIET)$(FUZZ_CC) $(LANGUAGE) $(SANITIZERS) -fsanitize=fuzzer-no-link -O1 -g -MD -MP -c $< -o $@

build/fuzz/fuzzer: $(FUZZ_SOURCES:%.c=build/fuzz/%.o)
	$(QUIET)$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBRARIES) -lcriterion -o $@

fuzz: build/fuzz/fuzzer
	@scripts/fuzz $< $(SECONDS) $(TARGET)
