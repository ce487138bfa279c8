# make soak [MINUTES=20] [SOAK_BUILD=build/test]: see docs/internals/testing.md.
.PHONY: soak

MINUTES ?= 20
SOAK_BUILD ?= build

soak: build/test/run-tests $(SOAK_BUILD)/blockfetch
	@SOAK_MINUTES=$(MINUTES) PROGRAM_DIR=$(abspath $(SOAK_BUILD)) \
	    scripts/with-peers build/test/run-tests --filter 'soak/*'
