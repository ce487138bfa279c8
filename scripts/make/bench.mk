# make bench [BENCH='--quick'] [BENCH='--only put']: see docs/reference/performance.md.
.PHONY: bench

# A program that does the least a fetch can; its column is left out where there is none.
FLOOR ?= $(wildcard ../shared/floor.c)

build/bench/%: tests/bench/%.c | $(PACKAGES_READY)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(LANGUAGE) $(WARNINGS) -O2 $< -pthread -o $@

build/bench/floor: $(FLOOR) | $(PACKAGES_READY)
	@mkdir -p $(@D)
	$(QUIET)$(CC) -O2 -w $< -lcrypto -pthread -o $@

# The simulation without sanitizers, which could not hold a thousand nodes.
SIMULATION := $(addprefix tests/,simulation/fleet_test.c support/virtual_runtime.c support/random.c) \
              $(filter-out %_test.c,$(wildcard tests/simulation/*.c))

build/bench/simulation: $(patsubst %.c,build/release/%.o,$(SIMULATION) $(LIBRARY_SOURCES))
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(CFLAGS) $^ $(LIBRARIES) -lcriterion -o $@

bench: build/bench/simulation build/blockfetch build/bench/measure build/bench/relay $(if $(FLOOR),build/bench/floor)
	@scripts/install-packages bench
	@WITH_CROC=1 scripts/with-peers python3 -B tests/bench/run.py $(BENCH)
