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

bench: build/blockfetch build/bench/measure build/bench/relay $(if $(FLOOR),build/bench/floor)
	@scripts/install-packages bench
	@scripts/with-peers python3 -B tests/bench/run.py $(BENCH)
